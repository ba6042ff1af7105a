"""Decides how each column's values are read before two results are compared.

Where two ways are possible, the stricter is used, and the option for the other is suggested.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import polars as pl

from idlegap.compare.result import OtherReading
from idlegap.core.case import ComparisonSettings
from idlegap.core.errors import IdlegapError, suggest
from idlegap.io.tables.numerals import NULL_WORDS, with_points, without_null_words
from idlegap.io.tables.packing import Column, Rows, pack, plain_numbers, unpack
from idlegap.io.tables.table import TOTALS, column_name

# "as_written" compares the text. "digits" ignores the decimal and thousands marks, so 1.277,90 equals 1277.90 but not
# 1277.9. "value" compares the numbers, so all three are equal.
CompareBy = Literal["as_written", "digits", "value"]
_NUMERIC = ("number", "float")
_LIKE_A_DATE = r"[0-9]+[-/.][0-9]+[-/.][0-9]+|[A-Za-z]{3}.* [0-9]{4}|^[3-6][0-9]{4}(?:[.,][0-9]+)?$"
SAMPLED_ROWS = 10_000  # unmatched rows that are examined for an option to suggest
UNNAMED_FIRST_COLUMN = "column 1"  # the name given to a first column without a heading, which often numbers the rows


@dataclass(frozen=True)
class ColumnPair:
    """One column as each of the two results has it, and how its values are compared."""

    name: str
    old: Column
    new: Column
    compare_by: CompareBy
    nulls: tuple[str, ...]  # texts that the user says stand for NULL

    @property
    def is_numeric(self) -> bool:
        return self.compare_by != "as_written"

    @property
    def needs_no_work(self) -> bool:
        """Whether both sides already write equal values as equal text."""
        return self.old.has_same_format(self.new) and not (self.old.type == "text" and self.compare_by == "value")


def named_columns(names: tuple[str, ...], columns: list[str], option: str) -> list[str]:
    """Return the columns that the user named with `option`. Raise an error if one does not exist."""
    resolved = [name if name in columns else column_name(name) for name in names]
    for name in resolved:
        if name not in columns:
            raise IdlegapError(f"There is no column '{name}' ({option}). {suggest(name, columns)}")
    return resolved


def _choose_compare_by(old: Column, new: Column, has_tolerance: bool) -> CompareBy:
    typed = [column for column in (old, new) if column.type in _NUMERIC]
    numerals = [column.numerals for column in (old, new) if column.numerals]
    if len(typed) + len(numerals) < 2 or any(side.may_be_lists for side in numerals):
        return "as_written"
    if typed:  # a typed side shows that the values are numbers, and may not keep trailing zeros
        return "value" if all(side.is_formatted for side in numerals) else "digits"
    notations = {side.notation for side in numerals}
    notations_differ = len(notations) == 2 and "unclear" not in notations and any(side.is_sure for side in numerals)
    return "digits" if notations_differ or has_tolerance else "as_written"


def column_pairs(
    old: dict[str, Column], new: dict[str, Column], names: list[str], settings: ComparisonSettings
) -> list[ColumnPair]:
    """Decide how to compare each of the columns in `names`. The options `--numbers` and `--text` take precedence."""
    requested: dict[str, CompareBy] = dict.fromkeys(named_columns(settings.numbers, names, "--numbers"), "value")
    requested |= dict.fromkeys(named_columns(settings.text, names, "--text"), "as_written")
    keys = set(map(column_name, settings.key))
    pairs = []
    for name in names:
        has_tolerance = bool(settings.tolerance) and name not in keys
        compare_by = requested.get(name) or _choose_compare_by(old[name], new[name], has_tolerance)
        pairs.append(ColumnPair(name, old[name], new[name], compare_by, settings.null))
    return pairs


def _as_numbers(values: pl.Series, column: Column, name: str, compare_by: CompareBy) -> pl.Series:
    if column.numerals:
        values = with_points(values, column.numerals.notation, f"the column '{name}'")
    return plain_numbers(values) if compare_by == "value" else values


def _normalised(values: pl.Series, pair: ColumnPair, column: Column, other: Column) -> pl.Series:
    """Return one side's values in the form in which they are compared. `other` is the other side's column."""
    if column.type == "any":
        if pair.nulls:
            values = values.set(values.is_in(pair.nulls).fill_null(False), None)
        # Among numbers or times, a word such as NULL can only mean no value.
        if column.numerals or other.numerals or other.type in (*_NUMERIC, "time"):
            values = without_null_words(values)
    if pair.is_numeric:
        return _as_numbers(values, column, pair.name, pair.compare_by)
    if {column.type, other.type} in ({"time"}, {"time", "any"}):
        return values.str.replace(r"(\.[0-9]*[1-9])0+$|\.0+$", "${1}").str.strip_suffix(" 00:00:00")
    if other.type == "binary" and column.type in ("text", *_NUMERIC, "time"):
        return values.str.encode("hex").str.to_uppercase()
    return values


def comparable(rows: Rows, pairs: list[ColumnPair], side: str) -> Iterator[pl.Series]:
    """Return one side's batches of packed rows, rewritten so that equal values are equal text."""

    def normalised(pair: ColumnPair, values: pl.Series) -> pl.Series:
        column, other = (pair.old, pair.new) if side == "old" else (pair.new, pair.old)
        return values if pair.needs_no_work else _normalised(values, pair, column, other)

    names = [pair.name for pair in pairs]
    if all(pair.needs_no_work for pair in pairs):
        return rows.packed(names)
    return (pack(map(normalised, pairs, frame)) for frame in rows.unpacked(names))


