"""Removes what Docker, Kubernetes, journald, syslog and CloudWatch put around a program's log lines."""

import re
from dataclasses import dataclass

import polars as pl

_STRING = r'"(?:[^"\\]|\\.)*"'
_ISO = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:?\d\d)"
_PROGRAM = r"(?P<source>[0-9A-Za-z_.-]+ [A-Za-z][0-9A-Za-z_./@()-]*?)"
SPLIT_LINE_BYTES = 16000  # Docker cuts a line into pieces of 16 KiB
_NOT_A_LEVEL = r"(?!\S+ (?i:info|warn|warning|error|debug|fatal|trace) )"


@dataclass(frozen=True)
class Prefix:
    """A wrapper that puts text before each line.

    Its pattern may capture `time`, `source`, and `partial`, which marks a piece of a line that continues.
    """

    pattern: str
    guard: str = ""  # a look-ahead that is checked only when the wrapper is detected
    is_csv: bool = False
    time_at_end: str = ""  # the pattern of a time after the line, which is preferred to the prefix's

    @property
    def marker(self) -> str:
        return self.guard + self.pattern

    def remove(self, lines: pl.DataFrame) -> pl.DataFrame:
        pattern = self.pattern.replace(r"\d", "[0-9]")  # Unicode's digits make a pattern several times slower
        prefix, *groups = lines["text"].str.extract_groups(f"^({pattern})").struct.unnest()
        inner = pl.col("text").str.strip_prefix(prefix.fill_null(""))
        parts = {group.name: group for group in groups}
        if self.time_at_end:
            inner = inner.str.replace(self.time_at_end, "")
            parts["time"] = lines["text"].str.extract(self.time_at_end).fill_null(parts["time"])
        if self.is_csv:
            inner = inner.str.strip_suffix('"').str.replace_all('""', '"', literal=True)
            parts["time"] = parts["time"].str.replace(r"\.\d+$", "${0}Z")
        return _with_unwrapped(lines, inner, {name: pl.lit(part) for name, part in parts.items()})


@dataclass(frozen=True)
class Envelope:
    """A wrapper that puts each line in a JSON object.

    `marker` recognises the format. `text`, `time` and `source` are patterns for the names of those fields. The object
    may be spread over several lines, if its time comes before its text.
    """

    marker: str
    text: str
    time: str
    source: str
    splits_long_lines: bool = False

    def remove(self, lines: pl.DataFrame) -> pl.DataFrame:
        # Finding a whole field and cutting its name off is several times faster than capturing its value.
        def value(names: str) -> pl.Expr:
            field = pl.col("text").str.extract(rf'"(?:{names})" ?: ?"?[^",}}]*', 0)
            return field.str.splitn(":", 2).struct[1].str.strip_prefix(" ").str.strip_prefix('"')

        field = lines["text"].str.extract_all(rf'"(?:{self.text})" ?: ?{_STRING}').list.first()
        quoted = field.str.splitn(":", 2).struct[1]
        message = quoted.str.json_path_match("$")
        if message.has_nulls():  # journald writes a message with colour codes as a list of bytes
            listed = (
                lines["text"].str.extract(rf'"(?:{self.text})" ?: ?(\[[0-9, ]*\])').str.json_decode(pl.List(pl.UInt8))
            )
            decoded = listed.map_elements(lambda codes: bytes(codes).decode(errors="replace"), pl.String)
            message = message.fill_null(decoded.str.replace_all(r"\x1b\[[0-9;]*m", ""))
        inner = pl.lit(message)
        columns = {
            "time": value(self.time).str.replace(r" .*\d$", "${0}Z").forward_fill(),
            "source": value(self.source),
        }
        if self.splits_long_lines:
            is_cut = ~inner.str.ends_with("\n") & (inner.str.len_bytes() >= SPLIT_LINE_BYTES)
            columns["partial"] = pl.when(is_cut).then(pl.lit("P"))
        # The envelope's other lines are dropped. A line that is not JSON is kept unchanged.
        plain = pl.when(~pl.col("text").str.contains(r'^\s*(?:[{}\]"]|\[$)')).then("text")
        return _with_unwrapped(lines, inner.str.strip_chars_end("\r\n").fill_null(plain), columns).drop_nulls("text")


