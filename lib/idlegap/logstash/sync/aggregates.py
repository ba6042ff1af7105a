"""Works out whether an aggregate filter gets the rows of each product together."""

from sqlglot import exp

from idlegap.io.tables.table import steps_of
from idlegap.logstash.pipeline import plugins
from idlegap.logstash.replay.events import REFERENCE
from idlegap.logstash.sync.lineage import selected_as, tables_behind
from idlegap.logstash.sync.polling import is_same_value, ordered_by
from idlegap.logstash.sync.sync import Poller


def task_columns(poller: Poller) -> list[exp.Expr]:
    """Return the columns in the `task_id` of an aggregate filter that ends each task when the next one begins."""
    if poller.query is None:
        return []
    for aggregate in plugins(poller.pipeline.filters, "aggregate"):
        if not aggregate.is_on("push_previous_map_as_event"):
            continue
        names = (steps_of(name)[-1] for name in REFERENCE.findall(str(aggregate.get("task_id"))))
        columns = [column for name in names if (column := selected_as(poller.query, name))]
        if columns:
            return columns
    return []


def keeps_tasks_together(poller: Poller) -> bool:
    """Return whether the rows of one aggregate task arrive together.

    They do if the statement sorts by the task's own columns before anything that varies within a task.
    """
    tasks = task_columns(poller)
    if not (tasks and poller.query):
        return True
    task_tables, unsorted_tasks = set().union(*map(tables_behind, tasks)), list(tasks)
    for value in ordered_by(poller.query):
        unsorted_tasks = [task for task in unsorted_tasks if not is_same_value(task, value)]
        if not unsorted_tasks:
            return True
        if not tables_behind(value) <= task_tables:
            break
    return False
