"""Judges from its name what a column of a table records. The words are those of several European languages."""

import re

_EDIT = re.compile(
    r"(?i)upd|modif|(?<!ex)chang|(?<!cr)edit|alter(?!n)|a[ct]+ualiz|ge(?:ae|ä)ndert|aggiorn"
    r"|(?:^|_)(?:mod|maj)(?:_|$|date|time|if|ts)|(?:^|_)mtime"
)
_BOOKKEEPING = re.compile(r"(?i)(?:touch|sync|saved|revis(?!it))(?!.*until)|^(?:ts|tstamp|time_?stamp)$")
_CREATION = re.compile(r"(?i)creat|criad|cread|insert|stamp|(?:^|_)ts(?:_|$)|^(?:at|time)$")
_STATUS = re.compile(
    r"(?i)activ|ativ|enabled|disabled|delet|remov|archiv|publi|visib|hidden|stat(?:e|us)|draft|live"
    r"|withdr|discontin|retir|expir"
)
_TIME = re.compile(
    r"(?i)(?:_at|edat|_on|_em|date|time)$|(?:^|_)(?:date|time|data|fecha|dt|ts)(?:_|$)|modif|update|changed|stamp"
)


def holds_a_time(name: str) -> bool:
    """Return whether a column holds a time, and not a counter such as `revision` or `update_id`."""
    return _TIME.search(name) is not None and not name.lower().endswith("_id")


def marks_edits(name: str) -> bool:
    """Return whether a column moves with each edit of its row, as `updated_at` does."""
    return _EDIT.search(name) is not None


def may_be_moved(name: str) -> bool:
    """Return whether a repair may set a column to the present time. `synced_at` or a bare `ts` has nothing to lose."""
    return marks_edits(name) or _BOOKKEEPING.search(name) is not None


def marks_writes(name: str) -> bool:
    """Return whether a column says when its row was edited or made. Any other, such as `expires_at`, may lie ahead."""
    return marks_edits(name) or _CREATION.search(name) is not None


def marks_a_status(name: str) -> bool:
    """Return whether a column says if a product is on sale, as `deleted_at` and `published_at` do."""
    return _STATUS.search(name) is not None
