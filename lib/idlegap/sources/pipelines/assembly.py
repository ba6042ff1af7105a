"""Puts files together into pipelines, as Logstash does."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import yaml
from wcmatch import glob

from idlegap.model.errors import IdlegapError
from idlegap.model.observations import Input
from idlegap.model.pipeline import Pipeline, Pool, Setting, Settings, Steps, plugins
from idlegap.sources.files import describe, expand, read_text
from idlegap.sources.pipelines.grammar import expanded, parse
from idlegap.sources.pipelines.pools import flattened, read_entries, read_pools, yaml_documents

Sections = list[tuple[str, Steps]]
_NOT_PIPELINES = (".sql", ".yml", ".yaml", ".properties", ".json", ".jar", ".md", ".rb", ".options")


def _located(pattern: str, beside: Path) -> list[Path]:
    """What a path in a config stands for. A container's path is looked for by its ending, beside the config."""
    parts = PurePosixPath(pattern.replace("\\", "/")).parts
    # A wildcard by itself would match the files of any pipeline.
    for start in range(len(parts) - (len(parts) > 1 and parts[-1].startswith("*"))):
        for root in (beside.parent, beside.absolute().parent.parent):
            ending = str(PurePosixPath(*parts[start:]))
            if found := sorted(glob.glob(ending, root_dir=root, flags=glob.BRACE | glob.GLOBSTAR)):
                return [root / name for name in found]
    return []


def _in_folder(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    visible = (one for one in sorted(path.iterdir()) if one.is_file() and not one.name.startswith("."))
    return [one for one in visible if one.suffix not in _NOT_PIPELINES and not one.name.endswith("~")]


class _Assembly:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pipelines: list[Sections] = []
        self.pools: list[Pool] = []
        self.unreadable: list[Setting] = []
        self.inputs: dict[Path, Input] = {}

    def label(self, path: Path) -> str:
        return str(path.relative_to(self.folder) if path.is_relative_to(self.folder) else path)

    def text(self, path: Path) -> str:
        self.inputs[path] = describe(path)
        return read_text(path)

    def sections(self, path: Path, text: str | None = None) -> Sections:
        sections = parse(self.text(path) if text is None else text, self.label(path))
        for plugin in (one for _, steps in sections for one in plugins(steps)):
            if named := plugin.settings.get("statement_filepath"):
                found = _located(str(named.value), path) if named.is_known else []
                statement = self.text(found[0]) if found and found[0].is_file() else None
                plugin.settings["statement"] = Setting(statement, named.file, named.line)
        return sections

    def add_listed(self, path: Path) -> None:
        lists = [one for one in yaml_documents(self.text(path), self.label(path)) if isinstance(one, yaml.SequenceNode)]
        for entry in (entry for one in lists for entry in one.value):
            if not {"config.string", "path.config"} & {name for name, _, _ in flattened(entry)}:
                self.unreadable.append(Setting(None, self.label(path), entry.start_mark.line + 1))
            for name, value, line in flattened(entry):
                if name == "config.string":
                    self.pipelines.append(self.sections(path, "\n" * line + value))
                elif name == "path.config":
                    files = [file for one in _located(expanded(value), path) for file in _in_folder(one)]
                    self.pipelines.append([section for file in files for section in self.sections(file)])
                    self.unreadable += [] if files else [Setting(None, self.label(path), line)]

    def add(self, path: Path) -> Sections:
        """Takes in a folder or a file. The sections of a loose pipeline file are returned instead."""
        if path.is_dir() and (path / "pipelines.yml").is_file():
            self.add_listed(path / "pipelines.yml")
        elif path.is_dir():
            self.pipelines.append([section for file in _in_folder(path) for section in self.sections(file)])
            for file in sorted(path.glob("application*.*")):
                self.add(file)
        elif path.suffix in (".yml", ".yaml", ".properties"):
            text, is_yaml = self.text(path), path.suffix != ".properties"
            if is_yaml and any(isinstance(one, yaml.SequenceNode) for one in yaml_documents(text, self.label(path))):
                self.add_listed(path)
            else:
                # Spring lays a profile's file over the main one.
                bases = sorted(path.parent.glob("application.*")) if path.stem.startswith("application-") else []
                under = [one for base in bases for one in read_entries(self.text(base), self.label(base))[0]]
                self.pools += read_pools(read_entries(text, self.label(path)), under)
        else:
            return self.sections(path)
        return []


def read_settings(patterns: Sequence[str], folder: Path) -> Settings:
    assembly = _Assembly(folder)
    paths = [
        one
        for pattern in patterns
        for one in ([folder / pattern] if (folder / pattern).is_dir() else expand(pattern, folder))
    ]
    loose = [sections for path in sorted(set(paths)) if (sections := assembly.add(path))]
    # Files that each have both ends are pipelines of their own. Otherwise they are one, in the order of their names.
    whole = [one for one in loose if {"input", "output"} <= {name for name, _ in one}]
    whole = whole if len(whole) > 1 else []
    assembly.pipelines += whole
    parts = [section for one in loose if one not in whole for section in one]
    pipelines = [_pipeline(sections) for sections in (*assembly.pipelines, parts)]
    pipelines = [one for one in pipelines if any(plugins((*one.inputs, *one.filters), "jdbc", "jdbc_streaming"))]
    if not (pipelines or assembly.pools or assembly.unreadable):
        raise IdlegapError(f"{', '.join(patterns)}: no jdbc input, jdbc_streaming filter or HikariCP pool is in there.")
    return Settings(
        tuple(pipelines), tuple(assembly.pools), tuple(assembly.unreadable), tuple(assembly.inputs.values())
    )


def _pipeline(sections: Sections) -> Pipeline:
    def steps(kind: str) -> Steps:
        return tuple(step for name, inner in sections if name == kind for step in inner)

    return Pipeline(steps("input"), steps("filter"), steps("output"))
