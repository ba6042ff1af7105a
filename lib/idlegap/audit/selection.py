"""Which products an audit of only some should check: those that changed lately, and those that are named."""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from idlegap.core.errors import IdlegapError
from idlegap.core.times import DAY
from idlegap.core.units import TYPED_UNITS, seconds_in
from idlegap.io.files import read_text
from idlegap.io.tables.date_parsing import in_zone
from idlegap.io.tables.reader import read_table

LONGEST_SPAN_SECONDS = 3650 * DAY
_KEY_COLUMNS = ("product", "key", "id")


@dataclass(frozen=True)
class Selection:
    """A time, or a span before the index is read; and products' keys. Either part may be absent."""

    since: datetime | timedelta | None = None
    keys: frozenset[str] = frozenset()
    remembered: frozenset[str] = frozenset()  # products that were damaged before, and may since have gone altogether

    def start(self, read_at: datetime) -> datetime | None:
        if isinstance(self.since, datetime) and self.since > read_at:
            raise IdlegapError("--since is later than the time of the index, so it would select nothing. Check --tz.")
        return read_at - self.since if isinstance(self.since, timedelta) else self.since


def parse_since(given: str | datetime | timedelta, zone: ZoneInfo) -> datetime | timedelta:
    """Return a span such as `90m`, or a time such as `2026-11-23 07:00`, which is in `zone` if it has no offset."""
    if not isinstance(given, str):
        return in_zone(given, zone) if isinstance(given, datetime) else given
    if (seconds := seconds_in(given.lower(), TYPED_UNITS)) and 0 < seconds <= LONGEST_SPAN_SECONDS:
        return timedelta(seconds=seconds)
    with suppress(ValueError, OverflowError):
        return in_zone(datetime.fromisoformat(given.strip()), zone)
    raise IdlegapError(
        f"--since takes a span such as 15m, 1h or 2d, or a time such as 2026-11-23T07:00, not '{given}'."
    )


def _unquoted(line: str) -> str:
    with suppress(ValueError):  # reindex.txt quotes a key that has a line break
        return str(json.loads(line)) if line.startswith('"') else line
    return line


def read_keys(path: Path) -> list[str]:
    """Read products' keys: one on each line, or from a table's column `product`, `key` or `id`."""
    if path.suffix.lower() in (".csv", ".xlsx", ".xls", ".ods"):
        table = read_table(path, None, None)
        column = next((name for name in _KEY_COLUMNS if name in table.types), None)
        if column:
            return table.frame[column].drop_nulls().str.strip_chars().to_list()
        if len(table.types) > 1 or path.suffix.lower() != ".csv":
            raise IdlegapError(f"{path}: it has no column called product, key or id.")
    return [_unquoted(line.strip()) for line in read_text(path).splitlines() if line.strip()]
