"""SQL for the present as an edit-time column holds it. None of it depends on the zone of whoever runs it."""

from idlegap.model.edit_times import EditClock

_SECONDS_WIDTH = len("2026-01-01 00:00:00")


def _text_width(clock: EditClock) -> int:
    return _SECONDS_WIDTH + (clock.decimals + 1 if clock.decimals else 0)


def _mysql(clock: EditClock) -> str:
    decimals = min(clock.decimals, 6)
    if clock.kind == "instant":
        return f"NOW({decimals})"
    if clock.kind == "epoch":
        if clock.ticks_per_second > 1:
            return f"FLOOR(UNIX_TIMESTAMP(NOW(6)) * {clock.ticks_per_second})"
        return f"UNIX_TIMESTAMP(NOW({decimals}))"
    present, minutes = f"UTC_TIMESTAMP({decimals})", round(clock.offset.total_seconds() / 60)
    if clock.kind == "server_zone":
        present = f"CONVERT_TZ({present}, '+00:00', @@global.time_zone)"
    elif minutes:
        present = f"{present} {'+' if minutes > 0 else '-'} INTERVAL {abs(minutes)} MINUTE"
    if not (form := clock.text_form):
        return present
    digits = f"DATE_FORMAT({present}, '%Y-%m-%d{form.separator}%H:%i:%s.%f000')"
    return f"CONCAT(LEFT({digits}, {_text_width(clock)}), '{form.suffix}')"


def _sqlite(clock: EditClock) -> str:
    if not (form := clock.text_form):
        seconds = "CAST(strftime('%s', 'now') AS INTEGER)"
        return seconds if clock.ticks_per_second == 1 else f"{seconds} * {clock.ticks_per_second}"
    moved = f"'now', '{round(clock.offset.total_seconds() / 60):+} minutes'"
    seconds = "%f" + "0" * (clock.decimals - 3) if clock.decimals else "%S"
    return f"strftime('%Y-%m-%d{form.separator}%H:%M:{seconds}{form.suffix}', {moved})"


def present_as(clock: EditClock, dialect: str) -> str:
    return _mysql(clock) if dialect == "mysql" else _sqlite(clock)


def while_it_holds(clock: EditClock, dialect: str) -> str | None:
    """A condition that is false once the zone's clocks have changed, when its offset would be an hour out."""
    if clock.holds_until is None:
        return None
    now = "UTC_TIMESTAMP()" if dialect == "mysql" else "datetime('now')"
    return f"{now} < '{clock.holds_until:%Y-%m-%d %H:%M:%S}'"
