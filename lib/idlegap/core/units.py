"""Parses durations in settings, in SQL and in our own options."""

import re
from collections.abc import Mapping

from idlegap.core.times import DAY, HOUR, MINUTE, WEEK

Units = Mapping[str, float]  # seconds per unit; the key "" is for a number without a unit
SECONDS: Units = {"": 1}
SWITCH: Units = {}  # marks an on/off setting; when on, it acts at every use
TYPED_UNITS: Units = {"s": 1, "m": MINUTE, "min": MINUTE, "h": HOUR, "d": DAY, "w": WEEK}  # in our own options
RUFUS_UNITS: Units = {"": 1, "ms": 1e-3, "s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": WEEK}  # Logstash's scheduler
GO_UNITS: Units = {"": 1e-9, "ms": 1e-3, "s": 1, "m": MINUTE, "h": HOUR}
MILLISECONDS: Units = {"": 1e-3}
POSTGRES_UNITS: Units = {"": 1e-3, "us": 1e-6, "ms": 1e-3, "s": 1, "min": MINUTE, "h": HOUR, "d": DAY}
POSTGRES_SECONDS: Units = {**POSTGRES_UNITS, "": 1}
HAPROXY_UNITS: Units = {"": 1e-3, "us": 1e-6, "ms": 1e-3, "s": 1, "m": MINUTE, "h": HOUR, "d": DAY}
NGINX_UNITS: Units = {**RUFUS_UNITS, "M": 30 * DAY, "y": 365 * DAY}
MYSQL_UNITS: Units = {"": 1, "k": 1024, "K": 1024, "m": 1024**2, "M": 1024**2}  # any number may have a size's suffix
_AMOUNT = r"([-+]?\d+(?:\.\d+)?) *([A-Za-z]*) *"


def seconds_in(text: str, units: Units) -> float | None:
    """Parse a duration such as `90`, `5min` or `1h 30m` into seconds. Return None if it is invalid in these units."""
    amounts = re.findall(_AMOUNT, text)
    if not amounts or re.sub(_AMOUNT, "", text.strip()) or any(unit not in units for _, unit in amounts):
        return None
    return round(sum(float(amount) * units[unit] for amount, unit in amounts), 6)
