"""The counts that the page follows. Its sentences, key figures, charts and evidence all take them from here."""

from collections import Counter
from collections.abc import Iterable
from datetime import date

from idlegap.causes.result import CauseVerdict, GapBin
from idlegap.core.display.language import _, percent
from idlegap.report.log_figures import LogFigures
from idlegap.report.page.words import PROBLEMS, ROUGHLY_EQUAL, time_in_words
from idlegap.report.result import Damage, Entry, Week

SHORTEST_STALL_SECONDS = 60  # one failed poll has no length of its own
HIGHEST_PARTIAL_SHARE = 0.99  # logs with a hole must not round up to 100%


def failure_count(week: Week, logs: LogFigures) -> int:
    """Return a service's failed requests, or the products whose update failed."""
    return logs.failed_requests if week.is_of_a_service else logs.products_hit


def attempt_count(week: Week, logs: LogFigures) -> int:
    """Return the total that stands beside `failure_count`, or 0 if it is not known."""
    total = logs.lookups if week.is_of_a_service else logs.lookups - logs.other_attempts
    is_sampled = any(kind.is_sampled for kind in week.kinds)
    return 0 if is_sampled or total < failure_count(week, logs) else total


def failures_label(week: Week) -> str:
    return _("Failed requests") if week.is_of_a_service else _("Products whose update failed")


def attempts_label(week: Week) -> str:
    return _("Requests") if week.is_of_a_service else _("Product updates")


def failures_by_day(week: Week, logs: LogFigures) -> Counter[date]:
    if week.is_of_a_service:
        return Counter(time.date() for time in logs.failure_times) + Counter(logs.other_failures_by_day)
    products = {(hit.time.date(), hit.key or number) for number, hit in enumerate(logs.hits) if not hit.is_repeat}
    return Counter(day for day, _product in products)


def covered_share(entry: Entry) -> str:
    """Return how much of a period its logs cover, as a percentage."""
    if entry.logs and entry.logs.is_whole:
        return percent(1)
    return percent(min(entry.logs.covered_seconds / entry.period.seconds, HIGHEST_PARTIAL_SHARE) if entry.logs else 0)


def stalled_seconds(entry: Entry) -> float:
    stalls = entry.logs.stalls if entry.logs else ()
    return max(entry.period.seconds_within(stalls), SHORTEST_STALL_SECONDS) if stalls else 0


def stalled_time(entry: Entry) -> str:
    """Return for how long no update got through, or "" if there was no stall."""
    return time_in_words(seconds) if (seconds := stalled_seconds(entry)) else ""


def by_problem(damaged: Iterable[Damage]) -> Counter[str]:
    return Counter(one.what_customers_see if one.what_customers_see in PROBLEMS else "other" for one in damaged)


def accepted_damage(week: Week) -> int:
    return sum(map(week.is_an_accepted_risk, week.entry.index.damaged if week.entry.index else ()))


def hit_and_healed(week: Week) -> tuple[int, int]:
    """Return how many products the failures are known to have damaged, and how many of those are right again."""
    index, so_far = week.entry.index, week.entry.so_far
    if not (index and index.is_whole and so_far):
        return 0, 0
    healed = set(so_far.products) - {damage.key for damage in index.damaged} - set(index.unconfirmed)
    return len(so_far.products) + sum(not damage.key for damage in index.by_the_bug), len(healed)


def by_pause(kind: CauseVerdict, gaps: Iterable[GapBin]) -> list[tuple[str, int, int]]:
    """Return the name, the failures and the attempts of the short pauses, and then of the long ones.

    A race has a third group between those, at the timeout.
    """
    if not kind.cutoff_seconds:
        return []
    low, high = kind.cutoff_seconds
    middle = round((low + high) / 2, 1)  # an edge of the bins, as gap_bins chose them
    time = time_in_words(middle)
    short, long = _("After less than {time} without use", time=time), _("After more than {time} without use", time=time)
    if high >= low * ROUGHLY_EQUAL:  # the page gives a range, so one time would seem to contradict it
        short, long = _("After a short pause"), _("After a long pause")
    if not kind.is_a_race:
        low = high = middle
    groups = {
        short: [gap for gap in gaps if gap.high_seconds <= low],
        _("After almost exactly {time}", time=time): [gap for gap in gaps if low < gap.high_seconds <= high],
        long: [gap for gap in gaps if gap.high_seconds > high],
    }
    return [
        (name, sum(gap.failed for gap in own), sum(gap.failed + gap.succeeded for gap in own))
        for name, own in groups.items()
        if own
    ]


def unknown_pauses(kind: CauseVerdict) -> int:
    """Return how many failures came after a pause of unknown length, as the first in a log does."""
    return max(kind.failures - sum(gap.failed for gap in kind.gaps), 0) if kind.gaps else 0
