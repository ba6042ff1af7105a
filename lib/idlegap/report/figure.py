"""The record that describes one weekly figure: how it is measured, merged and worded."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from idlegap.report.actions import Action, Owner
from idlegap.report.period_logs import PeriodLogs

Merge = Callable[[Any, Any], Any]  # takes the saved `LogFigures`, and then this run's


@dataclass(frozen=True)
class Alert:
    """What the page says and asks for when a figure is above zero."""

    # A headline is a fault that opens the page. A fault needs action. A gap only keeps the period from being clear.
    level: Literal["headline", "fault", "gap"]
    label: str  # names the figure in the evidence
    finding: Callable[[int], str]  # the sentence, given the figure
    action: Action
    owner: Owner | None = None  # None is the team that runs the service or the copier
    name: str = ""  # in the JSON, if not the figure's own
    needs_whole_logs: bool = False  # raise it only if the logs are complete, since a log gap could explain it


@dataclass(frozen=True)
class Figure:
    """One figure that the report measures for each period, and keeps in its history."""

    measure: Callable[[PeriodLogs], Any]
    merge: Merge | None  # for a period that is run again after some of its logs are gone; None keeps the larger value
    alert: Alert | None

    def merged(self, name: str, saved: object, fresh: object) -> Any:
        """Return the value to keep, so that less evidence never replaces more."""
        return self.merge(saved, fresh) if self.merge else max(getattr(saved, name), getattr(fresh, name))


def figure(
    measure: Callable[[PeriodLogs], Any],
    *,
    merge: Merge | None = None,
    alert: Alert | None = None,
    **default: Any,
) -> Any:
    """Declare a field of `LogFigures`. A new one needs a `default` or a `default_factory`, for older history."""
    return field(**default, metadata={"figure": Figure(measure, merge, alert)})
