"""The lab's experiment on the user's own pipeline. This is the only code that writes to a user's database."""

import re
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import polars as pl
import pymysql
import xxhash

from idlegap.analysis.audit.judge import Judge
from idlegap.experiments.probe import server_state
from idlegap.model.case import Case
from idlegap.model.errors import IdlegapError
from idlegap.model.findings.experiments import Arrival, Drill, Outcome, Step
from idlegap.model.pipeline import plugins
from idlegap.model.progress import progress
from idlegap.model.table import EXACT_JSON, NUMBER, field_of
from idlegap.sources.database.address import Address
from idlegap.sources.database.queries import Queries, is_statement
from idlegap.sources.database.statement import tokens_of
from idlegap.sources.files import read_text
from idlegap.sources.index.client import SearchIndex
from idlegap.sources.index.documents import is_live, read_documents
from idlegap.sources.pipelines.assembly import read_settings

DEFAULT_CACHE_SECONDS = 5
NOT_ROLLED_BACK = 1196
LOOK_EVERY = 0.25


@dataclass(frozen=True)
class Plan:
    """What a drill will do, to be shown before it does it."""

    case: Case
    address: Address
    index: str
    index_name: str
    statement: str
    key: str
    wait_timeout: int
    idle_seconds: float
    wait_seconds: float
    cache_seconds: float

    @property
    def quiet_seconds(self) -> float:
        return max(self.idle_seconds, self.cache_seconds)


def _cache_seconds(case: Case) -> float:
    """jdbc_streaming repeats a result, good or bad, for this long. Until then an edit never reaches the connection."""
    pipelines = read_settings(case.pipeline.paths, case.folder).pipelines if case.pipeline.paths else ()
    lookups = [one for pipeline in pipelines for one in plugins(pipeline.filters, "jdbc_streaming")]
    given = [str(one.get("cache_expiration", DEFAULT_CACHE_SECONDS)) for one in lookups]
    if unknown := [one for one in given if not re.fullmatch(NUMBER, one)]:
        raise IdlegapError(f"The drill must outwait the lookup's cache, but cache_expiration is {unknown[0]}. Set it.")
    return max([DEFAULT_CACHE_SECONDS, *map(float, given)]) + 0.5


def plan_drill(case: Case) -> Plan:
    settings = case.drill
    url, index = settings.url or case.database.url, settings.index or case.index.source
    if not (url and index and settings.statement and settings.key):
        raise IdlegapError(
            "A drill needs --statement and --key, a database and an index: as options, or under [drill]."
        )
    statement = read_text(case.path(settings.statement)) if is_statement(settings.statement) else settings.statement
    tokens = tokens_of(statement, "the drill's statement", "mysql")
    if tokens[0].text.upper() not in ("UPDATE", "CALL") or any(one.token_type.name == "SEMICOLON" for one in tokens):
        raise IdlegapError("The drill's statement must be one UPDATE or CALL that edits one product.")
    address, name = Address.parse(url), index
    if is_live(index, case):
        with closing(SearchIndex(index, case)) as client:
            name = client.name
    limit = server_state(address)["wait_timeout"]
    idle, wait = settings.idle_seconds or round(limit * 1.1 + 2), settings.wait_seconds or case.catalog.lag_seconds
    # The case's label is its own database's, which the drill may not be using.
    environment = settings.environment or (case.environment if case.database.url in (None, url) else "")
    staged = case.changed(database={"url": url}).model_copy(update={"environment": environment})
    statement = statement[: tokens[-1].end + 1]
    return Plan(staged, address, index, name, statement, settings.key, limit, idle, wait, _cache_seconds(case))


