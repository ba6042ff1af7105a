"""Maps the column types of MariaDB and MySQL, and builds SQL that returns their values as exact text."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pymysql.constants import FIELD_TYPE

from idlegap.io.tables.packing import ESCAPE, ESCAPES, Column

VECTOR = 242
_INTEGERS = {
    FIELD_TYPE.TINY: "TINYINT",
    FIELD_TYPE.SHORT: "SMALLINT",
    FIELD_TYPE.INT24: "MEDIUMINT",
    FIELD_TYPE.LONG: "INT",
    FIELD_TYPE.LONGLONG: "BIGINT",
    FIELD_TYPE.BIT: "BIT",
    FIELD_TYPE.YEAR: "YEAR",
}
_TIMES = {
    FIELD_TYPE.DATETIME: "DATETIME",
    FIELD_TYPE.TIMESTAMP: "TIMESTAMP",
    FIELD_TYPE.TIME: "TIME",
    FIELD_TYPE.DATE: "DATE",
    FIELD_TYPE.NEWDATE: "DATE",
}
_OTHERS = {
    FIELD_TYPE.FLOAT: Column("float", "FLOAT"),
    FIELD_TYPE.DOUBLE: Column("number", "DOUBLE"),
    FIELD_TYPE.NULL: Column("any", "NULL"),
    FIELD_TYPE.JSON: Column("text", "JSON"),
    FIELD_TYPE.GEOMETRY: Column("binary", "BINARY"),
    VECTOR: Column("binary", "VECTOR"),
}


def column_of(description: Sequence[Any]) -> Column:
    """Build a column from an entry of a cursor's description, in which binary strings look like text."""
    original_name, code, _, length, _, scale, _ = description
    if code in _INTEGERS:
        is_flag = code in (FIELD_TYPE.TINY, FIELD_TYPE.BIT) and length == 1
        return Column("number", _INTEGERS[code], original_name=original_name, is_flag=is_flag)
    if code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
        return Column("number", f"DECIMAL(…,{scale})" if scale else "DECIMAL", original_name=original_name)
    if code in _TIMES:
        return Column("time", f"{_TIMES[code]}({scale})" if scale else _TIMES[code], original_name=original_name)
    return replace(_OTHERS.get(code, Column("text", "TEXT")), original_name=original_name)


def refined_by_values(column: Column, values: list[Any]) -> Column:
    """Refine a text column's type from its values: `binary` if any is bytes, and `any` if all are NULL."""
    if column.declared != "TEXT":
        return column
    if any(isinstance(value, bytes) for value in values):
        return replace(column, type="binary", declared="BINARY")
    return column if any(value is not None for value in values) else replace(column, type="any")


def as_packed(name: str, column: Column) -> str:
    """Return SQL for a column's value as exact text, escaped for a packed row."""
    if column.declared in ("FLOAT", "DOUBLE"):
        value = f"CAST({name} + 0e0 AS CHAR)"  # as text, a FLOAT has only six digits
    elif column.type == "number":
        value = f"{name} + 0"  # or a BIT would be bytes, and ZEROFILL would pad it
    elif column.type == "binary":
        value = f"HEX({name})"
    elif column.type == "text":
        value = f"CONVERT({name} USING utf8mb4)"
        for plain, escaped in ESCAPES.items():
            value = f"REPLACE({value}, '{plain}', '{escaped}')"
    else:
        value = name
    return f"IFNULL({value}, '{ESCAPE}')"
