"""Keeps samples of a log's commonest routine lines. They suggest a pattern for successes, or show a new layout."""

import re
from collections import Counter

import polars as pl

from idlegap.core.secrets import redacted
from idlegap.logs.observations import NO_OBSERVATIONS, Kind, observations

MOST_SAMPLED = 2000  # records of a batch
FEWEST_ALIKE = 5  # a rarer line is no record of the program's routine work
MOST_KINDS = 20
SAMPLE_CHARACTERS = 200
MOST_WORDS = 4  # in a suggested pattern
_VARYING = r"\S*[0-9/@]\S*"  # numbers, times, paths and addresses
_WORD = re.compile(r"[^\W\d][^\W\d]+")
_SAYS_NOTHING = {"info", "debug", "trace", "notice", "warn", "warning", "level", "msg", "message", "time", "timestamp"}


def commonest_lines(records: pl.DataFrame) -> pl.DataFrame:
    """Return a sample of each source's commonest kinds of line. `records` are those that are no errors."""
    sample = records.drop_nulls("time").gather_every(len(records) // MOST_SAMPLED + 1)
    if len(sample) < FEWEST_ALIKE:
        return NO_OBSERVATIONS
    sample = sample.with_columns(pl.col("text").str.head(SAMPLE_CHARACTERS).str.splitn("\n", 2).struct[0])
    shape = pl.col("text").str.replace_all('[",]', " ").str.replace_all(_VARYING, "0").alias("shape")
    alike = sample.group_by("source", shape, maintain_order=True).agg(
        pl.col("line", "text").first(),
        pl.len(),
        time=pl.col("time").min(),
        lasted=pl.col("time").max() - pl.col("time").min(),
    )
    commonest = alike.filter(pl.col("len") >= FEWEST_ALIKE).sort("len", descending=True, maintain_order=True)
    commonest = commonest.group_by("source", maintain_order=True).head(MOST_KINDS)
    return observations(
        commonest.with_columns(
            redacted(pl.col("text")), kind=pl.lit(Kind.SAMPLE), stands_for="len", wording=pl.col("shape").hash()
        )
    )


def success_pattern(line: str) -> str:
    """Return a pattern for lines like this one: its longest run of plain words, or the last of the longest."""
    without_values = re.sub(_VARYING, "|", re.sub('[",]', "|", line))
    runs = Counter[str]()
    for part in re.split(r"[^\w ]+| {2,}", without_values):
        words = [word for word in part.split() if _WORD.fullmatch(word)]
        while words and words[0].lower() in _SAYS_NOTHING:
            words.pop(0)
        if " ".join(words[:MOST_WORDS]) in line:
            runs[" ".join(words[:MOST_WORDS])] = len(words)
    return max(reversed(runs), key=runs.__getitem__, default="")
