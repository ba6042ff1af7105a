"""Rewrites advice for a notebook, where a command-line option cannot be typed."""

import re
import shlex

# The section of the case, and the key, that each option sets. "" is the section of the check that gives the advice.
_SETTINGS = {
    "--as-of": ("index", "as_of"),
    "--attempts": ("attempts", "source"),
    "--cutoff": ("pipeline", "cutoff_seconds"),
    "--dates": ("comparison", "dates"),
    "--db": ("database", "url"),
    "--db-tz": ("database", "timezone"),
    "--document-id": ("catalog", "document_id"),
    "--edits": ("logs", "edits"),
    "--gone-when": ("catalog", "gone_when"),
    "--ignore": ("", "ignore"),
    "--incidents": ("incidents", "path"),
    "--index": ("index", "source"),
    "--key": ("", "key"),
    "--last-value": ("comparison", "last_value"),
    "--null": ("comparison", "null"),
    "--numbers": ("", "numbers"),
    "--only-writer": ("catalog", "only_writer"),
    "--products": ("catalog", "products"),
    "--source-key": ("catalog", "source_key"),
    "--success": ("logs", "success"),
    "--table": ("catalog", "table"),
    "--text": ("comparison", "text"),
    "--variant-key": ("catalog", "variant_key"),
    "--year": ("logs", "year"),
}
_OWN_SECTION = {"compare": "comparison", "audit": "catalog"}
_OTHER_OPTIONS = {
    "--since": "since",
    "--until": "until",
    "--out": "save(folder)",
    "--wait": "wait=True",
    "--json": "to_dict()",
    "--tz": "case.changed(timezone=...)",
    "--date-order": "case.changed(date_order=...)",
    "--decimal-mark": "case.changed(decimal_mark=...)",
    "--time-column": "time=...",
    "--failed-column": "failed=...",
    "--skip-totals": 'case.changed(comparison={"skip_totals": True})',
    "--quoted-tabs": 'case.changed(comparison={"quoted_tabs": True})',
}
_NOTEBOOKS = {"audit": "02-index-audit", "review": "03-timers", "compare": "06-query-comparison"}
_VALUE = r"(?:'[^']*'|\"'\")+|[\w@%+=:/-]+(?:\.\w+)*"  # as shlex.quote writes it
_ADVICE = re.compile(
    rf"`idlegap [^`]*`|(?<![\w-])(?:(?P<with_value>--(?:numbers|text|dates|ignore|null)|^--success) (?P<value>{_VALUE})"
    r"|(?P<option>--[a-z][a-z-]*))"
)


def in_notebook_terms(text: str, check: str = "") -> str:
    """Replace each option in a piece of advice with the Python that does the same.

    For example, `--db` becomes `case.changed(database={"url": ...})`. A command that has a notebook is replaced by its
    name, and any other stays as it is.
    """

    def replaced(match: re.Match[str]) -> str:
        if notebook := _NOTEBOOKS.get(match[0].strip("`").removeprefix("idlegap ")):
            return f"`{notebook}.ipynb`"
        option = match["with_value"] or match["option"]
        section, key = _SETTINGS.get(option, ("", ""))
        section = section or _OWN_SECTION.get(check, "")
        if not (section and key):
            return _OTHER_OPTIONS.get(option, match[0])
        value = repr(shlex.split(match["value"])[0]) if match["value"] else "..."
        return f'case.changed({section}={{"{key}": {value}}})'

    return _ADVICE.sub(replaced, text)
