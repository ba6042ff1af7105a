"""Which products are damaged now?"""

import json
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import polars as pl

from idlegap.analysis.audit import audit as analysis
from idlegap.analysis.audit.catalogue import KEY, Catalogue, Children, build_catalogue, refuse_repeated_keys
from idlegap.analysis.audit.judge import Judge
from idlegap.analysis.audit.ownership import with_foreign
from idlegap.analysis.audit.reasons import healed, with_logs
from idlegap.api.diagnoses import DiagnosisResult, context_from_logs
from idlegap.api.repair import Update, delete_requests, touch_statements, with_repair
from idlegap.api.result import Result, csv_of, frame_of
from idlegap.display import audit as display
from idlegap.display.language import speaking
from idlegap.model.case import Case
from idlegap.model.errors import IdlegapError
from idlegap.model.findings.audit import Audit, Product
from idlegap.model.findings.status import Unchecked
from idlegap.model.observations import Input
from idlegap.model.secrets import MASK, is_secret_name, redact
from idlegap.model.table import EXACT_JSON, Table, field_of
from idlegap.sources.database.queries import Queries
from idlegap.sources.index.documents import read_documents
from idlegap.sources.timed_tables import with_iso_times

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class AuditResult(Result[Audit]):
    def __init__(
        self, finding: Audit, case: Case, documents: pl.DataFrame, catalogues: list[Catalogue], update: Update | None
    ) -> None:
        super().__init__("audit", finding, case, display.SECTIONS)
        self._documents, self._catalogues, self._update = documents, catalogues, update

    @property
    def products(self) -> "pd.DataFrame":
        """Every product that is damaged or pending, the worst first."""
        return frame_of(self.finding.products, Product)

    def versions(self, key: str | int | None = None) -> "pd.DataFrame":
        """One product's row beside its document. With no key, the worst one."""
        import pandas as pd

        wanted = str(key) if key is not None else next((one.key for one in self.finding.products), None)
        rows = list(self._side_by_side(wanted)) if wanted else []
        if key is not None and not rows:
            raise IdlegapError(f"Neither the catalogue nor the index has the key '{key}'.")
        rows = [(name, _masked(name, ours), _masked(name, theirs)) for name, ours, theirs in rows]
        return pd.DataFrame(rows, columns=["field", "catalogue", "index"], dtype=object).set_index("field")

    def _side_by_side(self, key: str) -> Iterator[tuple[str, Any, Any]]:
        sources = self._documents.filter(pl.col(KEY) == key)["source"]
        document = EXACT_JSON.decode(sources[0]) if len(sources) else {}
        shown: set[str] = set()
        for catalogue in self._catalogues:
            for row in catalogue.frame.filter(pl.col(KEY) == key).iter_rows(named=True):
                for one in catalogue.fields:
                    shown.add(one.path.lower())
                    yield one.label, row[one.column], field_of(document, one.path)
                for lookup in catalogue.lookups:
                    shown.add(lookup.path.lower())
                    yield from _children_side_by_side(lookup, key, field_of(document, lookup.path))
        for name, value in document.items():
            if name.lower() not in shown:
                yield name, None, json.dumps(value, default=str, ensure_ascii=False)

    def plot_damage(self, ax: "Axes | None" = None) -> "Axes":
        return self._plot(lambda found: display.damage_chart(one.state for one in found.damaged), ax)

    @property
    def repair_sql(self) -> str:
        """Statements that make the poller copy the damaged products again. idlegap never runs them."""
        with speaking(self.case.language, self.case.timezone):
            return touch_statements(self.finding, self._update)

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


def _children_side_by_side(lookup: Children, key: str, held: Any) -> Iterator[tuple[str, Any, Any]]:
    def in_order(items: list[Any], names: list[str]) -> list[list[Any]]:
        return sorted(([field_of(item, name) for name in names] for item in items), key=lambda row: list(map(str, row)))

    ours = in_order(lookup.frame.filter(pl.col(KEY) == key).to_dicts(), [one.column for one in lookup.fields])
    theirs = in_order(held if isinstance(held, list) else [held], [one.path for one in lookup.fields])
    for number, (row, item) in enumerate(zip_longest(ours, theirs, fillvalue=[None] * len(lookup.fields))):
        for field, in_catalogue, in_index in zip(lookup.fields, row, item, strict=True):
            yield f"{lookup.path}[{number}].{field.column}", in_catalogue, in_index


def _catalogues(queries: Queries, case: Case) -> tuple[list[Catalogue], list[Input]]:
    settings = case.catalog
    if settings.document_id and len(settings.document_id) not in (1, len(settings.products)):
        raise IdlegapError("Give one document id for all product statements, or one for each.")

    def dated(table: Table, source: str) -> Table:
        is_from_server = source.lower().endswith(".sql") and queries.session.dialect == "mysql"
        return table if is_from_server else with_iso_times(table, case.date_order, settings.updated_at.lower())

    catalogues, inputs = [], []
    for number, source in enumerate(settings.products):
        products = queries.table(source)
        lookups = [(*queries.lookup(one, products), one.source) for one in settings.all_lookups]
        template = settings.document_id[number % len(settings.document_id)] if settings.document_id else None
        children = [(dated(table, name), lookup) for table, lookup, name in lookups]
        catalogues.append(build_catalogue(dated(products, source), children, template, settings))
        inputs += [products.origin, *(table.origin for table, _ in children)]
    return catalogues, inputs


def audit(case: Case, diagnosis: DiagnosisResult | None = None) -> AuditResult:
    """The reasons for damage come from `diagnosis`, or else from the case's own logs, which are then diagnosed."""
    settings = case.catalog
    if not case.index.source:
        raise IdlegapError("There is no index to audit. Give --index, or source under [index] in case.toml.")
    if settings.all_lookups and not settings.products:
        raise IdlegapError("Variants were given without their products. Give --products too.")
    # Both are read at once, so that few edits fall between them.
    with Queries(case) as queries, ThreadPoolExecutor(1) as pool:
        stop = threading.Event()
        reading = pool.submit(read_documents, case.index.source, case, stop)
        try:
            catalogues, inputs = _catalogues(queries, case)
            documents = reading.result()
        finally:
            stop.set()
        if catalogues:
            refuse_repeated_keys(catalogues, ", ".join(settings.products))
        elif documents.frame.is_empty():
            raise IdlegapError(f"{documents.origin.name}: the index has no documents, which proves nothing.")
        frame = analysis.keyed(documents, catalogues, settings)
        judge = Judge(settings, case.database_zone, documents.as_of, datetime.now(UTC))
        found = analysis.audit(documents, frame, catalogues, case, judge, [documents.origin, *inputs])
        found = with_foreign(found, frame, catalogues, settings)
        found, update = with_repair(found, frame, catalogues, queries, judge)
    found = analysis.with_unconfirmed(found, judge)
    if context := context_from_logs(case, diagnosis):
        unread = (Unchecked("reasons_unknown", problem) for problem in context.unreadable)
        found = replace(
            with_logs(found, context, settings),
            healed=healed(found, context, catalogues, settings),
            remarks=(*found.remarks, *unread),
        )
    return AuditResult(found, case, frame, catalogues, update)
