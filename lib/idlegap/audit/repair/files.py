"""The files of a repair plan, for a person to read and run."""

import json
from collections.abc import Sequence
from textwrap import wrap

import polars as pl

from idlegap.audit.audited import Audited
from idlegap.audit.repair.deletes import delete_requests, undo_requests
from idlegap.audit.repair.display import clock_text, origin_text, repair_sentences, why_left_text
from idlegap.audit.repair.updates import Update
from idlegap.audit.result import Audit
from idlegap.io.tables.to_csv import safe_csv

COMMENT_WIDTH = 110  # characters on a comment line of repair.sql


def _comment(sentences: Sequence[str]) -> list[str]:
    """Return the sentences as SQL comment lines. A line break in a key or a message must not end the comment."""
    lines = (
        wrap(" ".join(text.split()), COMMENT_WIDTH, break_long_words=False, break_on_hyphens=False)
        for text in sentences
    )
    return [f"-- {line}" for sentence in lines for line in sentence]


def repair_sql_text(audit: Audit, updates: Sequence[Update]) -> str:
    """Return the text of repair.sql: the UPDATE statements, with comments that explain them."""
    lines = _comment([*origin_text(audit), *repair_sentences(audit)])
    for update in updates:
        lines += [*_comment(clock_text(update.clock)), *update.statements]
    return "\n".join(lines) + "\n"


def _left_out(audit: Audit) -> str:
    repair = audit.repair
    reasons = {why: why_left_text(why, repair) for why in set(repair.left.values())}
    held_back = set(repair.held_back)
    rows = [
        (
            one.key,
            one.name,
            one.state,
            str(one.key in held_back),
            ", ".join(repair.losses.get(one.key, ())),
            reasons[why],
        )
        for one in audit.damaged
        if (why := repair.left.get(one.key))
    ]
    columns = dict.fromkeys(("key", "name", "state", "held_back", "would_lose", "why"), pl.String)
    return safe_csv(pl.DataFrame(rows, schema=columns, orient="row"))


def plan_files(audited: Audited, updates: Sequence[Update]) -> dict[str, str]:
    """Return the name and the text of each file. All are always written, so that none of an older plan remains."""
    audit = audited.finding
    return {
        "repair.sql": repair_sql_text(audit, updates),
        "repair-deletes.ndjson": delete_requests(audit, audited.partitions),
        "undo.ndjson": undo_requests(audit, audited.partitions),
        # A key with a line break is quoted as JSON.
        "reindex.txt": "".join(f"{key if key.isprintable() else json.dumps(key)}\n" for key in audit.repair.reindex),
        "left-out.csv": _left_out(audit),
    }
