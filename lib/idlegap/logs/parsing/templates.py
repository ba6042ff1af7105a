"""Learns one pattern for the lines of a log that share a layout, so that all their fields are found in one pass.

Searching each line for each field of each format is slow. So the formats' patterns read only a sample of the lines.
Those with the same fields in the same places give a template. For example, the line `GET /a status=200` gives one
that takes any method, path and status, and needs the word `status` as it is.

A template must not hide what the sample lacked. So it does not read a line that matches a pattern which none of its
examples matched, such as the one line of a log that gives a duration. Other digits or another path make no new
field. So of the lines that differ only in those, only the first is searched, unless it matches.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import polars as pl

from idlegap.core.patterns import with_ascii_boundaries, without_groups
from idlegap.logs.parsing.fields import field_of, fields_of
from idlegap.logs.parsing.request_formats import FORMATS, METHOD, OUTGOING, RequestFormat

FEWEST_EXAMPLES = 3  # of one layout; with fewer, a template would fit too few lines to pay for its pass
MOST_GROUPS = 16  # in a pattern; with more, Polars takes a far slower way to match it

_BEYOND_ASCII = "\u00a1-\U0010ffff"
_WORD, _IN_QUOTES = f"[0-9A-Za-z_.+{_BEYOND_ASCII}-]+", f"[ !#-~{_BEYOND_ASCII}]*"
_HEX_ID = "[0-9a-f-]{8,}"
_IPV4 = r"[0-9]+\.[0-9.]+"
_ANY_IP = r"[0-9]*(?:\.[0-9.]+|(?:[a-f][0-9a-f]*)?:[0-9a-f:]+)"  # its branches start differently, which is quicker
_VALUES = {
    "method": METHOD,
    "path": rf"/[!#-&(-\[\]-~{_BEYOND_ASCII}]*",
    "status": "[1-5][0-9]{2}",
    "agent": _IN_QUOTES,
    "start": "[0-9T:.Z-]+",
    "duration": "[0-9.]+ ?(?:ns|[µu]s|ms|s)",
    "id": "[0-9A-Za-z_.+-]+",
    "task": "[0-9A-Za-z_.+-]+",
}
_NAMES_A_STATUS = "(?i:status|code)"
_FREE_TEXT = "free_text_"  # and a number, as the name of a group that is no field
_PIECE = re.compile(f"(?P<word>{_WORD})|(?P<spaces> +)|(?P<mark>.)")
_MAY_BECOME = {"word": _WORD, "spaces": " +", "mark": ""}


@dataclass(frozen=True)
class Template:
    """A pattern that matches whole lines of one format, with a named group for each of their fields."""

    form: RequestFormat
    pattern: str
    constant: str  # a text that all its lines have
    unless: str  # matches a line that is of an earlier format, or has a field that `pattern` lacks
    free_texts: tuple[str, ...]  # the groups whose values can decide that, or `text` for the whole line

    def read(self, text: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
        """Return a column for each group of the pattern, and whether each line fits the template."""
        may_fit = text.str.contains(self.constant, literal=True)  # several times quicker than the pattern
        groups = text.set(~may_fit, None).str.extract_groups(self.pattern).struct.unnest()
        matches = groups.to_series().is_not_null()
        free_text = groups.with_columns(text=text).select(self.free_texts).hash_rows()
        unfit = self._hiding_a_field(text, free_text.set(~matches, None))
        return groups.select(pl.exclude(f"^{_FREE_TEXT}.*$")), matches.scatter(unfit, False)

    def _hiding_a_field(self, text: pl.Series, free_text: pl.Series) -> pl.Series:
        """Return the indexes of the lines that match `unless`. `free_text` has a hash for each line to consider."""
        firsts = (free_text.is_first_distinct() & free_text.is_not_null()).arg_true()
        doubtful = free_text.gather(firsts).filter(text.gather(firsts).str.contains(self.unless))
        rows = free_text.is_in(doubtful.implode()).arg_true()
        return rows.filter(text.gather(rows).str.contains(self.unless))


class _Piece(NamedTuple):
    """A part of one line. `pattern` matches whatever may stand in its place, and is empty if nothing else may."""

    text: str
    pattern: str = ""


def _unmatched(line: str, form: RequestFormat) -> tuple[str, ...]:
    """Return the patterns that are tried on a line of this format, and that this line does not match."""
    earlier = [other.pattern for other in FORMATS[: FORMATS.index(form)]]
    absent = [pattern for pattern in form.parts if not re.search(pattern, line)]
    elsewhere = (pattern for pattern in form.patterns(lambda one: one not in absent) if not re.search(pattern, line))
    return (OUTGOING, *earlier, *absent, *elsewhere)


@lru_cache(maxsize=256)  # each sampled line is asked for twice
def _fields_in(line: str, form: RequestFormat) -> dict[str, tuple[int, int]]:
    """Return where each field starts and ends. The first pattern that finds a field decides."""
    fields: dict[str, tuple[int, int]] = {}
    known: set[str] = set()
    for pattern in form.patterns(lambda pattern: re.search(pattern, line)):
        if not fields_of(pattern) <= known and (found := re.search(pattern, line)):
            new = [name for name, text in found.groupdict().items() if text is not None and field_of(name) not in known]
            fields |= {name: found.span(name) for name in new}
            known.update(map(field_of, new))
    return fields


def _values_like(name: str, value: str, after: str) -> str:
    """Return the pattern for the other values that this field may have."""
    if name == "worker":  # only its number may vary, since a format may take `Worker-1` and not `Main`
        return _with_any_digits(value)
    if name == "address":
        kinds = (_IPV4 if after.startswith(":") else _ANY_IP, _ANY_IP, _WORD, "[^ ]+")  # a port must end it
        return next(kind for kind in kinds if re.fullmatch(kind, value))
    # A whole number may be in another unit than one with decimals, so neither stands for the other.
    return _VALUES.get(name, r"[0-9]+\.[0-9]+" if "." in value else "[0-9]+")


def _between_fields(line: str, start: int, end: int) -> Iterator[_Piece]:
    """Cut a part of a line into quoted texts, words and marks. The name of a field, as in `status=`, may not vary."""
    first = start
    while start < end:
        closing = line.find('"', start, end)
        is_quoted = closing > start and line.count('"', 0, start) % 2 == 1 and line[start - 1] in '" '
        piece = _PIECE.match(line, start, end)
        assert piece, "a line holds no line break"
        stop, pattern = (closing, _IN_QUOTES) if is_quoted else (piece.end(), _MAY_BECOME[str(piece.lastgroup)])
        is_a_name = line.startswith(("=", '":'), stop)
        # A word that touches a field could take some of its digits, as ".5" after the 12 of 12.5 would from 300.
        if piece["word"] and not is_quoted and start == first > 0:
            stop, pattern = start + 1, ""
        is_before_a_field = piece["word"] and not is_quoted and stop == end < len(line)
        yield _Piece(line[start:stop], "" if is_a_name or is_before_a_field else pattern)
        start = stop


def _pieces(line: str, fields: dict[str, tuple[int, int]]) -> list[_Piece]:
    """Cut a line into its fields and what lies between them. There are no pieces if two fields overlap."""
    pieces, done = list[_Piece](), 0
    for name, (start, end) in sorted(fields.items(), key=lambda field: field[1]):
        if start < done:
            return []
        value = line[start:end]
        pieces += _between_fields(line, done, start)
        pieces.append(_Piece(value, f"(?P<{name}>{_values_like(name, value, after=line[end:])})"))
        done = end
    return [*pieces, *_between_fields(line, done, len(line))]


def _escaped(text: str) -> str:
    """Escape a text in a way that Polars reads too."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def _with_any_digits(text: str) -> str:
    return re.sub("[0-9]+", "[0-9]+", _escaped(text))


