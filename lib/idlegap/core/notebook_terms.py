"""Names an option as its reader can type it: on the command line, or in a notebook as Python."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The section of the case, and the key, that each option sets. "" is the section of the check that gives the advice.
_SETTINGS = {
    "--as-of": ("index", "as_of"),
    "--attempts": ("attempts", "source"),
    "--ca-file": ("index", "ca_file"),
    "--cutoff": ("pipeline", "cutoff_seconds"),
    "--dates": ("comparison", "dates"),
    "--db": ("database", "url"),
    "--db-tz": ("database", "timezone"),
    "--document-id": ("catalog", "document_id"),
    "--edits": ("logs", "edits"),
    "--expected": ("catalog", "expected"),
    "--gone-when": ("catalog", "gone_when"),
    "--ignore": ("", "ignore"),
    "--incidents": ("incidents", "path"),
    "--index": ("index", "source"),
    "--key": ("", "key"),
    "--last-value": ("comparison", "last_value"),
    "--null": ("comparison", "null"),
    "--numbers": ("", "numbers"),
    "--only-writer": ("catalog", "only_writer"),
    "--pipeline": ("pipeline", "paths"),
    "--products": ("catalog", "products"),
    "--rename": ("catalog", "rename"),
    "--source-key": ("catalog", "source_key"),
    "--success": ("logs", "success"),
    "--table": ("catalog", "table"),
    "--text": ("comparison", "text"),
    "--updated-at": ("catalog", "updated_at"),
    "--variant-key": ("catalog", "variant_key"),
    "--variants": ("catalog", "variants"),
    "--year": ("logs", "year"),
}
_OWN_SECTION = {"compare": "comparison", "audit": "catalog"}
_OTHER_TERMS = {
    "--accept-losses ": "accept_losses=",
    "--client-column": "client=...",
    "--date-order": "case.changed(date_order=...)",
    "--decimal-mark": "case.changed(decimal_mark=...)",
    "--error-column": "error=...",
    "--failed-column": "failed=...",
    "--json": "to_dict()",
    "--notify": "notify=True",
    "--out": "save(folder)",
    "--quoted-tabs": 'case.changed(comparison={"quoted_tabs": True})',
    "--since": "since",
    "--skip-totals": 'case.changed(comparison={"skip_totals": True})',
    "--time-column": "time=...",
    "--tz": "case.changed(timezone=...)",
    "--until": "until",
    "--verbose": "show()",
    "--wait": "wait=True",
    "--with-triggers": "with_triggers=True",
    "`idlegap audit`": "`02-index-audit.ipynb`",
    "`idlegap compare`": "`06-query-comparison.ipynb`",
    "`idlegap review`": "`03-timers.ipynb`",
}
# An option inside a quoted command is part of that command, which is run in a terminal.
_TERM = re.compile(r"`[^`]*`|--accept-losses |(?<![\w-])--[a-z][a-z-]*")
_check: ContextVar[str] = ContextVar("the check whose advice a notebook shows", default="")


@contextmanager
def using_notebook_terms(check: str) -> Iterator[None]:
    """Name options in Python for the duration of a `with` block. With no check, they stay as they are."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def _in_python(term: str, value: str = "...") -> str:
    section, key = _SETTINGS.get(term, ("", ""))
    section = section or _OWN_SECTION.get(_check.get(), "")
    return f'case.changed({section}={{"{key}": {value}}})' if section and key else _OTHER_TERMS.get(term, term)


def option(name: str, value: str | None = None) -> str:
    """Return an option with its value. In a notebook, `--db x` is `case.changed(database={"url": 'x'})`."""
    if _check.get():
        return _in_python(name, "..." if value is None else repr(value))
    return name if value is None else f"{name} {shlex.quote(value)}"


def with_its_options_named(template: str) -> str:
    """Name the options in one of our sentences. Its values are filled in later, so the user's text stays as it is."""
    if not _check.get():
        return template

    def named(term: re.Match[str]) -> str:
        python = _in_python(term[0])
        return python if python == term[0] else python.replace("{", "{{").replace("}", "}}")

    return _TERM.sub(named, template)


def error_for_a_notebook(message: str) -> str:
    """Name the options in an error's message, which is made before it is known where it will be shown."""
    return _TERM.sub(lambda term: _in_python(term[0]), message)