class _Run:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.case = plan, plan.case
        self.judge = Judge(self.case.catalog, self.case.database_zone, None, datetime.now(UTC))
        self.started = time.monotonic()
        self.steps: list[Step] = []
        self.fields = [one.field for one in self.case.catalog.all_lookups] or [self.case.catalog.field]

    def document(self) -> Any:
        plan = self.plan
        if is_live(plan.index, self.case):
            with closing(SearchIndex(plan.index, self.case)) as index:
                found = [
                    bytes(hit.source)
                    for hits, _ in index.pages({"query": {"ids": {"values": [plan.key]}}})
                    for hit in hits
                ]
        else:
            found = read_documents(plan.index, self.case).frame.filter(pl.col("id") == plan.key)["source"].to_list()
        if len(found) != 1:
            raise IdlegapError(
                f"{plan.index_name}: it has {len(found)} documents with the id {plan.key}. A drill needs one."
            )
        return EXACT_JSON.decode(found[0])

    def everything_else(self) -> list[Any]:
        """Changes if any other product is edited. The table counts too, since a guard hides edits from the index."""
        documents = read_documents(self.plan.index, self.case).frame.filter(pl.col("id") != self.plan.key)
        with Queries(self.case) as queries:
            tables = [queries.table(one) for one in self.case.catalog.products if is_statement(one)]
        key = self.case.catalog.key
        rows = (
            [one.frame.filter(pl.col(one.column(key, "key")) != self.plan.key) for one in tables]
            if not self.case.catalog.document_id
            else []
        )
        return [frame.hash_rows().sum() for frame in (documents, *rows)]

    def _note(self, what: Any) -> None:
        self.steps.append(Step(round(time.monotonic() - self.started, 2), what))

    def edit(self) -> Arrival:
        before = self.document()
        self._write()
        self._note("edit")
        arrival: Arrival = "absent"
        # An edit that the guard dropped leaves a failure in the cache. While that expires, a slow edit may arrive.
        deadline = time.monotonic() + self.plan.wait_seconds + self.plan.cache_seconds
        while arrival == "absent" and time.monotonic() < deadline:
            time.sleep(LOOK_EVERY)
            if (after := self.document()) != before:
                arrival = "complete" if self._is_whole(after, before) else "broken"
        self._note(arrival)
        return arrival

    def edit_after(self, last: Arrival) -> Arrival:
        time.sleep(self.plan.cache_seconds if last == "broken" else 1)  # a whole-second column needs a new second
        return self.edit()

    def _is_whole(self, after: Any, before: Any) -> bool:
        newly_tagged = self.judge.has_failure_tag(after) and not self.judge.has_failure_tag(before)
        return not newly_tagged and all(self.judge.items(field_of(after, field)) for field in self.fields)

    def _write(self) -> None:
        try:
            with self.plan.address.connect(self.case.database.timeout_seconds) as connection:
                connection.begin()
                changed = connection.query(self.plan.statement)
                if changed != 1 and self.plan.statement.lstrip()[:4].upper() != "CALL":
                    connection.rollback()
                    stays = any(code == NOT_ROLLED_BACK for _, code, _ in connection.show_warnings())
                    undone = "and its table cannot roll that back" if stays else "so it was rolled back"
                    raise IdlegapError(
                        f"The drill's statement changed {changed} rows, {undone}. It must change one, every time: "
                        "UPDATE products SET updated_at = NOW(6) WHERE id = ..."
                    )
                connection.commit()
        except pymysql.MySQLError as error:
            raise IdlegapError(f"{self.plan.address}: the drill's statement failed: {error.args[-1]}.") from None

    def warm_up(self) -> None:
        """Only a connection that is known to be open can be left idle. The first edit may meet an old, dead one."""
        if (first := self.edit()) != "complete" and self.edit_after(first) != "complete":
            raise IdlegapError(
                f"Two edits of product {self.plan.key} did not arrive complete, even with no idle time. Is the "
                f"copier running, and has the product {' and '.join(self.fields)}?"
            )


def run_drill(plan: Plan) -> Drill:
    run, started = _Run(plan), datetime.now(UTC)
    run.warm_up()
    quiet_until = time.monotonic() + plan.quiet_seconds
    state, own, others = server_state(plan.address), run.document(), run.everything_else()
    with progress("idle", round(plan.quiet_seconds), "s", delay=0) as bar:
        while (left := quiet_until - time.monotonic()) > 0:
            time.sleep(min(left, 1))
            bar.update()
    woken, later = run.document() != own, server_state(plan.address)
    first = run.edit()
    woken |= run.everything_else() != others
    second = run.edit_after(first)

    faults: dict[Any, bool] = {
        "other_edits": woken,
        "timeout_changed": later["wait_timeout"] != plan.wait_timeout,
        "nothing_arrived": first == second == "absent",
    }
    void = next((name for name, holds in faults.items() if holds), None)
    outcome: Outcome = "void" if void else "passed" if first == second == "complete" else "failed"
    target = xxhash.xxh3_64_hexdigest(f"{plan.address} {plan.index_name}".encode())
    closed = later["aborted_clients"] > state["aborted_clients"]
    return Drill(
        started, plan.case.environment, target, plan.key, plan.wait_timeout, plan.idle_seconds,
        first, second, outcome, void, closed, tuple(run.steps),
    )  # fmt: skip