def _count_matches(old: pl.Series, new: pl.Series) -> int:
    """Return how many of the old values can be paired with an equal new value."""
    old_counts, new_counts = old.alias("value").value_counts(), new.alias("value").value_counts()
    both = old_counts.join(new_counts, on="value", nulls_equal=True)
    return int(both.select(pl.min_horizontal("count", "count_right").sum()).item() or 0)


def _by_value(values: pl.Series, column: Column, pair: ColumnPair) -> pl.Series:
    notation = column.numerals.notation if column.numerals and pair.compare_by == "as_written" else "plain"
    return plain_numbers(with_points(values, "plain" if notation == "unclear" else notation, pair.name))


def _without_quoting(values: pl.Series) -> pl.Series:
    return values.str.replace(r'^"(.*)"$', "${1}").str.replace_many({"\t": "\\t", "\n": "\\n"})


def _are_dates_in_two_formats(old: pl.Series, new: pl.Series) -> bool:
    sides = [side.drop_nulls() for side in (old, new)]
    if not all(len(side) and side.str.contains(_LIKE_A_DATE).all() for side in sides):
        return False
    old_forms, new_forms = (set(side.str.replace_all("[0-9]", "0")) for side in sides)
    return not old_forms & new_forms and any(side.str.contains("[-/: ]|[.].*[.]").all() for side in sides)


def _column_suggestions(old: pl.Series, new: pl.Series, pair: ColumnPair) -> Iterator[OtherReading]:
    """Yield the options under which more of this column's values may match."""
    matches = _count_matches(old, new)
    if matches == max(len(old), len(new)):
        return
    if pair.name == UNNAMED_FIRST_COLUMN:
        yield OtherReading("--ignore", pair.name)
    if "any" not in (pair.old.type, pair.new.type):
        return
    for word in NULL_WORDS:
        if _count_matches(old.replace(word, None), new.replace(word, None)) > matches:
            yield OtherReading("--null", word)
            return
    if _count_matches(_without_quoting(old), _without_quoting(new)) > matches:
        yield OtherReading("--quoted-tabs")
        return
    if _are_dates_in_two_formats(old, new):
        yield OtherReading("--dates", pair.name)
        return
    is_unclear = any(side.numerals and side.numerals.notation == "unclear" for side in (pair.old, pair.new))
    digits = (side.str.replace_all(r"[.,]", "") for side in (old, new))
    only_marks_differ = _count_matches(*digits) > matches
    by_value = _count_matches(_by_value(old, pair.old, pair), _by_value(new, pair.new, pair))
    has_digits = old.str.contains(r"\d").any()
    if pair.compare_by != "value" and has_digits and (by_value > matches or (is_unclear and only_marks_differ)):
        yield OtherReading("--numbers", pair.name)
    elif pair.compare_by == "digits" and only_marks_differ:
        yield OtherReading("--text", pair.name)


def suggest_options(old: pl.Series, new: pl.Series, pairs: list[ColumnPair], unshared: list[str]) -> list[OtherReading]:
    """Return the options that may remove some of the differences.

    `old` and `new` are the unmatched rows, and `unshared` names the columns that only one side has.
    """
    suggestions = [OtherReading("--ignore", name) for name in unshared if name == UNNAMED_FIRST_COLUMN]
    olds, news = (unpack(rows.head(SAMPLED_ROWS), [pair.name for pair in pairs]) for rows in (old, new))
    for pair, old_values, new_values in zip(pairs, olds, news, strict=True):
        suggestions += _column_suggestions(old_values, new_values, pair)
    labels = pl.concat([olds.to_series(), news.to_series()])
    if "any" in (pairs[0].old.type, pairs[0].new.type) and labels.str.contains(f"^{TOTALS}$").any():
        suggestions.append(OtherReading("--skip-totals"))
    return list(dict.fromkeys(suggestions))
