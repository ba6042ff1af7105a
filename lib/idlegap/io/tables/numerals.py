"""Detects which columns of an untyped file look like numbers, and in which notation.

The values stay text, since `1.10` may also be a version or a code, and `1,200` a list.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from idlegap.core.case import DecimalMark
from idlegap.core.errors import IdlegapError
from idlegap.core.threads import map_at_once

Notation = Literal["plain", "grouped", "comma", "unclear"]  # 1277.90; 1,277.90; 1.277,90; and 1.200 or 1,200 alone

NULL_WORDS = ("", "NULL", "\\N")
NULL_WORD = rf"^\s*(?:{'|'.join(map(re.escape, NULL_WORDS))})\s*$"
_WHOLE = r"(?:0|[1-9][0-9]*)"
# Programs print an exponent after a point, with a sign, or as 1e20. 1E3 is a code.
NUMERAL = rf"^-?(?:{_WHOLE}(?:\.[0-9]+)?|[0-9](?:\.[0-9]+[eE][+-]?|[eE][+-])[0-9]{{1,3}}|[0-9]e[0-9]{{2,3}})$"
_GROUPED = rf"^-?(?:[1-9][0-9]{{0,2}}(?:,[0-9]{{3}})+|{_WHOLE})(?:\.[0-9]+)?$"
_SPACES = " \u00a0\u202f"
_COMMA = rf"^-?(?:[1-9][0-9]{{0,2}}(?:[.{_SPACES}][0-9]{{3}})+|{_WHOLE})(?:,[0-9]+)?$"
_STARTS_AS_A_NUMBER = "^-?[0-9][^-:/]*(?:$|[eE]-)"
FIRST_ROWS = 100


@dataclass(frozen=True)
class Numerals:
    """The notation of a text column in which every value reads as a number."""

    notation: Notation
    is_sure: bool  # the file proves this notation, or the user gave it
    is_formatted: bool  # as a program prints numbers: all with the same decimals, or without trailing zeros
    may_be_lists: bool = False  # nothing in the column shows that "101,102" is one number and not two


def without_null_words(texts: pl.Series) -> pl.Series:
    """Replace empty text, `NULL` and the other `NULL_WORDS` with null."""
    is_null = texts.str.contains(NULL_WORD).fill_null(False)
    return texts.set(is_null, None) if is_null.any() else texts


def with_points(texts: pl.Series, notation: Notation, place: str) -> pl.Series:
    """Rewrite numbers with a decimal point and no grouping: `1.277,90` becomes `1277.90`.

    An unclear notation is an error, whose message names `place`.
    """
    texts = without_null_words(texts).str.strip_chars()
    if notation == "unclear":
        raise _unclear_number_error(texts.filter(texts.str.contains("[.,]"))[0], place)
    return _in_plain_notation(texts, notation)


def _in_plain_notation(texts: pl.Series, notation: Notation) -> pl.Series:
    if notation == "comma":
        return texts.str.replace_all(f"[.{_SPACES}]", "").str.replace(",", ".")
    return texts.str.replace_all(",", "") if notation == "grouped" else texts


def _unclear_number_error(example: str, place: str) -> IdlegapError:
    return IdlegapError(
        f"In {place}, {example} could be thousands or a decimal. Give --decimal-mark . or --decimal-mark , "
        "(decimal_mark in case.toml)."
    )


@dataclass(frozen=True)
class _Candidate:
    """A column's values, and whether they all parse with a decimal point, and with a decimal comma."""

    values: pl.Series
    point: bool
    comma: bool

    def has(self, pattern: str) -> bool:
        return bool(self.values.str.contains(pattern).any())


