"""Carries the running totals from one period to the next, so that none falls when old logs are deleted."""

from collections.abc import Mapping, Sequence

from idlegap.causes.result import Diagnosis
from idlegap.report.result import Entry, Totals


def _counts_of_failures(
    entries: Sequence[Entry], history: Mapping[str, Entry], diagnosis: Diagnosis | None
) -> list[Totals]:
    """Return each way to count all the failures: from the logs, from the periods' figures, or on from a saved total."""
    logs_cover = diagnosis.logs_cover if diagnosis else None
    counts = [Totals(logs_cover.start, len(diagnosis.failures))] if diagnosis and logs_cover else []
    later = 0
    for entry in reversed(entries):
        saved = history[entry.period.name].so_far if entry.period.name in history else None
        # While all of its logs are still there, they correct a saved total.
        if saved and not (logs_cover and logs_cover.start <= saved.since):
            counts.append(Totals(saved.since, saved.failures + later))
        if entry.logs and entry.logs.failures:
            later += entry.logs.failures
            counts.append(Totals(entry.period.start, later))
    return counts


def totals_so_far(entries: Sequence[Entry], history: Mapping[str, Entry], diagnosis: Diagnosis | None) -> Totals | None:
    """Return the totals at the end of the last of these periods, or None if nothing has ever failed."""
    counts = _counts_of_failures(entries, history, diagnosis)
    if not any(count.failures for count in counts):
        return None
    fullest = max(counts, key=lambda count: (count.failures, -count.since.timestamp()))
    products: set[str] = set()
    for entry in entries:
        if (saved := history.get(entry.period.name)) and saved.so_far and entry is not entries[-1]:
            products.update(saved.so_far.products)
        if entry.index:
            products.update(entry.index.healed, (damage.key for damage in entry.index.by_the_bug if damage.key))
    return Totals(fullest.since, fullest.failures, tuple(sorted(products)))
