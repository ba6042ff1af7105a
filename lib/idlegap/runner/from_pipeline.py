"""A case.toml and its statements, drawn from a Logstash pipeline. No secret is copied."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import tomli_w

from idlegap.analysis.audit.catalogue import PLACEHOLDER
from idlegap.analysis.review.flow import INDEXES, Flow, document_id, failure_tags, renamed_fields
from idlegap.analysis.review.polling import Polling, bound_statement
from idlegap.analysis.review.rules import polling_of
from idlegap.model.errors import IdlegapError
from idlegap.model.pipeline import Plugin, plugins
from idlegap.model.table import steps_of
from idlegap.sources.database.address import Address
from idlegap.sources.database.tls import is_about_tls
from idlegap.sources.pipelines.assembly import read_settings

_HEAD = """\
# Drawn from a pipeline. Check it, and add timezone, [logs] and [comparison] (see docs/reference.md).
# Passwords go in IDLEGAP_DB_PASSWORD and IDLEGAP_INDEX_PASSWORD. Prefer accounts that can only read.
"""


def files_from_pipeline(path: Path) -> dict[str, str]:
    pipelines = read_settings([str(path.absolute())], Path()).pipelines
    pollers = [one for pipeline in pipelines for one in plugins(pipeline.inputs, "jdbc")]
    if len(pipelines) != 1 or not pollers:
        raise IdlegapError(
            f"{path}: a case needs one pipeline with a jdbc input, and this has {len(pipelines) * bool(pollers)}."
        )
    lookups, outputs = (
        list(plugins(pipelines[0].filters, "jdbc_streaming")),
        list(plugins(pipelines[0].outputs, *INDEXES)),
    )
    if lookups:  # an output for failed events only is not the catalogue's index
        reached = {output for output, _ in Flow(pipelines[0], lookups[0], "rows").outputs()}
        outputs = [one for one in outputs if one in reached] or outputs
    files: dict[str, str] = {}

    def saved(plugin: Plugin, stem: str) -> str:
        statement = plugin.get("statement")
        if statement is None:
            raise IdlegapError(
                f"{plugin.file}, line {plugin.line}: the file with this plugin's statement was not found."
            )
        name = next(one for n in range(1, 999) if (one := f"sql/{stem}{f'-{n}' * (n > 1)}.sql") not in files)
        is_input = plugin.name == "jdbc"
        files[name] = (bound_statement(plugin) if is_input else str(statement).replace('\\"', '"')).strip() + "\n"
        return name

    catalog: dict[str, Any] = {"products": [saved(one, "products") for one in pollers], **_timing(pollers[0])}
    if lookups:
        catalog["lookups"] = [_lookup(one, saved(one, "lookup")) for one in lookups]
        catalog["failure_tags"] = sorted({tag for one in lookups for tag in failure_tags(one)})
        catalog["default_hash"] = lookups[0].get("default_hash", {})
    template = document_id(pipelines[0], outputs[0]) if outputs else ""
    columns = set(PLACEHOLDER.findall(template))
    catalog |= {"key": columns.pop()} if len(columns) == 1 else {}
    catalog |= {"document_id": template} if PLACEHOLDER.search(template) and not PLACEHOLDER.fullmatch(template) else {}
    removed = [".".join(steps_of(name)) for one in plugins(pipelines[0].filters) for name in one.items("remove_field")]
    renamed = renamed_fields(pipelines[0])
    catalog["ignore"] = [
        name for name in (*removed, *(old for old, new in renamed.items() if new.startswith("@"))) if "@" not in name
    ]
    catalog["rename"] = {old: new for old, new in renamed.items() if not new.startswith("@")}
    conditional = [one for one in lookups if one not in pipelines[0].filters]
    note = (
        "# A lookup here runs only under a condition. Add that condition to its SQL, or products that skip it look "
        "broken.\n" * bool(conditional)
    )
    case = {
        "format": 1,
        "name": path.stem,
        "incidents": {"path": "fixed-by-hand.csv"},
        "pipeline": {"paths": [str(path.absolute())]},
        "database": _database(pollers[0]),
        "index": _index(outputs[0]) if outputs else {},
        "catalog": catalog,
    }
    return files | {"case.toml": _HEAD + note + tomli_w.dumps(case)}


def _timing(poller: Plugin) -> dict[str, Any]:
    """The edit-time column, and how long an edit may take to arrive: a poll, the margin, and a little."""
    polling = polling_of(poller)
    fields = [one for one in str(poller.get("schedule", "")).split() if not re.search("[A-Za-z]{3}/|UTC", one)]
    minutes, hours = fields[-5:-3] if len(fields) >= 5 else ("*", "*")
    step, listed = (
        re.fullmatch(r"(?:\*|0|0-59)/(\d+)", minutes),
        sorted(int(one) for one in re.findall(r"\d+", minutes)),
    )
    gaps = [later - earlier for earlier, later in pairwise([*listed, *(one + 60 for one in listed[:1])])]
    period = (
        60 * (int(step[1]) if step else max(gaps, default=1)) if hours == "*" or len(listed) != 1 or step else 86400
    )
    margin = (polling.margin_seconds or 0) if isinstance(polling, Polling) else 0
    column = {"updated_at": polling.column} if isinstance(polling, Polling) and polling.is_time else {}
    return column | {"lag_seconds": int(max(300, period + margin + 180))}


def _lookup(lookup: Plugin, source: str) -> dict[str, Any]:
    given = lookup.get("parameters") or dict.fromkeys(
        "?", next(iter(lookup.items("prepared_statement_bind_values")), "id")
    )
    parameters = {name: steps_of(str(field).strip("%{}"))[-1] for name, field in given.items()}
    return {
        "source": source,
        "field": ".".join(steps_of(str(lookup.get("target", "variants")))),
        "parameters": parameters,
    }


def _database(poller: Plugin) -> dict[str, str]:
    try:
        address = Address.parse(str(poller.get("jdbc_connection_string", "")))
    except IdlegapError:
        return {}  # another database, or a variable that is not set
    user = poller.get("jdbc_user") if poller.knows("jdbc_user") else None
    login = f"{user or address.user}@" if user or address.user else ""
    zone = str(poller.get("jdbc_default_timezone", "")).partition("[")[0]
    kept = {
        name: value
        for name, value in address.options.items()
        if (is_about_tls(name) or name == "sessionvariables") and "password" not in name
    }
    return {"url": f"mysql://{login}{address}" + "?" * bool(kept) + urlencode(kept, quote_via=quote)} | (
        {"timezone": zone} if zone and "$" not in zone else {}
    )


def _index(output: Plugin) -> dict[str, str]:
    if not output.knows("index", "hosts", "cloud_id") or not output.get("index"):
        return {}
    index = re.sub(r"%\{[^}]*\}", "*", str(output.get("index")))
    user = {"user": str(output.get("user"))} if output.get("user") and output.knows("user") else {}
    if output.get("cloud_id"):
        return {"source": index, "cloud_id": str(output.get("cloud_id")), **user}
    scheme, _, place = output.items("hosts", ("127.0.0.1",))[0].rpartition("://")
    host = place.rpartition("@")[2].partition("?")[0].rstrip("/")
    scheme = scheme or ("https" if output.is_on("ssl") or output.is_on("ssl_enabled") else "http")
    return {"source": f"{scheme}://{host if ':' in host else host + ':9200'}/{index}", **user}