def _with_any_ids(text: str) -> str:
    return _HEX_ID.join(map(_with_any_digits, re.split(_HEX_ID, text)))


def _with_as_many_decimals(text: str) -> str:
    number = re.fullmatch(r"[0-9]+\.([0-9]+)", text)
    return rf"[0-9]+\.[0-9]{{{len(number[1])}}}" if number else _with_any_digits(text)


def _narrow_pattern(texts: set[str], before: str) -> str | None:
    """Return the pattern for a piece that is a constant, a number, an id or a path in these examples, or else None."""
    if len(texts) == 1 and not re.search("[0-9]", min(texts)):
        return ""
    if re.search(f"{_NAMES_A_STATUS}\\W*$", before) or re.search(_NAMES_A_STATUS, min(texts)):
        return None  # a second status decides if it is a 5xx
    has_a_name = re.search("[:=] ?$", before)  # without one, 0.029 may be a duration where 0.1 is none
    for generalised in (_with_any_digits, _with_any_ids) if has_a_name else (_with_as_many_decimals, _with_any_ids):
        pattern, *others = set(map(generalised, texts))
        if not others:
            return pattern
    return _VALUES["path"] if all(re.fullmatch(_VALUES["path"], text) for text in texts) else None


def _merged(examples: Sequence[list[_Piece]]) -> Iterator[_Piece]:
    """Yield the pieces of lines like these. A piece may vary if it does among them, is a field, or has a digit."""
    before = ""
    for number, alike in enumerate(zip(*examples, strict=True)):
        text, pattern = alike[0]
        if pattern and "(?P<" not in pattern:
            narrow = _narrow_pattern({piece.text for piece in alike}, before)
            pattern = f"(?P<{_FREE_TEXT}{number}>{pattern})" if narrow is None else narrow
        yield _Piece(text, pattern)
        before += text


