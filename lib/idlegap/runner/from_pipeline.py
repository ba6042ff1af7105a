"""A case.toml and its statements, drawn from a Logstash pipeline. No secret is copied."""

import re
from pathlib import Path
from typing import Any

import tomli_w

from idlegap.analysis.review.flow import INDEXES, failure_tags
from idlegap.analysis.review.polling import Polling
from idlegap.analysis.review.rules import polling_of
from idlegap.model.errors import IdlegapError
from idlegap.model.pipeline import Plugin, plugins
from idlegap.model.table import steps_of
from idlegap.sources.database.address import Address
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
    files: dict[str, str] = {}

    def saved(plugin: Plugin, stem: str) -> str:
        statement = plugin.get("statement")
        if statement is None:
            raise IdlegapError(
                f"{plugin.file}, line {plugin.line}: the file with this plugin's statement was not found."
            )
        name = next(one for n in range(1, 999) if (one := f"sql/{stem}{f'-{n}' * (n > 1)}.sql") not in files)
        files[name] = str(statement).replace('\\"', '"').replace("\\'", "'").strip() + "\n"
        return name

    catalog: dict[str, Any] = {"products": [saved(one, "products") for one in pollers], **_timing(pollers[0])}
    if lookups:
        catalog["lookups"] = [_lookup(one, saved(one, "lookup")) for one in lookups]
        catalog["failure_tags"] = sorted({tag for one in lookups for tag in failure_tags(one)})
        catalog["default_hash"] = lookups[0].get("default_hash", {})
    template = str(outputs[0].get("document_id", "")) if outputs else ""
    if whole := re.fullmatch(r"%\{\[?(\w+)\]?\}", template):
        catalog["key"] = whole[1]
    elif template and "@metadata" not in template:
        catalog["document_id"] = template
    case = {
        "format": 1,
        "name": path.stem,
        "incidents": {"path": "fixed-by-hand.csv"},
        "pipeline": {"paths": [str(path.absolute())]},
        "database": _database(pollers[0]),
        "index": _index(outputs[0]) if outputs else {},
        "catalog": catalog,
    }
    return files | {"case.toml": _HEAD + tomli_w.dumps(case)}


def _timing(poller: Plugin) -> dict[str, Any]:
    """The edit-time column, and how long an edit may take to arrive: two polls and the margin."""
    polling = polling_of(poller)
    fields = [one for one in str(poller.get("schedule", "")).split() if not re.search("[A-Za-z]{3}/|UTC", one)]
    minutes, hours = fields[-5:-3] if len(fields) >= 5 else ("*", "*")
    step = re.fullmatch(r"(?:\*|0)/(\d+)", minutes)
    period = 60 if minutes == "*" else 60 * int(step[1]) if step else 3600 if hours == "*" else 86400
    margin = (polling.margin_seconds or 0) if isinstance(polling, Polling) else 0
    column = {"updated_at": polling.column} if isinstance(polling, Polling) and polling.is_time else {}
    return column | {"lag_seconds": int(max(300, 2 * period + margin))}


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
    return {"url": f"mysql://{login}{address}"} | ({"timezone": zone} if zone and "$" not in zone else {})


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
