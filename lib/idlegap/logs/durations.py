"""Converts the durations in logs and tables to seconds."""

import numpy as np
import polars as pl

from idlegap.core.times import HOUR, MINUTE

SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
UNIT_NAMES = {"seconds": 1.0, "millis": 1e-3, "micros": 1e-6, "nanos": 1e-9}  # as the formats of requests call them
UNIT_WORDS = SECONDS_PER_UNIT | UNIT_NAMES | {"sec": 1.0, "secs": 1.0, "milliseconds": 1e-3}  # in a column's heading
SLOWEST_USUAL_SECONDS = 1


def without_commas(durations: pl.Series) -> pl.Series:
    """Rewrite the numbers in these texts as programs read them. A comma alone is a decimal mark, as in `12,5`."""
    if not durations.str.contains(",", literal=True).any():
        return durations
    has_thousands = durations.str.contains(",.*[,.]").fill_null(False)
    return durations.str.replace_all(",", "").zip_with(has_thousands, durations.str.replace(",", "."))


def seconds_in(text: pl.Expr) -> pl.Expr:
    """Return the seconds in a text that has its unit, such as `40ms` or Go's `1m2.5s`. Any other text gives null."""
    # A search passes over a null at no cost, and few durations have hours or minutes.
    long = pl.when(text.str.contains("^(?:[0-9]+[hm]){1,2}[0-9]")).then(text)
    hours, minutes = (long.str.extract(f"([0-9]+){unit}[0-9]").cast(pl.Float64).fill_null(0) for unit in "hm")
    rest = pl.coalesce(long.str.replace("^(?:[0-9]+[hm])+([0-9])", "${1}"), text)
    amount = rest.str.strip_chars_end("nµums ").cast(pl.Float64, strict=False)
    unit = rest.str.strip_chars_start("0123456789. ").replace_strict(SECONDS_PER_UNIT, default=None)
    return HOUR * hours + MINUTE * minutes + amount * unit


def likely_unit(durations: pl.Series) -> float:
    """Return the seconds in the unit of bare numbers: the largest unit in which they are plausible durations."""
    known = durations.filter(durations > 0)
    # The geometric mean stays plausible even if most requests were slow, which the median does not.
    usual, longest = float(np.exp(np.log(known.to_numpy()).mean())) if len(known) else 0, known.quantile(0.999) or 0
    units = SECONDS_PER_UNIT.values()
    return next((unit for unit in units if usual * unit < SLOWEST_USUAL_SECONDS and longest * unit < HOUR), min(units))