# Outermost first: one file may have several.
WRAPPERS = (
    Envelope(r'\s*\{? ?"(?:__CURSOR|__REALTIME_TIMESTAMP|_HOSTNAME|SYSLOG_IDENTIFIER|MESSAGE)" ?:', "MESSAGE",
             "__REALTIME_TIMESTAMP", "CONTAINER_NAME|SYSLOG_IDENTIFIER"),
    Envelope(r'(?:\{.*| +)"(?:logStreamName|ingestionTime|@logStream|@message|@ptr)" ?:|'
             rf'\{{"timestamp": ?\d{{13}}, ?"message": ?{_STRING}\}}',
             "@?message", "@?timestamp", "logStreamName|@logStream"),
    Envelope(r'\{(?:"[^"]*" ?: ?"[^"]*", ?)*"log" ?: ?"', "log", "time", "container_name", splits_long_lines=True),
    Prefix(r'"?(?P<time>1\d{12}|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3})"?,"?', is_csv=True),
    Prefix(r"\[(?P<source>pod/[^\] ]+)\] "),
    Prefix(r"(?P<source>[A-Za-z][\w.-]{0,99}) +\|(?: |$)", guard=r"(?![A-Z]+ )"),
    Prefix(r"(?P<source>\d+\|[\w.-]{1,99}) *\| ?"),  # pm2, and then its time
    Prefix(r"(?P<time>\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?: ?(?:Z|[+-]\d\d:\d\d))?): "),
    Prefix(r"(?P<time>[A-Z][a-z]{2,8} \d\d?(?:(?:st|nd|rd|th) \d{4},|, \d{4} @) \d\d:\d\d:\d\d\.\d{3})\s"),  # Kibana
    Prefix(rf"(?P<time>{_ISO}) (?P<source>(?:app|heroku)\[[\w.-]+\]): ?"),
    Prefix(r"EVENTS\t(?P<time>1\d{12})\t", time_at_end=r"\t(1\d{12})$"),
    Prefix(rf"(?P<time>{_ISO}) std(?:out|err) (?:(?P<partial>P)|F) ?"),
    Prefix(rf"(?:<\d+>)?1 (?P<time>{_ISO}) (?P<source>\S+ \S+) \S+ \S+ (?:-|\[[^\]]*\]) ?"),
    Prefix(rf"(?:<\d+>)?(?:[A-Z][a-z]{{2}} )?(?P<time>[A-Z][a-z]{{2}} [ \d]\d \d\d:\d\d:\d\d(?:\.\d+)?|{_ISO}) "
           rf"{_PROGRAM}(?:\[\d+\])?:(?: |$)", guard=_NOT_A_LEVEL),
    Prefix(rf"(?P<time>{_ISO})(?:[ \t](?P<source>[\w.-]+/[\w./$\[\]-]+|i-[0-9a-f]{{8,17}}))?(?:[ \t]|$)"),
)  # fmt: skip
_SYSLOG, _BARE_TIME = WRAPPERS[-2:]
_SAMPLE = 32
_FITTING_SHARE = 1 / 16  # a stray match must not make an envelope drop every other line, nor a prefix invent sources


def unwrap(lines: pl.DataFrame) -> pl.DataFrame:
    """Remove every wrapper that a sample of the lines shows, leaving the program's own `text`.

    If a wrapper gives a `time` or a `source`, it is added as a column.
    """
    sample = _sample(lines)
    for wrapper in WRAPPERS:
        fitting = _count_fitting(wrapper, sample)
        if wrapper is _BARE_TIME and "time" in lines.columns:
            continue  # inside a wrapper that gave the time, another time is the program's own
        if wrapper is _SYSLOG and fitting * 2 < _count_fitting(_BARE_TIME, sample):
            continue  # after a bare time, a few lines such as "Caused by: " look like a host and a program
        if fitting and fitting >= _FITTING_SHARE * len(sample):
            lines = wrapper.remove(lines)
            if "partial" in lines.columns:
                lines = _rejoin(lines)
            sample = _sample(lines)
    return lines


def _count_fitting(wrapper: Prefix | Envelope, sample: list[str]) -> int:
    return len(list(filter(re.compile(wrapper.marker).match, sample)))


def _sample(lines: pl.DataFrame) -> list[str]:
    step = (len(lines) // _SAMPLE) | 1  # odd, so never 0, and lines that alternate are both seen
    spread = pl.concat([lines["text"].head(_SAMPLE // 2), lines["text"].gather_every(step)])
    return [line for line in spread.str.head(2000) if line and not line.startswith(("\t", "  File", "    at "))]


def _with_unwrapped(lines: pl.DataFrame, text: pl.Expr, columns: dict[str, pl.Expr]) -> pl.DataFrame:
    """Set the text and the wrapper's columns. Where this wrapper gives no value, an outer wrapper's is kept."""
    kept = {name: columns[name].fill_null(pl.col(name).cast(pl.String)) for name in columns if name in lines.columns}
    return lines.with_columns(text=text, **(columns | kept))


def _rejoin(lines: pl.DataFrame) -> pl.DataFrame:
    """Join the pieces into which a container runtime split a long line."""
    if lines["partial"].null_count() == len(lines):
        return lines.drop("partial")
    whole = pl.col("partial").is_null().shift(fill_value=True).cum_sum().alias("whole")
    joined = lines.group_by(whole, maintain_order=True).agg(pl.exclude("text").first(), pl.col("text").str.join(""))
    return joined.drop("whole", "partial")
