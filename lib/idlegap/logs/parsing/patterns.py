"""Two shortcuts for searching many lines with a regular expression."""

import re

import polars as pl

FIRST_LINES = 100


def without_groups(pattern: str) -> str:
    """Return a pattern that captures nothing. A whole match is found far sooner than its parts."""
    return re.sub(r"\(\?P<\w+>", "(?:", pattern)


def any_matches(text: pl.Series, pattern: str) -> bool:
    """Return whether any line matches. Most often one of the first does, and then the rest are not searched."""
    return bool(text.head(FIRST_LINES).str.contains(pattern).any() or text.str.contains(pattern).any())
