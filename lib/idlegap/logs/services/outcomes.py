"""Finds the column of a table that says whether an attempt failed, and interprets its values."""

import re
from collections.abc import Sequence

import polars as pl

from idlegap.core.errors import IdlegapError
from idlegap.io.tables.date_parsing import normalize_text
from idlegap.io.tables.table import Table
from idlegap.logs.answers import NO_STATUS, Answer, answer_of

# Cell values, and words in column headings, in English, Portuguese and Spanish.
_GOOD = {
    *("ok", "success", "succeeded", "successful", "passed", "pass", "done", "completed", "complete", "good", "up"),
    *("healthy", "unset", "status_code_ok", "status_code_unset", "sucesso", "exito", "correcto", "exitoso"),
}
_BAD = {
    *("failed", "failure", "fail", "error", "err", "errored", "exception", "timeout", "timed out", "timed_out", "ko"),
    *("nok", "bad", "down", "fault", "status_code_error", "falha", "falhou", "erro", "fallo", "fallido", "fallida"),
}
_YES = {"true", "t", "yes", "y", "1", "verdadeiro", "verdadero", "sim", "si"}
_NO = {"false", "f", "no", "n", "0", "falso", "nao"}
_NOT_KNOWN = {"", "-", "unknown", "null", "none", "nan", "n/a", "\\n", "(empty)"}
_OUTCOME = {"outcome", "result", "status", "state", "code", "resultado", "estado", "situacao", "response"}
_HTTP_STATUS = re.compile(r"(?:http[ /]?)?[1-5](?:[0-9]{2}|xx)(?: [a-z ]+)?")
_NO_ANSWER = {"0", "000", "-1"}  # among HTTP statuses
_SHOWN_VALUES = 4
_MOST_VALUES = 1000  # distinct values that are examined; a column of outcomes has far fewer

Meanings = dict[str | None, bool | None]  # whether each value means failure; None if the value does not say


def words_of(heading: str) -> list[str]:
    """Return the words of a column heading, in lower case and without accents."""
    return re.findall("[a-z]+", normalize_text(heading).replace("statuscode", "status code"))


def _normalised(value: str | None) -> str:
    return re.sub(r"[.,]0*$", "", normalize_text(value or ""))


def _yes_means_failure(heading: str, is_named: bool) -> bool | None:
    """Return whether a true value in this column means failure, or None if the heading does not say.

    `is_named` means that the user gave the column with --failed-column.
    """
    words = set(words_of(heading))
    says_good, says_bad = bool(words & _GOOD), bool(words & _BAD)
    if says_good != says_bad:
        return says_bad
    return True if is_named else None


def _status_in(text: str) -> int:
    return int(re.findall("[0-9]{3}", text.replace("xx", "00"))[0])


def _meaning(text: str, yes_means_failure: bool | None) -> bool | None:
    if text in _GOOD | _BAD:
        return text in _BAD
    if _HTTP_STATUS.fullmatch(text):
        return bool(pl.select(answer_of(pl.lit(_status_in(text)))).item() == Answer.FAILED)
    if text in _YES | _NO and yes_means_failure is not None:
        return (text in _YES) == yes_means_failure
    return None


def _interpret(column: pl.Series, is_named: bool) -> tuple[Meanings, list[str]]:
    """Return what each value of the column means, and the values that are not understood."""
    yes_means_failure = _yes_means_failure(column.name, is_named)
    values = column.unique(maintain_order=True).head(_MOST_VALUES)
    meanings = {value: _meaning(_normalised(value), yes_means_failure) for value in values}
    is_http = any(_HTTP_STATUS.fullmatch(_normalised(value)) for value in values)
    if is_http:
        meanings |= {value: False for value in values if _normalised(value) in _NO_ANSWER}
    unclear = [
        str(value) for value, meaning in meanings.items() if meaning is None and _normalised(value) not in _NOT_KNOWN
    ]
    return meanings, unclear


