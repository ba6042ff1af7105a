"""Keeps passwords and keys out of everything that is written."""

import os
import re
from urllib.parse import quote, unquote

import polars as pl

MASK = "***"
VARIABLES = ("IDLEGAP_DB_PASSWORD", "IDLEGAP_INDEX_PASSWORD", "IDLEGAP_INDEX_API_KEY")
_NAME = r"(?:password|passwd|pwd|secret|api[_-]?key|token)"
_VALUE = r"""\\"[^"\n]*"|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|\{[^}\n]*\}|[^\s&;"']+"""
# In each, group 1 comes before the secret and group 2 after it.
_PATTERNS = (
    r"(://[^\s/:@]*:)[^\s/]*(@)",
    r"(://[^\s/:@]*:)[^\s@]*[^\s@\d/][^\s@]*(@)",
    r"(\b\w+:)[^\s@]+(@(?:tcp|unix)\()",
    r"(jdbc:oracle:\w+:\w+/)[^\s@]+(@)",
    rf"""(?i)({_NAME}\\?["']?[ \t]*(?:=>|=|:)[ \t]*)(?:{_VALUE})()""",
    r"""(?i)(authorization\\?["']?\s*(?:=>|=|:)\s*\\?["']?(?:basic|bearer|apikey) )[\w+/=.-]+()""",
    r"(?i)(identified by )'[^'\n]*'()",
)
_seen: set[str] = set()


def remember(secret: str | None) -> None:
    """Mask this value from now on, wherever it turns up."""
    if secret:
        _seen.add(secret)


def remember_in(url: str) -> str:
    """Mask the password of a URL from now on, wherever it turns up."""
    for found in re.findall(r"://[^:/]*:([^?]*)@|[?&;]password=([^&;]*)", url):
        remember(unquote("".join(found)))
    return url


def known() -> list[str]:
    values = _seen | {os.environ.get(name, "") for name in VARIABLES}
    # Masking every "a" or "12" would shred the evidence; the patterns still cover such a password.
    spellings = {form for value in values if len(value) >= 4 for form in (value, quote(value, safe=""))}
    return sorted(spellings, key=lambda secret: (-len(secret), secret))


def redacted(text: pl.Expr) -> pl.Expr:
    for pattern in _PATTERNS:
        text = text.str.replace_all(pattern, f"${{1}}{MASK}${{2}}")
    for secret in known():
        text = text.str.replace_all(secret, MASK, literal=True)
    return text


def redact(text: str) -> str:
    printable = text.encode(errors="replace").decode()
    return str(pl.select(redacted(pl.lit(printable))).item())
