"""Works out the unit and the time zone of the edit-time column, so that a repair can write the present time into it.

A later time would move the watermark past real edits, and an earlier one would repair nothing.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo

from idlegap.audit.result import NoPlan
from idlegap.core.case import Case
from idlegap.core.times import nearest_zone_shift
from idlegap.io.database.edit_times import EditClock, EditColumn, TextForm

CLOCK_SKEW = timedelta(minutes=2)  # allowed between the machines that edit, copy and audit
SHORTEST_LAG = timedelta(minutes=5)  # a copy within this time counts as prompt, however short the case's lag is
OCCASIONS_TO_CONFIRM = 3  # a single prompt copy may be chance, or come from an earlier repair in the wrong zone
OCCASIONS_TO_WITHHOLD = 2  # withholding a plan needs less evidence than writing one
MOST_DECIMALS_STORED = 6  # databases give the present time to the microsecond
EPOCH_FROM = 1_000_000_000  # 2001; a smaller number is a counter, not a time
ZONE_OFFSETS_MINUTES = range(-12 * 60, 14 * 60 + 1, 15)  # every zone in use, from UTC-12 to UTC+14
SAME_TIME_SECONDS = 0.001  # @timestamp may keep only milliseconds
_TIME = re.compile(
    r"\d{4}-\d\d-\d\d(?P<separator>[ T])\d\d:\d\d:\d\d(?:\.(?P<fraction>\d{1,9}))?(?P<suffix>Z|\+00:00)?"
)
_NUMBER_TYPE = re.compile(r"(?:big)?int|decimal|double")

Copy = tuple[datetime, datetime]  # a row's edit time as written, and the instant at which its document was made


@dataclass(frozen=True)
class _ZoneFit:
    """How well the documents' timestamps fit the edit times, if the column is in this zone."""

    zone: tzinfo
    offset_now: timedelta
    prompt_occasions: int  # documents made within the lag after their edits; a burst counts once
    is_refuted: bool  # some document was made before its edit


def _zone_fit(zone: tzinfo, copies: list[Copy], now: datetime, lag: timedelta) -> _ZoneFit:
    delays = [(written, written - wall.replace(tzinfo=zone)) for wall, written in copies]
    occasions, last = 0, datetime.min.replace(tzinfo=UTC)
    for written in sorted(written for written, delay in delays if -CLOCK_SKEW <= delay <= lag):
        if written - last > lag:
            occasions, last = occasions + 1, written
    is_refuted = any(delay < -CLOCK_SKEW for _, delay in delays)
    return _ZoneFit(zone, now.astimezone(zone).utcoffset() or timedelta(), occasions, is_refuted)


def _lag(case: Case) -> timedelta:
    return max(timedelta(seconds=case.catalog.lag_seconds), SHORTEST_LAG)


def _zone_fits(first: tzinfo, column: EditColumn, copies: list[Copy], case: Case) -> list[_ZoneFit]:
    """Return the fit of the zone `first`, and then of each other zone that the column is likely to be in."""
    zones: list[tzinfo] = [first, case.database_zone, case.zone, ZoneInfo("UTC")]
    if column.server_offset is not None:
        zones.append(timezone(column.server_offset))
    return [_zone_fit(zone, copies, column.now, _lag(case)) for zone in zones]


def _fits_only_another_zone(fits: list[_ZoneFit], copies: list[Copy], now: datetime, lag: timedelta) -> bool:
    """Return whether the documents fit none of the zones in `fits`, but do fit some other offset.

    The program that edits may use a zone that neither the case nor the server knows.
    """
    if any(fit.prompt_occasions and not fit.is_refuted for fit in fits):
        return False
    zones = (timezone(timedelta(minutes=minutes)) for minutes in ZONE_OFFSETS_MINUTES)
    others = (_zone_fit(zone, copies, now, lag) for zone in zones)
    return any(other.prompt_occasions >= OCCASIONS_TO_WITHHOLD and not other.is_refuted for other in others)


def _is_contradicted(declared: tzinfo, column: EditColumn, copies: list[Copy], case: Case) -> bool:
    """Return whether the documents contradict the zone that the column's type or format declares.

    A program may write its own local time into a TIMESTAMP column, or into text that ends in "Z".
    """
    stated, *others = _zone_fits(declared, column, copies, case)
    if _fits_only_another_zone([stated, *others], copies, column.now, _lag(case)):
        return True
    confirmed_offsets = {fit.offset_now for fit in others if fit.prompt_occasions >= OCCASIONS_TO_CONFIRM}
    return stated.prompt_occasions < OCCASIONS_TO_CONFIRM and bool(confirmed_offsets - {stated.offset_now})


def _zone_of(column: EditColumn, copies: list[Copy], case: Case) -> tzinfo | None:
    """Return the zone of a column that declares none, or None if it is not known. docs/method.md lists the rules."""
    fits = _zone_fits(case.database_zone, column, copies, case)
    stated = fits[0]
    rivals = [fit for fit in fits if fit.offset_now != stated.offset_now]
    confirmed = [fit for fit in fits if fit.prompt_occasions >= OCCASIONS_TO_CONFIRM]
    if confirmed:  # the documents settle it, unless the column's writers keep several clocks
        has_one_clock = len({fit.offset_now for fit in confirmed}) == 1 and not confirmed[0].is_refuted
        is_as_stated = case.database.timezone and confirmed[0] is stated and not stated.is_refuted
        return confirmed[0].zone if has_one_clock or is_as_stated else None
    if stated.is_refuted or _fits_only_another_zone(fits, copies, column.now, _lag(case)):
        return None
    if stated.prompt_occasions or not rivals:
        return stated.zone
    if column.is_stamped_by_server:
        return stated.zone if column.server_offset == stated.offset_now else None
    return stated.zone if case.database.timezone else None