def _as_flags(column: pl.Series, meanings: Meanings) -> pl.Series:
    known = {value: meaning for value, meaning in meanings.items() if meaning is not None}
    flags = column.replace_strict(known, default=None, return_dtype=pl.Boolean)
    # If a column only ever marks failures, an empty cell means success.
    marks_only_failures = all(known.values()) and "unknown" not in map(_normalised, meanings)
    return flags.fill_null(False) if marks_only_failures else flags


def _has_error_text(column: pl.Series) -> pl.Series:
    """Return whether each row failed, given a column that holds an error text only for failures."""
    return ~column.str.strip_chars().str.to_lowercase().fill_null("").is_in(_NOT_KNOWN - {"unknown"})


def _not_understood(table: Table, name: str, values: list[str]) -> IdlegapError:
    shown = ", ".join(f"'{value[:30]}'" for value in values[:_SHOWN_VALUES])
    return IdlegapError(
        f"{table.name}: in the column '{name}', it is not clear whether {shown} is a failure. Write ok or failed, "
        "or an HTTP status; or, if true means a failure, name the column with --failed-column."
    )


def outcomes_of(table: Table, named: str | None, error_columns: Sequence[str]) -> tuple[pl.Series, str]:
    """Return whether each row failed, or null if it does not say, and the name of the column that was used.

    Raise an error if no column gives outcomes, if a value is not understood, or if two columns disagree.
    """
    frame = table.frame
    if named:
        candidates = [table.column(named, "--failed-column")]
    else:
        candidates = [name for name in table.types if set(words_of(name)) & (_OUTCOME | _GOOD | _BAD)]
    interpreted = {name: _interpret(frame[name], bool(named)) for name in candidates}
    understood = {
        name: _as_flags(frame[name], meanings)
        for name, (meanings, unclear) in interpreted.items()
        if not unclear and any(meaning is not None for meaning in meanings.values())
    }
    if understood:
        name, flags = next(iter(understood.items()))
        if other := next((other for other in understood if (understood[other] != flags).any()), None):
            raise IdlegapError(
                f"{table.name}: the columns '{name}' and '{other}' differ on which attempts failed. "
                "Name the one to use with --failed-column."
            )
        return pl.DataFrame(understood).select(pl.coalesce(pl.all())).to_series(), name
    for name, (meanings, unclear) in interpreted.items():
        is_partly_understood = any(meaning is not None for meaning in meanings.values())
        if unclear and (is_partly_understood or name not in error_columns):
            raise _not_understood(table, name, unclear)
    if name_of_errors := next((name for name in candidates if name in error_columns), None):
        return _has_error_text(frame[name_of_errors]), name_of_errors
    raise IdlegapError(
        f"{table.name}: no column says which attempts failed (found: {', '.join(table.types)[:200]}). "
        "Call it 'outcome', or name it with --failed-column."
    )


def _statuses_in(column: pl.Series) -> pl.Series:
    """Return the HTTP status in each row of a column. All are null if its values are no such statuses."""
    by_value: dict[str, int] = {}
    values = column.drop_nulls().unique().head(_MOST_VALUES)
    for value in values:
        if _HTTP_STATUS.fullmatch(text := _normalised(value)):
            by_value[value] = _status_in(text)
    if by_value:
        by_value |= {value: NO_STATUS for value in values if _normalised(value) in _NO_ANSWER}
    return column.replace_strict(by_value, default=None, return_dtype=pl.Int16)


def http_statuses(table: Table, outcome_column: str) -> pl.Series:
    """Return each row's HTTP status, from the column of outcomes or from another that is named like one."""
    others = (name for name in table.types if {"status", "code"} & set(words_of(name)))
    found = (_statuses_in(table.frame[name]) for name in (outcome_column, *others))
    return next(
        (statuses for statuses in found if statuses.count()), pl.Series([None] * len(table.frame), dtype=pl.Int16)
    )