def _rarest_constant(pieces: Sequence[_Piece], sample: Sequence[str]) -> str:
    """Return the constant text that the fewest of the sampled lines have, or the longest of those."""
    runs = groupby(pieces, key=lambda piece: not piece.pattern)
    constants = ("".join(piece.text for piece in run) for is_constant, run in runs if is_constant)
    return min(constants, key=lambda text: (sum(text in line for line in sample), -len(text)), default="")


def _reads_as_the_format_does(pattern: str, form: RequestFormat, line: str) -> bool:
    found = re.match(pattern, line)
    if found is None:
        return True
    fields = (name for name in found.groupdict() if not name.startswith(_FREE_TEXT))
    return {name: found.span(name) for name in fields} == _fields_in(line, form)


@lru_cache(maxsize=256)
def _any_of(patterns: tuple[str, ...]) -> str:
    return with_ascii_boundaries(without_groups("|".join(f"(?:{pattern})" for pattern in patterns)))


def _template(form: RequestFormat, pieces: Sequence[_Piece], unless: str, sample: Sequence[str]) -> Template:
    pattern = f"^{''.join(piece.pattern or _escaped(piece.text) for piece in pieces)}$"
    groups = re.compile(pattern).groupindex
    free_texts = tuple(name for name in groups if name.startswith(_FREE_TEXT) or name in ("agent", "status", "method"))
    if len(groups) > MOST_GROUPS or not free_texts:
        pattern, free_texts = re.sub(rf"\(\?P<{_FREE_TEXT}\w+>", "(?:", pattern), ("text",)
    return Template(form, pattern, _rarest_constant(pieces, sample), unless, free_texts)


def templates_for(sample: Sequence[str]) -> list[Template]:
    """Return a template for each common layout of the requests among these lines, the commonest first."""
    layouts: dict[tuple[RequestFormat, str, tuple[str, ...]], list[list[_Piece]]] = defaultdict(list)
    for line in sample:
        form = next((form for form in FORMATS if re.search(form.pattern, line)), None)
        if form and not re.search(OUTGOING, line) and (pieces := _pieces(line, _fields_in(line, form))):
            unless = _any_of(_unmatched(line, form))
            layouts[form, unless, tuple(piece.pattern or piece.text for piece in pieces)].append(pieces)
    templates = []
    for (form, unless, _), examples in sorted(layouts.items(), key=lambda layout: -len(layout[1])):
        if len(examples) >= FEWEST_EXAMPLES and any("(?P<" in piece.pattern for piece in examples[0]):
            template = _template(form, list(_merged(examples)), unless, sample)
            lines = ("".join(piece.text for piece in one) for one in examples)
            if all(_reads_as_the_format_does(template.pattern, form, line) for line in lines):
                templates.append(template)
    return templates
