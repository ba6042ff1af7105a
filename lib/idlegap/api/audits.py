"""Which products are damaged now?"""

import json
import re
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from idlegap.api.notebooks import show_table
from idlegap.api.pickers import MOST_OPTIONS, Picker
from idlegap.api.result import Result
from idlegap.audit import display
from idlegap.audit.alerts import alerts_of
from idlegap.audit.audited import Audited
from idlegap.audit.comparison.side_by_side import side_by_side
from idlegap.audit.expected.documents import KEY
from idlegap.audit.repair.files import plan_files, repair_sql_text
from idlegap.audit.repair.updates import Consent, Update
from idlegap.audit.result import Audit, Product
from idlegap.audit.run import run_audit
from idlegap.audit.selection import Selection, parse_since
from idlegap.audit.values import parse_time
from idlegap.causes.result import Diagnosis
from idlegap.core.case import Case, Logs
from idlegap.core.display.blocks import Heading
from idlegap.core.display.language import _, using_case_language
from idlegap.core.display.view import View
from idlegap.core.errors import IdlegapError
from idlegap.core.secrets import MASK, is_secret_name, redact
from idlegap.io.tables.pieces import joined
from idlegap.io.tables.table import EXACT_JSON
from idlegap.io.tables.to_csv import csv_of
from idlegap.io.tables.to_dataframe import frame_of, with_times

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from idlegap.api.diagnoses import DiagnosisResult

_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
MOST_FIELDS_SHOWN = 200


class AuditResult(Result[Audit]):
    """Which products are wrong in the search index, and why. `api.audit` returns this."""

    def __init__(self, audited: Audited, case: Case, updates: list[Update]) -> None:
        super().__init__("audit", audited.finding, case, display.SECTIONS, display.brief)
        self._audited, self._partitions, self._updates = audited, audited.partitions, updates

    @property
    def products(self) -> "pd.DataFrame":
        """One row for each document that is damaged or pending, the worst first.

        `key` is the document's, and `product` the key of its row. `state` says what is wrong, `fields` where, and
        `reason` why. `problem` and `why` give the state and the reason in words. A document has been wrong `since`
        that time, or at least since then if `since_is_exact` is false.
        """
        products = self.finding.products
        frame = frame_of(products, Product, self.case.timezone)
        meaning, why = cache(display.state_meaning), cache(display.reason_text)
        with using_case_language(self.case):
            frame["problem"] = [meaning(product.state) for product in products]
            frame["why"] = [why(product.state, product.reason, product.detail) for product in products]
        return frame

    @property
    def damaged(self) -> "pd.DataFrame":
        """The rows of `products` that are known to be damaged, without those that were edited too recently to judge."""
        products = self.products
        return products[products["key"].isin([product.key for product in self.finding.damaged])]

    @property
    def healed(self) -> "pd.DataFrame":
        """One row for each product that a failed lookup hit, and that is right again. It was `healed_by` that time."""
        import pandas as pd

        rows = [(key, name, self.finding.healed_by.get(key)) for key, name in self.finding.healed.items()]
        frame = pd.DataFrame(rows, columns=["product", "name", "healed_by"])
        return frame.assign(healed_by=pd.to_datetime(frame["healed_by"], utc=True).dt.tz_convert(self.case.timezone))

    @property
    def reindex(self) -> list[str]:
        """The keys of the products that must be indexed again, for a script of your own."""
        return list(self.finding.repair.reindex)

    def _copies(self, key: str) -> dict[str, Any]:
        """Return each document that has this key, under the heading of its column."""
        rows = self._partitions.documents_with([key]).sort("index", "id")["index", "id", "source"].rows()
        if len(rows) < 2:
            return {"index": EXACT_JSON.decode(rows[0][2]) if rows else {}}
        names = [f"index, as {index}/{own_id}" for index, own_id, _source in rows]
        copies = {}
        for place, (_index, _id, source) in enumerate(rows):
            name = names[place]
            copies[f"{name} ({place + 1})" if names.count(name) > 1 else name] = EXACT_JSON.decode(source)
        return copies

    def _shown(self, name: str, value: Any) -> Any:
        """Prepare a value for display. Secrets are masked, and times are converted to the case's zone."""
        if value is not None and is_secret_name(name):
            return MASK
        if not isinstance(value, str):
            return value
        moment = parse_time(value, self.case.database_zone) if _TIME.match(value) else None
        return moment.astimezone(self.case.zone) if moment else redact(value)

    def versions(self, key: str | int | None = None) -> "pd.DataFrame":
        """Show one product's row beside its documents, with one row for each field.

        `differs` marks the fields that the audit counts as wrong. With no key, it shows the worst damaged product.
        """
        import pandas as pd

        wanted = str(key) if key is not None else next((product.key for product in self.finding.products), "")
        # A product's key stands for its worst document.
        if wanted not in (product.key for product in self.finding.products):
            wanted = next((product.key for product in self.finding.products if product.product == wanted), wanted)
        copies = self._copies(wanted)
        rows: dict[str, dict[str, Any]] = {}
        for heading, document in copies.items():
            for name, ours, theirs, differs in side_by_side(self._audited, wanted, document):
                row = rows.setdefault(name, {"catalogue": self._shown(name, ours), "differs": False})
                row[heading] = self._shown(name, theirs)
                row["differs"] |= differs and name.lower() not in map(str.lower, self.case.catalog.ignore)
        if key is not None and not rows:
            raise IdlegapError(f"Neither the catalogue nor the index has the key '{key}'.")
        columns = ["catalogue", *copies, "differs"]
        cells = [[row.get(column) for column in columns] for row in rows.values()]
        return pd.DataFrame(cells, pd.Index(rows, name="field"), columns, dtype=object).astype({"differs": bool})

    def pick_product(self) -> Picker:
        """Let the reader pick a damaged product, and show its two versions. The default is the worst product."""

        def versions_of(key: str | None) -> View:
            versions = self.versions(key)
            table = show_table(versions, MOST_FIELDS_SHOWN, highlight=("catalogue", versions.columns[1]))
            title = [Heading(f"{one.key} {one.name}") for one in listed if one.key == key]
            return View(self.case, lambda: [*title, *table.blocks()])

        listed = self.finding.products[:MOST_OPTIONS]
        with using_case_language(self.case):
            options = {f"{one.key} {one.name} ({display.state_name(one.state)})": one.key for one in listed}
            return Picker({_("Product"): options or {"": None}}, versions_of)

    def documents(self, keys: Iterable[str] | None = None) -> "pd.DataFrame":
        """Return what the index holds for these keys, or for all: `key`, and a column for each top-level field."""
        import pandas as pd

        partitions = self._partitions
        found = joined(partitions.all_indexed) if keys is None else partitions.documents_with([*map(str, keys)])
        rows = [json.loads(source) | {"key": key} for key, source in found[KEY, "source"].iter_rows()]
        frame = pd.DataFrame(rows) if rows else pd.DataFrame(columns=["key"])
        shown = [name for name in frame.columns if name != "key" and not is_secret_name(name)]
        return with_times(frame[["key", *shown]].copy(), self.case.database_zone.key, self.case.timezone)

    def plot_damage(self, ax: "Axes | None" = None) -> "Axes":
        """Plot how many products have each kind of damage.

        Draws on `ax`, or on a new figure, and returns the matplotlib axes.
        """
        return self._plot(lambda found: display.damage_chart(own[0].state for own in found.damaged_products), ax)

    @property
    def repair_sql(self) -> str:
        """The UPDATE statements that make the poller copy the damaged products again. idlegap never runs them."""
        with using_case_language(self.case):
            return repair_sql_text(self.finding, self._updates)

    def _as_json(self) -> dict[str, Any]:
        return display.audit_json(self.finding)

    def _source_names(self) -> list[str]:
        return [
            *(self._database() if self.case.pipeline.follow else ()),
            *super()._source_names(),
            *self.case.logs.paths,
        ]

    def files(self) -> dict[str, str]:
        """Return the text of `damage.csv` and of each file of the repair plan, such as `repair.sql`, by name."""
        with using_case_language(self.case):
            plan = {} if self.finding.is_partial else plan_files(self._audited, self._updates)
            return {"damage.csv": csv_of(self.finding.products, Product), **plan}


