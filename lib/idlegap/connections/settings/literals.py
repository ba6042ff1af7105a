"""Finds a setting's value by the setting's name, in a file of any language."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress

import polars as pl

from idlegap.logstash.pipeline import Setting

_COMMENT = re.compile(
    r"""(?m)^[ \t]*(?:#|;|--[ \t]|\*).*|/(?<!\S/)(?:/.*|\*(?s:.*?)\*/)|#(?<!\S#)[ \t].*|<!--(?s:.*?)-->"""
)
_QUOTE = r"""\\?["']?"""
# What may stand between a name and its value.
_BEFORE_A_VALUE = "|".join(
    (
        rf"{_QUOTE}\s*,?\s*value\s*[=:]\s*",  # name = "wait_timeout", value = "60"
        r'"(?:\s*\w+ *= *[^\n{}]*\n){1,8}?\s*value *= *',  # the same in Terraform, with other lines between
        rf"{_QUOTE}[ \t]*(?:=>|=(?!=)|:|\()[ \t]*",  # idleTimeoutMillis: 60, or SetConnMaxIdleTime(60)
    )
)
_BEFORE_A_FLAGS_VALUE = r"""(?:=|["'],[ \t]*|["']?,?[ \t]+)"""  # --keep-alive 60, or "--keep-alive", "60"
_VALUE = r"""(?P<value>"[^"\n]*"|'[^'\n]*'|[^\n,;)}\]"']*)"""
_NUMBER = r"\d[\d_]*(?:\.\d+)?"
_GO_UNITS = {"time.Millisecond": "ms", "time.Second": "s", "time.Minute": "m", "time.Hour": "h"}
MOST_VALUE_CHARACTERS = 100
MOST_BEFORE_A_NAME = 300  # characters; enough for the options that come earlier in the same call


@dataclass(frozen=True)
class SourceFile:
    """A file, or a part of one, with its comments blanked out. Its line numbers are those of the file `label`."""

    label: str
    name: str  # the file's name, which says what language it is in
    text: str
    first_line: int = 1

    @classmethod
    def of(cls, label: str, name: str, text: str) -> "SourceFile":
        body = text.lstrip("\n")
        without_comments = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), body)
        return cls(label, name, without_comments, first_line=len(text) - len(body) + 1)

    def line_at(self, position: int) -> int:
        return self.text.count("\n", 0, position) + self.first_line


def worth_searching(sources: Sequence[SourceFile], pattern: str) -> list[SourceFile]:
    """Return the files that may match a pattern. Polars rules out the others many times faster than `re`.

    Polars knows no look-ahead, so one at the pattern's end is left out.
    """
    without_look_ahead = re.split(r"\(\?[=!]", pattern)[0]
    texts = pl.Series([source.text for source in sources], dtype=pl.String)
    return list(compress(sources, texts.str.contains(without_look_ahead)))


def plain_name(name: str) -> str:
    """Return a name without its case, dashes and underscores: `max-lifetime` and `maxLifetime` are one setting."""
    return re.sub(r"[-_]", "", name.lower())


def _any_spelling(name: str) -> str:
    return "[-_]?".join(map(re.escape, plain_name(name)))


def naming(name: str, sources: Sequence[SourceFile]) -> list[SourceFile]:
    """Return the files in which a setting's name occurs, in any spelling."""
    return worth_searching(sources, f"(?i){_any_spelling(name)}")


@cache
def _pattern(name: str) -> re.Pattern[str]:
    any_spelling = _any_spelling(name)
    prefix = "(?:set|pgbouncer_|uvicorn_)?"  # of a Java setter, or of an environment variable
    flag = rf"--{any_spelling}{_BEFORE_A_FLAGS_VALUE}"
    return re.compile(rf"(?i)(?<![\w-])(?:(?P<flag>{flag})|{prefix}{any_spelling}(?:{_BEFORE_A_VALUE})){_VALUE}")


def _worked_out(value: str) -> str:
    """Return the value of a product such as `5 * 60 * 1000` or `45 * time.Minute`. Return other text unchanged."""
    product, units = 1.0, ""
    for factor in (part.strip() for part in value.split("*")):
        if factor in _GO_UNITS:
            units += _GO_UNITS[factor]
        elif re.fullmatch(_NUMBER + "L?", factor):
            product *= float(factor.replace("_", "").removesuffix("L"))
        else:
            return value
    return f"{product:.15g}{units}"


def values_of(name: str, source: SourceFile, preceded_by: str = "") -> list[Setting]:
    """Return each value that the file gives to this name. A flag's `written` text starts with two dashes.

    A value is unknown unless the text before its name ends with the pattern `preceded_by`.
    """
    settings = []
    for match in _pattern(name).finditer(source.text):
        if not re.search(
            rf"(?:{preceded_by})\Z", source.text[max(match.start() - MOST_BEFORE_A_NAME, 0) : match.start()]
        ):
            settings.append(Setting(None, source.label, source.line_at(match.start())))
            continue
        value = match["value"].strip().strip("\"'")[:MOST_VALUE_CHARACTERS]
        if match["flag"]:
            value = value.partition(" ")[0]
        written = match[0].removesuffix(match["value"])
        settings.append(Setting(_worked_out(value), source.label, source.line_at(match.start("value")), written))
    return settings


def only_value(values: list[Setting], expected_count: int = 1) -> Setting | None:
    """Return the value that all these give, or None if there are none.

    The value is unknown if they differ, or if there are fewer than expected, as when one pool of two sets it.
    """
    if not values:
        return None
    is_clear = len({setting.value for setting in values}) == 1 and len(values) >= expected_count
    return values[0] if is_clear else Setting(None, values[0].file, values[0].line)
