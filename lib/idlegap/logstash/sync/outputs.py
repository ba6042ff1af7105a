"""Works out the document ids and the index names that a pipeline's outputs use."""

import re

from idlegap.io.tables.table import steps_of
from idlegap.logstash.pipeline import INDEX_OUTPUTS, Pipeline, Plugin, plugins
from idlegap.logstash.sync.sync import Sync

# With no `index`, the name starts with logstash, with ecs-logstash, or is that of a data stream, by version and mode.
DEFAULT_INDEX = "logstash*,ecs-logstash*,logs-generic-default*"
_KEY_NAME = re.compile(r"(?:product_?|item_?|article_?)?(?:id|uuid|guid|key)")
_EDITION_NAME = re.compile("lang|locale|market|country|region|shop|store|site|channel|currency|tenant")
DATE_IN_A_NAME = re.compile(r"%\{(?:\+[^}]*|\{[^}]*\})\}")
_REFERENCE = re.compile(r"%\{([^{}]+)\}")


def dotted(name: str) -> str:
    """Return a field name in dotted form: `[a][b]` becomes `a.b`."""
    return ".".join(steps_of(name))


def filled(template: str, fields: dict[str, str]) -> str:
    """Replace each `%{field}` in a template with its entry in `fields`. Other references are left as written."""
    return _REFERENCE.sub(lambda match: fields.get(dotted(match[1]), match[0]), template)


def document_id(pipeline: Pipeline, output: Plugin) -> str:
    """Return an output's id template, with any field that filters built traced back to the statement's columns."""
    fields: dict[str, str] = {}
    for plugin in plugins((*pipeline.inputs, *pipeline.filters)):
        moved = {str(new): f"%{{{old}}}" for option in ("rename", "copy") for old, new in plugin.pairs(option).items()}
        for name, template in (moved | plugin.pairs("replace") | plugin.pairs("add_field")).items():
            fields[dotted(name)] = filled(str(template), fields)
    return filled(str(output.get("document_id", "")), fields)


def lookup_fields(pipeline: Pipeline) -> list[str]:
    """Return the fields that the pipeline's lookups take their parameters from, in lower case."""
    lookups = list(plugins(pipeline.filters, "jdbc_streaming"))
    fields = [field for lookup in lookups for field in lookup.pairs("parameters").values()]
    fields += [field for lookup in lookups for field in lookup.items("prepared_statement_bind_values")]
    return [dotted(str(field).strip("%{}")).lower() for field in fields]


def key_columns(pipeline: Pipeline) -> list[str]:
    """Return the columns that document ids are made of, in lower case, the likeliest product key first.

    That is one that is named like a key, or else one that a lookup uses, or else the last. For `%{uuid}_%{lang}`, it
    is uuid.
    """
    templates = (document_id(pipeline, output) for output in plugins(pipeline.outputs, *INDEX_OUTPUTS))
    names = (steps_of(name)[-1].lower() for template in templates for name in reversed(_REFERENCE.findall(template)))
    looked_up = lookup_fields(pipeline)

    def rank(name: str) -> tuple[bool, bool, bool]:
        return not _KEY_NAME.fullmatch(name), bool(_EDITION_NAME.search(name)), name not in looked_up

    return sorted(dict.fromkeys(names), key=rank)


def index_template(output: Plugin) -> str:
    """Return the index name or rollover alias that an output writes to. It may contain `%{...}` references."""
    alias = None if output.is_off("ilm_enabled") else output.get("ilm_rollover_alias")
    return str(alias or output.get("index", DEFAULT_INDEX))


def index_patterns(sync: Sync) -> list[str]:
    """Return the index that the sync writes to, as a list of one pattern with `*` in place of a date.

    The list is empty if the outputs name different indexes, or if the name depends on a row's fields.
    """
    patterns = {DATE_IN_A_NAME.sub("*", index_template(output)) for output in sync.outputs}
    if len(patterns) != 1:
        return []
    return [pattern for pattern in patterns if "%{" not in pattern]


def refuses_edits(output: Plugin) -> bool:
    """Return whether an output only creates documents, and so can never replace one."""
    return output.get("action") == "create" or output.is_on("data_stream")
