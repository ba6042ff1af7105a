"""The SQL with which a repair moves edit times on PostgreSQL."""

from idlegap.io.database.edit_times import HAS_A_TRIGGER, LOCK_WAIT_SECONDS, EditClock
from idlegap.io.database.statement import literal

_ON_UPDATE = 16  # the bit in pg_trigger.tgtype


def triggers_query(quoted_table: str) -> str:
    """Return a query for the triggers and the rules on UPDATE, of the table and of its partitions."""
    return (
        f"WITH RECURSIVE part AS (SELECT {literal(quoted_table, False, 'postgres')}::regclass::oid AS id "
        "UNION SELECT inhrelid FROM pg_inherits JOIN part ON inhparent = id) "
        "SELECT tgname::text FROM pg_trigger JOIN part ON tgrelid = id "
        f"WHERE tgtype & {_ON_UPDATE} > 0 AND tgenabled <> 'D' AND NOT tgisinternal "
        "UNION SELECT rulename::text FROM pg_rewrite JOIN part ON ev_class = id WHERE ev_type = '2'"
    )


def script(quoted_table: str, updates: list[str], may_fire_triggers: bool) -> list[str]:
    """Return the whole script, with a transaction for each of `updates`.

    The check for triggers is in every transaction. Its error undoes only that one, and psql then goes on to the next.
    """
    before = ["BEGIN;", f"SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s';"]
    if not may_fire_triggers:
        check = f"IF EXISTS ({triggers_query(quoted_table)}) THEN RAISE '{HAS_A_TRIGGER}'; END IF;"
        before.append(f"DO $idlegap$ BEGIN {check} END $idlegap$;")
    return [statement for update in updates for statement in (*before, f"{update};", "COMMIT;")]


def present_as(clock: EditClock, server_zone: str) -> str:
    """Return SQL for the current time in an edit-time column's format.

    It avoids now(), which is the start of the transaction and so may be far behind the watermark.
    """
    now_sql = "clock_timestamp()"
    if clock.kind == "epoch":
        seconds = f"EXTRACT(EPOCH FROM {now_sql})"
        if clock.ticks_per_second > 1:
            return f"FLOOR({seconds} * {clock.ticks_per_second})"
        return f"TRUNC({seconds}::numeric, {clock.decimals})"
    if clock.decimals < 6:  # a column with fewer digits would round it up, into the future
        now_sql = f"date_trunc('{'milliseconds' if clock.decimals >= 3 else 'second'}', {now_sql})"
    if clock.kind == "instant":
        return now_sql
    zone = server_zone if clock.kind == "server_zone" else clock.zone
    now_sql = f"{now_sql} AT TIME ZONE {literal(zone, False, 'postgres')}"
    if not (form := clock.text_form):
        return now_sql
    digits = f'to_char({now_sql}, \'YYYY-MM-DD"{form.separator}"HH24:MI:SS.US"000"\')'
    return f"left({digits}, {clock.text_width}) || '{form.suffix}'"
