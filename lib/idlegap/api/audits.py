"""Which products are damaged now?"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from idlegap.analysis.audit.audit import with_unconfirmed
from idlegap.analysis.audit.catalogue import KEY
from idlegap.analysis.audit.ownership import with_foreign
from idlegap.analysis.audit.reasons import healed_keys, with_logs
from idlegap.api.catalogue_audit import audit_catalogue
from idlegap.api.diagnoses import DiagnosisResult, context_from_logs
from idlegap.api.references import Audited
from idlegap.api.repair import Update, delete_requests, touch_statements, with_repair
from idlegap.api.result import Result, csv_of, frame_of
from idlegap.display import audit as display
from idlegap.display.language import speaking
from idlegap.model.case import Case
from idlegap.model.errors import IdlegapError
from idlegap.model.findings.audit import Audit, Product
from idlegap.model.findings.status import Unchecked
from idlegap.model.observations import Input
from idlegap.model.progress import progress
from idlegap.model.secrets import MASK, is_secret_name, redact
from idlegap.model.sync.sync import Sync
from idlegap.model.table import EXACT_JSON, Documents
from idlegap.sources.database.queries import Queries
from idlegap.sources.index.documents import is_live, read_documents
from idlegap.sources.pipelines.assembly import read_settings
from idlegap.sources.pipelines.following import following, with_its_index

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

LOOKS_PER_LAG = 20  # each is a whole audit, so there are few


class AuditResult(Result[Audit]):
    def __init__(self, audited: Audited, case: Case, updates: list[Update]) -> None:
        super().__init__("audit", audited.finding, case, display.SECTIONS)
        self._documents, self._versions, self._updates = audited.documents, audited.versions, updates

    @property
    def products(self) -> "pd.DataFrame":
        """Every product that is damaged or pending, the worst first."""
        return frame_of(self.finding.products, Product)

    def versions(self, key: str | int | None = None) -> "pd.DataFrame":
        """One product's row beside its document. With no key, the worst one."""
        import pandas as pd

        wanted = str(key) if key is not None else next((product.key for product in self.finding.products), "")
        sources = self._documents.filter(pl.col(KEY) == wanted)["source"]
        rows = list(self._versions(wanted, EXACT_JSON.decode(sources[0]) if len(sources) else {}))
        if key is not None and not rows:
            raise IdlegapError(f"Neither the catalogue nor the index has the key '{key}'.")
        rows = [(name, _masked(name, ours), _masked(name, theirs)) for name, ours, theirs in rows]
        return pd.DataFrame(rows, columns=["field", "catalogue", "index"], dtype=object).set_index("field")

    def plot_damage(self, ax: "Axes | None" = None) -> "Axes":
        return self._plot(lambda found: display.damage_chart(product.state for product in found.damaged), ax)

    @property
    def repair_sql(self) -> str:
        """Statements that make the poller copy the damaged products again. idlegap never runs them."""
        with speaking(self.case.language, self.case.timezone):
            return touch_statements(self.finding, self._updates)

    def files(self) -> dict[str, str]:
        return {
            "damage.csv": csv_of(self.finding.products, Product),
            "repair.sql": self.repair_sql,
            "repair-deletes.ndjson": delete_requests(self.finding, self._documents),
        }


def _masked(name: str, value: Any) -> Any:
    if value is not None and is_secret_name(name):
        return MASK
    return redact(value) if isinstance(value, str) else value


def _followed(case: Case) -> tuple[Case, Sync, tuple[Input, ...]]:
    from idlegap.api.pipeline_audit import refuse_what_cannot_be_audited

    if not case.pipeline.paths:
        raise IdlegapError("There is no pipeline to follow. Give paths under [pipeline] in case.toml.")
    settings = read_settings(case.pipeline.paths, case.folder)
    if settings.unreadable:
        raise IdlegapError(f"{settings.unreadable[0].file}:{settings.unreadable[0].line}: that pipeline was not found.")
    sync = Sync(settings.pipelines)
    refuse_what_cannot_be_audited(sync, has_database=bool(case.database.url))
    case = following(case, sync)
    if not case.database.url:
        raise IdlegapError(
            f"{sync.pollers[0].plugin.place}: its database is not one that idlegap reads, or its address needs a "
            "variable that is not set. Give --db, or url under [database]."
        )
    return case, sync, settings.inputs


def _audit_once(case: Case, sync: Sync | None, inputs: tuple[Input, ...]) -> tuple[Audited, list[Update]]:
    # Both are read at once, so that few edits fall between them.
    with Queries(case) as queries, ThreadPoolExecutor(1) as pool:
        stop, source = threading.Event(), case.index.source
        reading = pool.submit(read_documents, source, case, stop) if source else None

        def read_index(written_to: list[str] | None = None) -> Documents:
            if reading:
                return reading.result()
            own = with_its_index(case, sync.outputs[0], written_to) if sync and written_to else case
            if not own.index.source:
                raise IdlegapError("The index's address needs a variable that is not set. Give --index.")
            return read_documents(own.index.source, own)

        try:
            if sync:
                from idlegap.api.pipeline_audit import audit_pipeline  # loads the reader of Ruby

                audited, judge = audit_pipeline(sync, inputs, queries, read_index)
            else:
                audited, judge = audit_catalogue(queries, read_index)
        finally:
            stop.set()
        audited = replace(audited, finding=with_foreign(audited.finding, audited.documents, case.catalog))
        found, updates = with_repair(audited, queries, judge)
    return replace(audited, finding=with_unconfirmed(found, judge)), updates


def _audit_until_settled(case: Case, sync: Sync | None, inputs: tuple[Input, ...]) -> tuple[Audited, list[Update]]:
    if case.index.as_of or (case.index.source and not is_live(case.index.source, case)):
        raise IdlegapError("Only a live index can be waited for, and not a dump or one with --as-of.")
    lag = case.catalog.lag_seconds
    deadline = time.monotonic() + lag
    with progress("waiting for the copier", unit="looks") as bar:
        while True:
            is_last = time.monotonic() > deadline
            audited, updates = _audit_once(case, sync, inputs)
            if is_last or not audited.finding.keys("pending"):
                return audited, updates
            time.sleep(max(1, lag / LOOKS_PER_LAG))
            bar.update()


def audit(case: Case, diagnosis: DiagnosisResult | None = None, wait: bool = False) -> AuditResult:
    """The reasons for damage come from `diagnosis`, or else from the case's own logs, which are then diagnosed.

    With `wait`, it audits again until nothing is pending, or the lag has passed.
    """
    case, sync, inputs = _followed(case) if case.pipeline.follow else (case, None, ())
    if not (sync or case.index.source):
        raise IdlegapError("There is no index to audit. Give --index, or source under [index] in case.toml.")
    audited, updates = (_audit_until_settled if wait else _audit_once)(case, sync, inputs)
    found = audited.finding
    if context := context_from_logs(case, diagnosis):
        unread = (Unchecked("reasons_unknown", problem) for problem in context.unreadable)
        found = replace(
            with_logs(found, context, case.catalog.lag_seconds),
            healed=audited.names(healed_keys(found, context)),
            remarks=(*found.remarks, *unread),
        )
    return AuditResult(replace(audited, finding=found), case, updates)
