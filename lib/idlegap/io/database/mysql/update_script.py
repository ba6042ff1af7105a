"""The SQL with which a repair moves edit times on MariaDB and MySQL."""

import re

from idlegap.io.database.edit_times import HAS_A_TRIGGER, LOCK_WAIT_SECONDS, EditClock
from idlegap.io.database.statement import literal

_CANNOT_SEE = "Nothing was changed: this account needs the TRIGGER privilege to see whether the table has triggers"
_GRANTEE = (
    "CONCAT(QUOTE(SUBSTRING_INDEX(CURRENT_USER(), '@', 1)), '@', QUOTE(SUBSTRING_INDEX(CURRENT_USER(), '@', -1)))"
)


def schema_and_name(table: str) -> tuple[str, str]:
    """Return SQL for a table's schema, and for its name."""
    schema, _, name = table.rpartition(".")
    return literal(schema, False) if schema else "DATABASE()", literal(name, False)


def triggers_query(table: str) -> str:
    schema, name = schema_and_name(table)
    return (
        "SELECT trigger_name FROM information_schema.triggers WHERE event_manipulation = 'UPDATE' "
        f"AND event_object_schema = {schema} AND event_object_table = {name}"
    )


def _has_trigger_privilege(table: str) -> str:
    schema, name = schema_and_name(table)
    grants = (
        "SELECT grantee, privilege_type FROM information_schema.user_privileges UNION ALL "
        f"SELECT grantee, privilege_type FROM information_schema.schema_privileges WHERE {schema} LIKE table_schema "
        "UNION ALL SELECT grantee, privilege_type FROM information_schema.table_privileges "
        f"WHERE table_schema = {schema} AND table_name = {name}"
    )
    return f"EXISTS (SELECT 1 FROM ({grants}) AS grants WHERE privilege_type = 'TRIGGER' AND grantee = {_GRANTEE})"


def _trigger_check(table: str, version: str) -> list[str]:
    """Return statements that fail, and set @idlegap_refusal, unless the table is known to have no trigger."""
    cases = f"WHEN EXISTS ({triggers_query(table)}) THEN '{HAS_A_TRIGGER}'"
    # MariaDB 10.11 shows triggers to any account that may update the table. MySQL hides them without a word.
    shows_triggers = "MariaDB" in version and tuple(map(int, re.findall(r"\d+", version)[:2])) >= (10, 11)
    if not shows_triggers:
        cases += f" WHEN NOT {_has_trigger_privilege(table)} THEN '{_CANNOT_SEE}'"
    return [
        "SET @idlegap_refusal = 'The check for triggers did not run';",
        f"SET @idlegap_refusal = CASE {cases} END;",
        # Outside a stored program, a wrong setting is the only error that shows a text of our own.
        "SET SESSION sql_mode = COALESCE(@idlegap_refusal, @@sql_mode);",
    ]


def script(table: str, updates: list[str], may_fire_triggers: bool, version: str) -> list[str]:
    """Return the whole script. Each of `updates` ends in its WHERE condition."""
    waits = f"innodb_lock_wait_timeout = {LOCK_WAIT_SECONDS}, lock_wait_timeout = {LOCK_WAIT_SECONDS}"
    settings = f"SET SESSION autocommit = 1, {waits};"
    if may_fire_triggers:
        return [settings, *(f"{update};" for update in updates)]
    return [
        settings,
        *_trigger_check(table, version),
        *(f"{update} AND @idlegap_refusal IS NULL;" for update in updates),
    ]


def present_as(clock: EditClock) -> str:
    """Return SQL for the current time in an edit-time column's format."""
    decimals = min(clock.decimals, 6)
    if clock.kind == "instant":
        return f"NOW({decimals})"
    if clock.kind == "epoch":
        if clock.ticks_per_second > 1:
            return f"FLOOR(UNIX_TIMESTAMP(NOW(6)) * {clock.ticks_per_second})"
        return f"UNIX_TIMESTAMP(NOW({decimals}))"
    now_sql, minutes = f"UTC_TIMESTAMP({decimals})", round(clock.offset.total_seconds() / 60)
    if clock.kind == "server_zone":
        now_sql = f"CONVERT_TZ({now_sql}, '+00:00', @@global.time_zone)"
    elif minutes:
        now_sql = f"{now_sql} {'+' if minutes > 0 else '-'} INTERVAL {abs(minutes)} MINUTE"
    if not (form := clock.text_form):
        return now_sql
    digits = f"DATE_FORMAT({now_sql}, '%Y-%m-%d{form.separator}%H:%i:%s.%f000')"
    return f"CONCAT(LEFT({digits}, {clock.text_width}), '{form.suffix}')"
