"""Reads the errors and counts the requests in a text that has no dates, such as a pasted stack trace."""

import re
from collections import Counter
from collections.abc import Iterator

import polars as pl

from idlegap.core.case import Logs
from idlegap.logs.observations import Kind
from idlegap.logs.parsing.classify import classify_records
from idlegap.logs.parsing.requests import statuses_in

MOST_BYTES = 32 << 20
MOST_PASTED_LINES = 300  # a longer text is a log in a layout that we do not know
FEWEST_REQUESTS, FEWEST_TIMES = 3, 3  # in a log
_A_TIME = re.compile(r"[0-9]{2}[:.h][0-9]{2}[:.m][0-9]{2}|[0-9]{6}")
# A logger's own line: a time of day, a level, or the first line of a web framework's report.
_LOGGED = re.compile(
    r"\W?(?:\d\d:\d\d:\d\d|(?i:info|warn|warning|error|fatal|critical|severe|debug)(?:[]:]| {1,5}[^:]))"
    r"|Internal Server Error|\[[\w.:-]+\] (?:INFO|WARN|ERROR) "
)
# Something that a program prints, and that a person's note about an error lacks: a class, a code or a number.
_BY_A_PROGRAM = re.compile(r"Error\b|Exception|error:|[A-Z_]{5}|\d")
_EXCEPTION = re.compile(r"Traceback \(most|[\w.$:]*(?:Exception|Error)\b")
_CHAINED = ("During handling of", "The above exception")
_UNKNOWN_KINDS = (Kind.VAGUE, Kind.UNRECOGNISED, Kind.FAILED)
_ERROR_KINDS = (
    Kind.DEAD,
    Kind.RECOVERED,
    Kind.CLOSE_NOTICE,
    Kind.LOOK_ALIKE,
    Kind.OVERSIZED,
    Kind.ERROR,
    *_UNKNOWN_KINDS,
)


def _records(text: str) -> Iterator[tuple[int, str]]:
    """Yield each record with its first line's number. A record is a logger's line, a stack trace, or both."""
    lines = text.splitlines()
    first, has_a_trace, in_a_traceback, is_chained = 0, False, False, False
    for number, line in enumerate(lines):
        is_an_exception = bool(_EXCEPTION.match(line))
        starts_a_trace = is_an_exception and not (in_a_traceback or is_chained)
        if number and ((starts_a_trace and has_a_trace) or (_LOGGED.match(line) and not is_an_exception)):
            yield first + 1, "\n".join(lines[first:number])
            first, has_a_trace = number, False
        has_a_trace |= is_an_exception
        if line[:1].strip():  # Python names the error on the first line after its indented frames
            in_a_traceback, is_chained = line.startswith("Traceback"), line.startswith(_CHAINED)
    yield first + 1, "\n".join(lines[first:])


def _text_of(content: bytes) -> str:
    """Return the text without its colours. It is empty for a file that is binary or too large."""
    if len(content) > MOST_BYTES or b"\0" in content:
        return ""
    return re.sub(r"\x1b\[[0-9;]{0,20}m", "", content.decode("utf-8-sig", errors="replace"))


def is_a_saved_error(content: bytes) -> bool:
    """Return whether a text that mentions an error is a program's message, and no log with times of another layout."""
    text = _text_of(content)
    return bool(_BY_A_PROGRAM.search(text)) and len(_A_TIME.findall(text)) < FEWEST_TIMES


def errors_without_times(content: bytes, logs: Logs, is_an_error: bool) -> pl.DataFrame | None:
    """Return an observation for each error in the text, or None unless one of them is an error that we know.

    `is_an_error` says that someone pasted the text as one. Then any wording will do, if the text is short.
    """
    text = _text_of(content)
    is_an_error &= text.count("\n") <= MOST_PASTED_LINES and not statuses_without_times(content)
    if not text.strip() or not (is_an_error or "\n" not in text.strip() or _BY_A_PROGRAM.search(text)):
        return None
    records = pl.DataFrame(list(_records(text)), schema={"line": pl.Int64, "text": pl.String}, orient="row")
    errors = classify_records(records, logs, is_failure=False).filter(pl.col("kind").is_in(_ERROR_KINDS)).sort("line")
    if is_an_error and errors.is_empty():
        errors = classify_records(pl.DataFrame({"line": [1], "text": [text.strip()]}), logs, is_failure=True)
        errors = errors.with_columns(kind=pl.lit(Kind.FAILED))
    is_known = ~pl.col("kind").is_in(_UNKNOWN_KINDS) | pl.col("subject").is_in(["token", "clock", "server"])
    return errors if len(errors) and (is_an_error or len(errors.filter(is_known))) else None


def statuses_without_times(content: bytes) -> Counter[int]:
    """Count the requests that have each status. A few requests are no log, and may only be quoted in an error."""
    statuses = statuses_in(_text_of(content).splitlines())
    return Counter(statuses if len(statuses) >= FEWEST_REQUESTS else ())
