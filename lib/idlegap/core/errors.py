"""The exception for expected failures, and helpers for reporting them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from idlegap.core.control_codes import without_control_codes
from idlegap.core.notebook_terms import error_for_a_notebook
from idlegap.core.secrets import redact


class IdlegapError(Exception):
    """An expected failure. Its message names the source, the cause and the next step, with secrets masked."""

    def __init__(self, message: str) -> None:
        super().__init__(without_control_codes(redact(message)))

    def _render_traceback_(self) -> list[str]:
        # IPython shows this instead of a traceback, whose causes could quote a secret.
        return [f"IdlegapError: {error_for_a_notebook(str(self))}"]


class FaultyTableError(IdlegapError):
    """A file is certainly a table, and has a fault. It must not be tried as a log instead."""


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice closest to `wrong`, or lists the choices if none is close."""
    names = list(choices)
    nearest = get_close_matches(wrong, names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names[:40])}."


@contextmanager
def collect_errors(problems: list[str] | None) -> Iterator[None]:
    """Catch an IdlegapError and append its message to `problems`. If `problems` is None, let the error through."""
    try:
        yield
    except IdlegapError as error:
        if problems is None:
            raise
        problems.append(str(error))
