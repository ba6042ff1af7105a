"""Converts results to the JSON that docs/reference.md describes."""

from dataclasses import fields
from typing import Any

import msgspec

from idlegap.core.display.unchecked import unchecked_text
from idlegap.core.status import HasStatus


def to_builtins(finding: object) -> Any:
    """Convert a result to dicts, lists, strings and numbers."""
    return msgspec.json.decode(msgspec.json.encode(finding))


def json_members(finding: Any) -> dict[str, Any]:
    """Return a result's fields by name, with its status and a message for each unchecked item if it has a status.

    The values stay as they are until `to_builtins` or msgspec converts them, since there may be very many.
    """
    members = {field.name: getattr(finding, field.name) for field in fields(finding)}
    if isinstance(finding, HasStatus):
        unchecked = [
            {**to_builtins(item), "could_hide_damage": item.could_hide_damage, "message": unchecked_text(item)}
            for item in finding.unchecked
        ]
        members = {"status": finding.status, **members, "unchecked": unchecked}
    return members
