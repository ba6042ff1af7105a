"""Maps PostgreSQL's column types, and builds SQL that returns their values as exact text."""

from idlegap.io.tables.packing import ESCAPE, ESCAPES, Column
from idlegap.io.tables.table import ColumnType

# By the name in pg_type. Every other type is text, under its own name.
_TYPES: dict[str, tuple[ColumnType, str]] = {
    "int2": ("number", "SMALLINT"),
    "int4": ("number", "INT"),
    "int8": ("number", "BIGINT"),
    "oid": ("number", "BIGINT"),
    "numeric": ("number", "NUMERIC"),
    "money": ("number", "NUMERIC MONEY"),
    "float4": ("float", "FLOAT"),
    "float8": ("number", "DOUBLE"),
    "date": ("time", "DATE"),
    "time": ("time", "TIME"),
    "timestamp": ("time", "TIMESTAMP"),
    "timestamptz": ("time", "TIMESTAMPTZ"),
    "bytea": ("binary", "BINARY"),
    **dict.fromkeys(("text", "varchar", "bpchar", "name"), ("text", "TEXT")),
}


def column_of_type(original_name: str, type_name: str, is_array: bool, scale: int | None) -> Column:
    """Build a column from its name and its type's name in pg_type."""
    if is_array:
        return Column("text", f"{type_name.removeprefix('_').upper()}[]", original_name=original_name, is_nested=True)
    if type_name == "bool":
        return Column("text", "BOOLEAN", original_name=original_name, is_flag=True)
    if type_name == "numeric" and scale is not None:
        return Column("number", f"DECIMAL(…,{scale})" if scale else "DECIMAL", original_name=original_name)
    kind, declared = _TYPES.get(type_name, ("text", type_name.upper()))
    return Column(kind, declared, original_name=original_name, is_nested=type_name in ("json", "jsonb"))


def as_text(name: str, column: Column, for_documents: bool) -> str:
    """Return SQL for a column's value as exact text.

    With `for_documents`, a boolean is 1 or 0, an array is JSON, and a TIMESTAMPTZ is in UTC.
    """
    if column.type == "binary":
        return f"upper(encode({name}, 'hex'))"
    if column.declared == "NUMERIC MONEY":
        return f"{name}::numeric::text"
    if for_documents and column.is_flag:
        return f"{name}::int::text"
    if for_documents and column.declared.endswith("[]"):
        return f"to_json({name})::text"
    if for_documents and column.declared == "TIMESTAMPTZ":
        return f"({name} AT TIME ZONE 'UTC')::text || '+00:00'"
    if column.type != "text":
        return f"{name}::text"
    # A cast would trim CHAR's padding, and IS NULL is also true of a record of NULLs.
    return f"CASE WHEN num_nulls({name}) = 0 THEN concat({name}) END"


def as_packed(name: str, column: Column, for_documents: bool) -> str:
    """Return SQL for a column's value as exact text, escaped for a packed row."""
    value = as_text(name, column, for_documents)
    if column.type == "text":
        value = f'({value}) COLLATE "C"'  # replace() refuses some collations
        for plain, escaped in ESCAPES.items():
            value = f"replace({value}, '{plain}', '{escaped}')"
    return f"coalesce({value}, '{ESCAPE}')"
