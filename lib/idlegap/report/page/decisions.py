"""Answers the page's third question: what do you need from me?"""

from collections import Counter

from idlegap.connections.result import ConnectionStatus
from idlegap.core.display.blocks import Block, Claim, Claims, Decision, Decisions
from idlegap.core.display.language import _, listed, translate_case_text
from idlegap.report.actions import Action, Owner
from idlegap.report.decisions import Remedy, asks_nothing, remedy_for, remedy_for_failures, remedy_for_missing_evidence
from idlegap.report.page.claims import cite
from idlegap.report.page.customers import is_in_the_verdict, verdict
from idlegap.report.page.findings import failures_text, finding
from idlegap.report.page.fix import answer
from idlegap.report.result import Concern, Week

MOST_NAMED = 3  # connections named in a decision; the table of connections has the rest
# These concerns need no reason beside their action, which says as much.
_SELF_EXPLANATORY = ("late_guards", "unknown_guards", "unmeasured", "no_proof", "still_fails")


def _names(rows: tuple[ConnectionStatus, ...]) -> str:
    names = listed(_("“{name}”", name=translate_case_text(row.name)) for row in rows[:MOST_NAMED])
    return names + ("…" if len(rows) > MOST_NAMED else "")


def _action_and_owner(remedy: Remedy, week: Week) -> tuple[str, str]:
    rows, team = remedy.connections, _(remedy.owner)
    wrong = len(week.entry.index.damaged) if week.entry.index else 0
    action = _(remedy.action, names=_names(rows), n=remedy.products, all=wrong)
    if remedy.setting:
        action += " " + _(
            "For the engineers: in {client}, add {setting}.", client=remedy.client, setting=remedy.setting
        )
    return action, listed(dict.fromkeys(translate_case_text(row.owner) or team for row in rows)) or team


def _reason(concern: Concern, week: Week, already_said: set[str]) -> list[Claim]:
    """Return the reason for a decision. One that the page has already given keeps only its evidence."""
    is_said = is_in_the_verdict(concern.what) or concern.what in _SELF_EXPLANATORY
    return [Claim("", one.evidence) if is_said or one.text in already_said else one for one in finding(concern, week)]


def decisions(week: Week) -> list[Decision]:
    """Return the page's decisions. Concerns that ask the same of the same people share one.

    Where the period's failures need different remedies, each remedy gets its own share of them.
    """
    failures: Counter[Remedy] = Counter()
    for kind in week.kinds:
        failures[remedy_for_failures(kind, week)] += kind.failures_in_period
    shares = [(cite(week, "cause", failures_text(week, count)), remedy) for remedy, count in failures.items() if count]
    already_said = {claim.text for claim in (*verdict(week).claims, *answer(week))}
    reasons: dict[tuple[str, str], list[Claim]] = {}
    for concern in (concern for concern in week.concerns if not asks_nothing(concern, week)):
        is_split = concern.what == "failures" and len(shares) > 1
        for claims, remedy in (
            shares if is_split else [(_reason(concern, week, already_said), remedy_for(concern, week))]
        ):
            reasons.setdefault(_action_and_owner(remedy, week), []).extend(claims)
        if concern.what == "damage" and week.other_damage:
            remedy = Remedy(Action.EXPLAIN_THE_DAMAGE, Owner.SEARCH_ENGINEERING, products=len(week.other_damage))
            reasons[_action_and_owner(remedy, week)] = _reason(concern, week, already_said)
    if not week.concerns and week.status != "clear":
        reasons[_action_and_owner(remedy_for_missing_evidence(week), week)] = []
    return [Decision(list(dict.fromkeys(claims)), action, owner) for (action, owner), claims in reasons.items()]


def who_must_do_what(week: Week) -> list[Block]:
    asked = decisions(week)
    return [Decisions(asked) if asked else Claims([Claim(_("Nothing needs a decision."))])]