def next_offset_change(zone: tzinfo, now: datetime) -> datetime | None:
    """Return when the zone's offset next changes, or None if it does not within a year.

    Clocks change on the hour or the half hour, so only those times are tried.
    """
    offset, step = now.astimezone(zone).utcoffset(), timedelta(minutes=30)
    moment = now.replace(minute=now.minute // 30 * 30, second=0, microsecond=0)
    while moment < now + timedelta(days=366):
        moment += step
        if moment.astimezone(zone).utcoffset() != offset:
            return moment
    return None


def epoch_clock(column: EditColumn) -> EditClock | NoPlan:
    """Return the clock of a column that counts seconds, or fractions of them, since 1970, or why it is unusable."""
    if not all(re.fullmatch(r"\d+(?:\.\d+)?", value) for value in column.newest.values()):
        return "unknown_type"
    newest, now = max(map(Decimal, column.newest.values())), column.now.timestamp()
    # Digits such as 20261231093000 fit no unit, since each would put them centuries away.
    ticks = next((ticks for ticks in (1, 10**3, 10**6, 10**9) if EPOCH_FROM <= newest / ticks < 2 * now), None)
    if ticks is None:
        return "unknown_type"
    if newest / ticks > now + CLOCK_SKEW.total_seconds():
        return "ahead"
    decimals = max(len(value.partition(".")[2]) for value in column.newest.values())
    return EditClock("epoch", decimals=min(decimals, MOST_DECIMALS_STORED), ticks_per_second=ticks)


def _copies(wall_times: Mapping[str, datetime], written: Mapping[str, datetime]) -> list[Copy]:
    """Pair each row's edit time with its document's @timestamp.

    A pair is left out if the @timestamp is the edit time itself, in any zone. A `date` filter does that, and such a
    @timestamp does not show when the document was made.
    """
    copies = []
    for key, moment in written.items():
        seconds_apart = (moment.replace(tzinfo=None) - wall_times[key]).total_seconds()
        if abs(seconds_apart - nearest_zone_shift(seconds_apart)) > SAME_TIME_SECONDS:
            copies.append((wall_times[key], moment))
    return copies


def _wall_clock(column: EditColumn, written: Mapping[str, datetime], case: Case) -> EditClock | NoPlan:
    """Return the clock of a column that holds dates and times, or why it is unusable."""
    matches = [match for value in column.newest.values() if (match := _TIME.fullmatch(value))]
    forms = {TextForm(match["separator"], match["suffix"] or "") for match in matches}
    if len(matches) < len(column.newest) or len(forms) != 1:
        return "unknown_type"
    (form,) = forms
    try:
        wall_times = {key: datetime.fromisoformat(value).replace(tzinfo=None) for key, value in column.newest.items()}
    except ValueError:
        return "unknown_type"
    is_instant = column.declared.startswith("timestamp")
    zone: tzinfo | None
    if is_instant or form.suffix:
        declared = ZoneInfo("UTC") if form.suffix else timezone(column.session_offset)
        zone = None if _is_contradicted(declared, column, _copies(wall_times, written), case) else declared
    else:
        zone = _zone_of(column, _copies(wall_times, written), case)
    if zone is None:
        return "unknown_zone"
    if max(wall_times.values()).replace(tzinfo=zone) > column.now + CLOCK_SKEW:
        return "ahead"
    decimals = max(len(match["fraction"] or "") for match in matches)
    if is_instant:
        return EditClock("instant", decimals)
    text_form = None if column.declared.startswith("datetime") else form
    if not isinstance(zone, ZoneInfo):
        return EditClock("server_zone", decimals, text_form=text_form)
    offset = column.now.astimezone(zone).utcoffset() or timedelta()
    until = next_offset_change(zone, column.now)
    return EditClock("zone", decimals, zone=zone.key, offset=offset, holds_until=until, text_form=text_form)


def later_literal(clock: EditClock, column: EditColumn) -> str:
    """Return an SQL literal, in the column's format, for a time that is just later than any edit so far."""
    later = column.now + 2 * CLOCK_SKEW
    if clock.kind == "epoch":
        return str(int(later.timestamp()) * clock.ticks_per_second)
    offsets = {
        "instant": column.session_offset,
        "server_zone": column.server_offset or timedelta(),
        "zone": clock.offset,
    }
    form = clock.text_form or TextForm(" ", "")
    return f"'{later + offsets[clock.kind]:%Y-%m-%d{form.separator}%H:%M:%S}{form.suffix}'"


def clock_of(column: EditColumn, written: Mapping[str, datetime], case: Case) -> EditClock | NoPlan:
    """Return how to write the present time into the edit-time column, or why that cannot be done.

    `written` has the @timestamp, in UTC, of each up-to-date document among the newest rows, by row key.
    """
    if not column.newest or column.declared == "generated":
        return "unknown_type"
    if column.declared:
        holds_numbers = bool(_NUMBER_TYPE.match(column.declared))
    else:
        holds_numbers = not any(":" in value for value in column.newest.values())
    return epoch_clock(column) if holds_numbers else _wall_clock(column, written, case)