def _from_the_logs(diagnosis: "DiagnosisResult | None", case: Case) -> Diagnosis | None:
    if diagnosis is None and case.logs == Logs() and not case.attempts.source:
        return None
    from idlegap.api.diagnoses import context_from_logs  # imported late: it loads the statistics

    return context_from_logs(case, diagnosis)


def _selection(
    case: Case, since: str | datetime | timedelta | None, keys: Iterable[str | int] | None
) -> Selection | None:
    if since is None and keys is None:
        return None
    named = frozenset(map(str, [keys] if isinstance(keys, str) else () if keys is None else keys))
    if keys is not None and not named:
        raise IdlegapError("The list of keys is empty, so there is nothing to check.")
    return Selection(None if since is None else parse_since(since, case.zone), named)


def audit(
    case: Case,
    diagnosis: "DiagnosisResult | None" = None,
    wait: bool = False,
    expected: "pd.DataFrame | None" = None,
    accept_losses: int | None = None,
    with_triggers: bool = False,
    since: str | datetime | timedelta | None = None,
    keys: Iterable[str | int] | None = None,
    notify: bool = False,
) -> AuditResult:
    """Compare every document in the search index with its row in the database, and list the products that differ.

    It only reads. A product that was edited too recently to have reached the index is `pending`, and not damaged.

    Args:
        case: A case with an index, and with either a `[catalog]` or a pipeline to follow.
        diagnosis: The result of `diagnose`, which gives the reasons for damage. By default the logs are diagnosed anew.
        wait: Audit again until no product is pending, for at most `lag_seconds` under `[catalog]`.
        expected: The documents that your own code would index, one in each row, in place of a catalogue or a pipeline.
            A column `_id` or `_index` gives each document's id or index.
        accept_losses: The number of documents that the plan held back. If it is exactly that, the plan covers them too.
        with_triggers: Write a `repair_sql` that runs even if the table has triggers on UPDATE, and so fires them.
        since: Check only what was edited or written since then, such as "1h" or a time. There is then no repair plan.
        keys: Check only the products with these keys, and with `since` those too.
        notify: Send a message to the addresses under `[catalog] notify`, if any damage is new to them.

    Returns:
        An AuditResult. Start with its `products`, `versions(key)` and `repair_sql`.

    Example:
        >>> audit = api.audit(api.load_case("my-shop"))
        >>> int((audit.products["state"] != "pending").sum())
        11
    """
    consent = Consent(accept_losses, with_triggers, edit_column=case.catalog.updated_at)
    selection = _selection(case, since, keys)
    with alerts_of(case) if notify else nullcontext() as alerts:
        if selection and alerts:
            selection = replace(selection, remembered=frozenset(alerts.told.products))
        reasons = partial(_from_the_logs, diagnosis)
        audited, case, updates = run_audit(case, reasons, wait, consent, expected, selection)
        if alerts:
            alerts.tell(audited.finding)
    return AuditResult(audited, case, updates)
