"""Shortcuts for searching many lines with a regular expression."""

import re

import polars as pl

FIRST_LINES = 100


def without_groups(pattern: str) -> str:
    """Return a pattern that captures nothing. A whole match is found far sooner than its parts."""
    return re.sub(r"\(\?P<\w+>", "(?:", pattern)


def with_ascii_boundaries(pattern: str) -> str:
    """Return a pattern for Polars in which only ASCII letters and digits continue a word.

    With the usual `\\b`, a line that has any other character, such as `ç`, takes some twenty times as long to search.
    """
    return re.sub(r"\\.", lambda escape: f"(?-u:{escape[0]})" if escape[0] in (r"\b", r"\B") else escape[0], pattern)


def any_matches(text: pl.Series, pattern: str) -> bool:
    """Return whether any line matches. Most often one of the first does, and then the rest are not searched."""
    return bool(text.head(FIRST_LINES).str.contains(pattern).any() or text.str.contains(pattern).any())