def _candidate(column: pl.Series) -> _Candidate | None:
    # The first rows rule out most columns of text. They also show whether dropping repeats would save any work.
    first = column.head(FIRST_ROWS)
    for rows in (first, column):
        rows = rows.unique() if 2 * first.n_unique() < FIRST_ROWS else rows
        values = without_null_words(rows).str.strip_chars().drop_nulls()
        if not values.str.contains(_STARTS_AS_A_NUMBER).all():
            return None
    if values.is_empty():
        return None
    point = values.str.contains(NUMERAL).all() or values.str.contains(_GROUPED).all()
    candidate = _Candidate(values, point, values.str.contains(_COMMA).all())
    return candidate if candidate.point or candidate.comma else None


def _file_decimal_mark(candidates: list[_Candidate], has_semicolons: bool) -> tuple[DecimalMark | None, bool]:
    """Return the file's likely decimal mark, or None if it is ambiguous, and whether the mark is certain."""
    point_only = [candidate for candidate in candidates if not candidate.comma]
    comma_only = [candidate for candidate in candidates if not candidate.point and candidate.has(",")]
    # A value with both marks can be nothing but a number.
    sure_of_point = any(candidate.has(r",.*\.") for candidate in point_only)
    sure_of_comma = any(candidate.has(rf"[.{_SPACES}].*,") for candidate in comma_only)
    if sure_of_point != sure_of_comma:
        return ("." if sure_of_point else ","), True
    # Files use semicolons as separators where the comma is the decimal mark.
    if has_semicolons and not point_only and any(candidate.has(",") for candidate in candidates):
        return ",", True
    if point_only and not (has_semicolons and comma_only):
        return ".", False
    if has_semicolons or any(candidate.has(",") for candidate in candidates if candidate.comma):
        return None, False
    return ".", False


def _is_formatted(plain: pl.Series) -> bool:
    if not plain.str.contains(".", literal=True).any():
        return True
    decimals = plain.str.splitn(".", 2).struct[1]
    lengths = decimals.str.len_bytes() * decimals.str.contains("^[0-9]+$")  # one with an exponent counts as none
    return lengths.fill_null(0).n_unique() == 1 or not (decimals.str.ends_with("0") & (lengths > 1)).any()


def _numerals(candidate: _Candidate, mark: DecimalMark | None, is_sure: bool) -> Numerals:
    notation: Notation
    if candidate.comma and (mark == "," or not candidate.point):
        notation = "comma"
    elif candidate.comma and mark is None and candidate.has("[.,]"):
        return Numerals("unclear", is_sure=False, is_formatted=True)
    else:
        is_grouped = candidate.has(",") or (is_sure and mark == "." and candidate.values.str.contains(_GROUPED).all())
        notation = "grouped" if is_grouped else "plain"
    follows_file = mark == ("," if notation == "comma" else ".")
    return Numerals(notation, is_sure and follows_file, _is_formatted(_in_plain_notation(candidate.values, notation)))


def find_numerals(
    columns: Mapping[str, pl.Series], given: DecimalMark | None, has_semicolons: bool
) -> dict[str, Numerals]:
    """Return the notation of each column that reads as numbers.

    A file has one decimal mark, so a column that reveals it settles the others. `given`, the user's choice, applies
    unless the file's own mark is certain.
    """
    found = zip(columns, map_at_once(_candidate, list(columns.values())), strict=True)
    candidates = {name: candidate for name, candidate in found if candidate}
    mark, is_sure = _file_decimal_mark(list(candidates.values()), has_semicolons)
    if given and not is_sure:
        mark = given
    numerals = {name: _numerals(candidate, mark, is_sure or given == mark) for name, candidate in candidates.items()}
    for name, candidate in candidates.items():
        # Where the file groups thousands for sure, 1,200 is a number. Parts of equal length still look like a list.
        is_like_lists = candidate.has(",") and not candidate.has(r"\.|^-?[0-9]{1,2}," if is_sure else r"\.")
        if numerals[name].notation == "grouped" and is_like_lists and not given:
            numerals[name] = replace(numerals[name], may_be_lists=True)
    return numerals
