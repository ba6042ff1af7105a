"""Makes a claim: sentences, together with the tables in which their figures stand."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from idlegap.core.display.blocks import Block, Claim, Evidence
from idlegap.report.page import log_tables, other_tables, product_tables
from idlegap.report.result import Week

Topic = Literal[
    "periods", "logs", "cause", "hours", "pauses", "by-hand", "products", "product-list", "repair", "connections",
    "settings", "missed-edits", "queries", "tests", "risks", "inputs",
]  # fmt: skip


@dataclass(frozen=True)
class Source:
    """Where the evidence on one topic comes from."""

    tables: Callable[[Week], list[Block]]
    details: str = ""  # the check whose findings have more, if there is one


SOURCES: dict[Topic, Source] = {
    "periods": Source(log_tables.periods, "diagnose"),
    "logs": Source(log_tables.facts, "diagnose"),
    "cause": Source(log_tables.causes, "diagnose"),
    "hours": Source(log_tables.hours, "diagnose"),
    "pauses": Source(log_tables.pauses, "diagnose"),
    "by-hand": Source(log_tables.staff_notes, "diagnose"),
    "products": Source(product_tables.totals, "audit"),
    "product-list": Source(product_tables.long_list, "audit"),
    "repair": Source(product_tables.repair, "audit"),
    "connections": Source(other_tables.connections, "review"),
    "settings": Source(other_tables.settings, "review"),
    "missed-edits": Source(other_tables.missed_edits, "watermark"),
    "queries": Source(other_tables.queries, "compare"),
    "tests": Source(other_tables.tests),
    "risks": Source(other_tables.risks),
    "inputs": Source(other_tables.inputs),
}


def evidence_on(week: Week, topic: Topic) -> Evidence:
    return Evidence(topic, partial(SOURCES[topic].tables, week))


def cite(week: Week, topic: Topic | None, *sentences: str) -> list[Claim]:
    """Return the sentences as one claim, with the evidence on a topic. Empty sentences are skipped."""
    text = " ".join(filter(None, sentences))
    return [Claim(text, topic and evidence_on(week, topic))] if text else []
