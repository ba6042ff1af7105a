"""Compares two results exactly, as multisets of rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal

import polars as pl

from idlegap.core.errors import IdlegapError, suggest
from idlegap.io.tables.packing import EXACT_DIGITS, Column, pack, unpack
from idlegap.io.tables.table import NUMBER

DIFFERENCES_SCHEMA = dict.fromkeys(("change", "key", "column", "old", "new"), pl.String)


def shared_columns(old: dict[str, Column], new: dict[str, Column], key: Sequence[str]) -> list[str]:
    """Return the columns that both results have. Raise an error if there are none, or if they lack a key column."""
    shared = [name for name in old if name in new]
    if not shared:
        raise IdlegapError(f"The results share no column: old has {', '.join(old)}, and new has {', '.join(new)}.")
    for name in key:
        if name not in shared:
            raise IdlegapError(f"The key '{name}' is not a column of both results. {suggest(name, shared)}")
    return shared


def unmatched(buckets: Iterable[tuple[pl.Series, pl.Series]]) -> tuple[pl.Series, pl.Series]:
    """Return the old rows and the new rows that have no equal row on the other side.

    Repeats count: if a row occurs three times in old and once in new, two old rows are unmatched.
    """
    surplus = pl.concat(
        pl.concat([old.to_frame("row").with_columns(count=1), new.to_frame("row").with_columns(count=-1)])
        .group_by("row")
        .agg(pl.col("count").sum())
        .filter(pl.col("count") != 0)
        .with_columns(pl.col("row") + "")  # copy the text, so that the bucket's memory can be freed
        for old, new in buckets
    ).sort("row")

    def side(sign: int) -> pl.Series:
        rows = surplus.filter(pl.col("count") * sign > 0)
        places = pl.int_range(len(rows), eager=True).to_numpy()
        return rows["row"].gather(places.repeat(rows["count"].abs().to_numpy()))

    return side(1), side(-1)


@dataclass(frozen=True)
class Paired:
    """The unmatched rows after pairing by key: how many there are of each kind, and their differences."""

    only_old: int
    only_new: int
    changed: int
    within_tolerance: int
    differences: pl.DataFrame


def pair_up(
    old: pl.Series, new: pl.Series, names: list[str], key: Sequence[str], tolerances: dict[str, float]
) -> Paired:
    """Pair the unmatched rows by key. An old and a new row with the same key are one changed row.

    Without a key, no rows are paired. `tolerances` has the difference allowed in each numeric column.
    """
    # Name the columns by position here, since Polars reads some names, such as *, as patterns.
    positions = [str(position) for position in range(len(names))]
    keys = [positions[names.index(name)] for name in key]

    def keyed(rows: pl.Series) -> pl.DataFrame:
        frame, no_key = unpack(rows, positions), pl.lit(None, pl.String)
        label = pl.concat_str((pl.col(at).fill_null("NULL") for at in keys), separator=", ") if keys else no_key
        frame = frame.with_columns(key=label, match=pack(frame[at] for at in keys) if keys else no_key)
        return frame.with_columns(nth=pl.int_range(pl.len()).over("match"))

    def unpaired(this_side: pl.DataFrame, other_side: pl.DataFrame, side: str) -> pl.DataFrame:
        cells = (pl.lit(f"{name}=") + pl.col(at).fill_null("NULL") for name, at in zip(names, positions, strict=True))
        rows = this_side.join(other_side, on=["match", "nth"], how="anti", maintain_order="left")
        return rows.select("key", pl.concat_str(cells, separator=", ").alias(side)).with_columns(
            change=pl.lit(f"only_{side}")
        )

    olds, news = keyed(old), keyed(new)
    pairs = olds.join(news, on=["match", "nth"], maintain_order="left").with_row_index("pair")
    changes = pl.concat(
        _beyond_tolerance(
            pairs.filter(pl.col(at).ne_missing(pl.col(f"{at}_right")))
            .select("pair", "key", old=at, new=f"{at}_right")
            .with_columns(change=pl.lit("changed"), column=pl.lit(name)),
            tolerances.get(name, 0),
        )
        for name, at in zip(names, positions, strict=True)
    ).sort("pair", maintain_order=True)
    only_old, only_new = unpaired(olds, news, "old"), unpaired(news, olds, "new")
    changed = changes["pair"].n_unique()
    differences = pl.concat(
        [pl.DataFrame(schema=DIFFERENCES_SCHEMA), changes.drop("pair"), only_old, only_new], how="diagonal"
    )
    return Paired(len(only_old), len(only_new), changed, len(pairs) - changed, differences)


def _beyond_tolerance(changes: pl.DataFrame, tolerance: float) -> pl.DataFrame:
    """Return the changes, without those between two numbers that differ by at most `tolerance`."""
    if not tolerance:
        return changes
    numeric = (changes["old"].str.contains(NUMBER) & changes["new"].str.contains(NUMBER)).fill_null(False)
    exact, allowed = Context(prec=EXACT_DIGITS), Decimal(str(tolerance))
    beyond = [
        not both or exact.abs(exact.subtract(Decimal(old), Decimal(new))) > allowed
        for both, old, new in zip(numeric, changes["old"], changes["new"], strict=True)
    ]
    return changes.filter(pl.Series(beyond, dtype=pl.Boolean))
