"""Findings as the JSON that docs/reference.md promises."""

from typing import Any

import msgspec

from idlegap.display.patch import advice_text, question_text
from idlegap.display.review import message, obstacle_text
from idlegap.display.unchecked import unchecked_text
from idlegap.model.findings.audit import STATES, Audit
from idlegap.model.findings.diagnosis import Diagnosis
from idlegap.model.findings.review import Review
from idlegap.model.findings.status import HasStatus

_VERDICT = ("cause", "probabilities", "also_possible", "dead_connection", "cutoff_seconds", "suspects", "stopped_after")


def plain(finding: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(finding))


def as_json(finding: object) -> dict[str, Any]:
    fields: dict[str, Any] = plain(finding)
    if isinstance(finding, HasStatus):
        unchecked = [
            {**plain(item), "could_hide_damage": item.could_hide_damage, "message": unchecked_text(item)}
            for item in finding.unchecked
        ]
        fields = {"status": finding.status, **fields, "unchecked": unchecked}
    match finding:
        case Diagnosis():
            lead = plain(finding.lead)
            del fields["points"]  # they are for the chart
            return {name: lead[name] for name in _VERDICT} | fields | {"unreadable": finding.unreadable}
        case Audit():
            return {state: finding.keys(state) for state in STATES} | fields
        case Review():
            for found, own in zip(fields["findings"], finding.findings, strict=True):
                found["message"] = message(own.rule, own.cutoff_seconds)
                for place in found["places"]:
                    place["asks"] = place["question"] and question_text(place["question"])
            for rule in fields["not_checked"]:
                rule["message"] = obstacle_text(rule["obstacle"])
            for item, advice in zip(fields["advice"], finding.advice, strict=True):
                item["message"] = advice_text(advice)
    return fields
