"""Decides how each request was answered. The readers only pass on what was logged."""

from enum import IntEnum

import polars as pl

NO_STATUS = 0  # stands for any way of logging that no answer was sent
TO_BE_RETRIED = 1  # stands for a task that gave up for now, and will run again
CALLER_GAVE_UP = (499, 460)  # nginx's code, and that of AWS's load balancer
FIRST_REFUSAL, FIRST_SERVER_ERROR = 400, 500
GATEWAY_TIMEOUT = 504
# The application usually looks something up before it gives these, as for a saved form or an unknown order.
AFTER_A_LOOKUP = (302, 303, 304, 404, 409, 410, 412, 422)


class Answer(IntEnum):
    """How a request was answered."""

    SERVED = 0
    MAYBE_SERVED = 1  # a redirect or a refusal that may have needed the connection
    TURNED_AWAY = 2  # a redirect or a refusal that seldom gets as far as the connection
    UNANSWERED = 3
    FAILED = 4
    NOT_KNOWN = 5  # a task that will be retried, or a row of a table that gives no outcome


def answer_of(status: pl.Expr, says_failed: pl.Expr | None = None) -> pl.Expr:
    """Return the `Answer` for an HTTP status.

    `says_failed` is an outcome that the source states in so many words, or null. It outweighs the status.
    """
    stated = pl.lit(None, pl.Boolean) if says_failed is None else says_failed
    return (
        pl.when(stated)
        .then(Answer.FAILED.value)
        .when(status.is_in([NO_STATUS, *CALLER_GAVE_UP]))
        .then(Answer.UNANSWERED.value)
        .when(~stated)
        .then(Answer.SERVED.value)
        .when(status.is_null() | (status == TO_BE_RETRIED))
        .then(Answer.NOT_KNOWN.value)
        .when(status >= FIRST_SERVER_ERROR)
        .then(Answer.FAILED.value)
        .when(status.is_in(AFTER_A_LOOKUP))
        .then(Answer.MAYBE_SERVED.value)
        .when(status >= 300)
        .then(Answer.TURNED_AWAY.value)
        .otherwise(Answer.SERVED.value)
        .cast(pl.Int8)
    )


ANSWER = answer_of(pl.col("status"), pl.col("says_failed"))  # of each row in a table of requests
HAS_FAILED = ANSWER.eq(Answer.FAILED.value)
