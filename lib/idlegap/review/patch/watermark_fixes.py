"""Builds the fixes for a poller's watermark."""

import re
from functools import cached_property

from sqlglot import exp

from idlegap.logstash.sync.aggregates import task_columns
from idlegap.logstash.sync.lineage import joined_in, selected_as, sources_of, tables_behind
from idlegap.logstash.sync.polling import Polling, is_same_value
from idlegap.logstash.sync.sync import Poller
from idlegap.review.fixes import Fix, ReviewInput, change_setting, needs_answer
from idlegap.review.patch.margin_sql import a_minute_ago, holds_numbers
from idlegap.review.patch.statement_editor import StatementEditor, without_unix_time
from idlegap.review.rows import field_names

ADDED_COLUMN = "watermark_value"


class WatermarkFixer:
    """Inspects one poller's watermark, and builds the fix for each fault that it can have."""

    def __init__(self, review_input: ReviewInput, poller: Poller, polling: Polling) -> None:
        self.review_input, self.poller, self.polling, self.plugin = review_input, poller, polling, poller.plugin
        self.facts = review_input.facts_of(poller)
        self.fields = field_names(poller, self.facts)
        self.tasks = task_columns(poller)

    @cached_property
    def editor(self) -> StatementEditor:
        return StatementEditor(self.review_input, self.poller)

    def _set(self, name: str, value: str | bool) -> Fix:
        return change_setting(self.review_input, self.plugin, name, value)

    @property
    def value_kind(self) -> str:
        """What the watermark holds: "date", "epoch", "counter", or "time" if it may be a date or an epoch.

        The column's type in the database overrides what the pipeline suggests.
        """
        column = (self.facts.columns or {}).get(self.polling.column.lower())
        if not self.polling.tracks_column or column is None or column.type == "any":
            return self.polling.watermark_kind
        if column.type == "number":
            return "counter" if self.polling.watermark_kind == "counter" else "epoch"
        return "date" if column.type == "time" or self.polling.is_time else self.polling.watermark_kind

    def _keeps_tasks_whole(self, value: exp.Expr) -> bool:
        """Return whether all the rows of one aggregate task share this value."""
        tables = tables_behind(value)
        return bool(tables) and all(tables <= tables_behind(task) for task in self.tasks)

    def fix_order(self, tracked: exp.Expr) -> Fix:
        """Order the rows by the tracked value, and then by any aggregate task's columns."""
        query = self.poller.query
        if self.tasks and not self._keeps_tasks_whole(tracked):
            return needs_answer("which_order")
        terms = [self.editor.sql(value) for value in (tracked, *self.tasks)]
        if not (isinstance(query, exp.Select) and isinstance(tracked, exp.Column) and tracked.parent_select is query):
            terms[0] = self.polling.column if self.polling.tracks_column else terms[0]
        elif (
            not tracked.table
            and (same_name := selected_as(query, tracked.name))
            and not is_same_value(same_name, tracked)
        ):
            # In an ORDER BY, a bare name refers to the selected alias, so the table's column must be qualified.
            tables = joined_in(query)
            if len(tables) != 1:
                return needs_answer("mend_the_statement")
            terms[0] = f"{tables[0].alias_or_name}.{terms[0]}"
        return self.editor.order_by(terms)

    def fix_tracking_column(self) -> Fix:
        """Track the value that the statement compares with the watermark, and select it if the rows lack it."""
        query, compared = self.poller.query, self.polling.compared
        if query is None or len({value.sql() for value in compared}) != 1:
            return needs_answer("which_column")
        value = compared[0]
        selected = [column.alias_or_name for column in query.selects if is_same_value(column.unalias(), value)]
        is_in_a_star = isinstance(value, exp.Column) and query.is_star and len(self.poller.tables) == 1
        if name := next(filter(None, selected), value.name if is_in_a_star else None):
            return self._set("tracking_column", name.lower() if self.poller.lowers_names else name)
        return self.editor.select(value, ADDED_COLUMN) + self._set("tracking_column", ADDED_COLUMN)

    def fix_clock_mode(self) -> Fix:
        """Switch the watermark from tracking the clock to tracking a column."""
        if any(map(holds_numbers, self.facts.watched)) or any(
            without_unix_time(value) is not value for value in self.polling.compared
        ):
            return needs_answer("date_or_number")
        fix = (
            self._set("use_column_value", True)
            + self.fix_tracking_column()
            + self._set("tracking_column_type", "timestamp")
        )
        return fix if self.polling.is_ordered or fix.question else fix + self.fix_order(self.polling.compared[0])

    def fix_margin(self) -> Fix:
        """Leave the rows of the last minute for a later poll, so that their transactions have time to commit."""
        compared = self.polling.compared
        value = compared[0] if len({value.sql() for value in compared}) == 1 else self.polling.tracked
        date = without_unix_time(value)
        is_date = (
            date is not value
            or self.value_kind == "date"
            or bool(re.search("(?i)FROM_UNIXTIME|TO_TIMESTAMP", str(self.poller.statement)))
        )
        if not is_date and self.value_kind == "time":
            return needs_answer("date_or_number")
        stated_zone = self.review_input.database_zone or self.poller.zone
        bound = a_minute_ago(self.poller, self.facts, stated_zone, is_epoch=not is_date)
        if bound is None:
            return needs_answer("which_clock")
        if not self.editor.has_tests_in_its_where:
            return self.editor.after_each_test(bound)
        if date.find(exp.AggFunc) or date.parent_select is not self.poller.query:
            return needs_answer("mend_the_statement")
        return self.editor.with_margin(self.editor.sql(date), bound)

    def fix_untracked_column(self) -> Fix | None:
        """Return the fix for a tracking column that the rows lack, or None if no such fault is seen."""
        name = str(self.plugin.get("tracking_column") or "")
        has_capitals = self.poller.lowers_names and name != name.lower()
        if name and not has_capitals and "." not in name and (self.fields is None or name in self.fields):
            return None
        bare = name.rpartition(".")[2].lower()
        field_name = (
            bare if self.fields is None else next((field for field in self.fields if field.lower() == bare), None)
        )
        if not field_name:
            return self.fix_tracking_column()
        fix = self._set("tracking_column", field_name)
        if self.polling.is_ordered or fix.question:
            return fix
        return fix + self.fix_order(self.polling.tracked)  # once the watermark moves, it must move in order

    def fix_tracking_type(self) -> Fix:
        """Track the column as a timestamp, if it is known to hold dates.

        A name alone does not tell a date from a count of seconds, and a count needs no change.
        """
        if self.value_kind == "time":
            return needs_answer("date_or_number")
        fix = self._set("tracking_column_type", "timestamp") + Fix(reloads=True)
        return fix if self.polling.is_ordered else fix + self.fix_order(self.polling.tracked)

    def tracks_another_column(self) -> bool:
        """Return whether the tracked column is not the one that the statement compares with the watermark."""
        is_selected = self.polling.tracked.parent is not None or (self.poller.query and self.poller.query.is_star)
        tracked = {name.lower() for _, name in sources_of(self.polling.tracked)}
        compared = {name.lower() for _, name in self.polling.watched}
        is_an_alias = self.polling.column.lower() in compared
        return bool(
            is_selected
            and tracked
            and compared
            and not (tracked & compared or is_an_alias or self.fix_untracked_column())
        )
