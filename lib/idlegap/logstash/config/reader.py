"""Finds pipeline files, and assembles them into pipelines as Logstash does."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

import yaml
from wcmatch import glob

from idlegap.core.errors import collect_errors
from idlegap.core.inputs import Input
from idlegap.io.files import describe, expand, read_text
from idlegap.logstash.config.embedded import Embedded, extract_scalar, pipelines_in, scalars_in, yaml_documents
from idlegap.logstash.config.grammar import expand_variables, looks_like_logstash, parse
from idlegap.logstash.pipeline import Pipeline, Plugin, Setting, Span, Steps, plugins

LARGEST_SETTINGS_FILE = 4 * 2**20
Sections = list[tuple[str, Steps]]
_NOT_PIPELINES = (".sql", ".yml", ".yaml", ".properties", ".json", ".jar", ".md", ".rb", ".options", ".patch")
NOT_TEXT = (".png", ".jpg", ".pdf", ".zip", ".pyc", ".sqlite", ".sqlite3", ".db", ".xlsx", ".jks", ".p12")
# For each plugin: the setting that names a file, and the setting that receives the file's text.
_EXTERNAL_FILE_SETTINGS = {"jdbc": ("statement_filepath", "statement"), "ruby": ("path", "script")}


def _locate(pattern: str, config_file: Path) -> list[Path]:
    """Return the local files or folders that a path in the config file `config_file` refers to.

    The path may be valid only inside a container. So ever shorter endings of it are tried, in the config file's folder
    and in that folder's parent: `/usr/share/sql/a.sql` also finds `sql/a.sql` or `a.sql`.
    """
    parts = PurePosixPath(pattern.replace("\\", "/")).parts
    # A wildcard by itself would match the files of any pipeline.
    ends_in_a_wildcard = len(parts) > 1 and parts[-1].startswith("*")
    ending_count = len(parts) - 1 if ends_in_a_wildcard else len(parts)
    for start in range(ending_count):
        ending = str(PurePosixPath(*parts[start:]))
        for root in (config_file.parent, config_file.absolute().parent.parent):
            if matches := sorted(glob.glob(ending, root_dir=root, flags=glob.BRACE | glob.GLOBSTAR)):
                return [root / name for name in matches]
    return []


def _candidate_files(path: Path) -> list[Path]:
    """Return a folder's files, except hidden files, backups and `_NOT_PIPELINES`. A file gives just itself."""
    if not path.is_dir():
        return [path]
    visible = (file for file in sorted(path.iterdir()) if file.is_file() and not file.name.startswith("."))
    return [file for file in visible if file.suffix.lower() not in _NOT_PIPELINES and not file.name.endswith("~")]


def _pipeline(sections: Sections, installation: str = "") -> Pipeline:
    def steps(kind: str) -> Steps:
        return tuple(step for name, inner in sections if name == kind for step in inner)

    return Pipeline(steps("input"), steps("filter"), steps("output"), installation)


def _assemble(standalone: list[Sections]) -> list[Pipeline]:
    """Assemble pipelines from files that no folder or `pipelines.yml` groups together.

    If several files each have both an input and an output, each of those is a pipeline. All other files are
    concatenated into one pipeline, in the order given.
    """
    complete = [sections for sections in standalone if {"input", "output"} <= {name for name, _ in sections}]
    complete = complete if len(complete) > 1 else []
    remaining = [section for sections in standalone if sections not in complete for section in sections]
    return [_pipeline(sections) for sections in (*complete, remaining)]


class PipelineReader:
    """Reads pipeline files and folders, and keeps the text of each file so that it can be patched.

    `changed` maps a file's label to text that is used instead of the file's contents.
    """

    def __init__(self, folder: Path, changed: Mapping[str, str]) -> None:
        self.folder, self.texts = folder, dict(changed)
        self.pipelines: list[Pipeline] = []
        self.skipped_files: list[str] = []  # labels of the files that were skipped
        self.problems: list[str] = []
        self.unreadable: list[Setting] = []  # entries of a pipelines.yml whose pipeline was not found
        self.inputs: dict[Path, Input] = {}
        self._prefix = f"{folder.resolve()}{os.sep}"
        self._labels: dict[Path, str] = {}

    def label(self, path: Path) -> str:
        """Return a file's unique name: its resolved path, relative to the reader's folder if it is inside."""
        if path not in self._labels:
            self._labels[path] = os.path.realpath(path).removeprefix(self._prefix)
        return self._labels[path]

    def text(self, path: Path) -> str:
        """Return a file's text, and record the file as an input."""
        self.inputs[path] = describe(path)
        if self.label(path) not in self.texts:
            self.texts[self.label(path)] = read_text(path)
        return self.texts[self.label(path)]

    def _load_external_file(self, plugin: Plugin, path: Path, embedded: Mapping[str, Embedded]) -> None:
        """Load the SQL or Ruby file that a plugin names into its `statement` or `script` setting."""
        path_setting, text_setting = _EXTERNAL_FILE_SETTINGS[plugin.name]
        if not (reference := plugin.settings.get(path_setting)):
            return
        matches = _locate(str(reference.value), path) if reference.is_known else []
        text, span = None, None
        if sibling := embedded.get(PurePosixPath(str(reference.value)).name):
            text = sibling.text.lstrip()
            start = len(sibling.text) - len(text)
            span = Span(self.label(path), start, len(sibling.text)) if sibling.is_verbatim else None
        elif matches and matches[0].is_file():
            text = self.text(matches[0])
            span = Span(self.label(matches[0]), 0, len(text))
        plugin.settings[text_setting] = Setting(text, reference.file, reference.line, text, span)

    def sections(self, path: Path, part: Embedded | None = None, siblings: Sequence[Embedded] = ()) -> Sections:
        """Parse a pipeline file, or one `part` of a YAML file. `siblings` are the SQL and Ruby files in that YAML."""
        part = part or Embedded(path.name, self.text(path), is_verbatim=True)
        sections = parse(part.text, self.label(path), part.is_verbatim)
        for plugin in (plugin for _, steps in sections for plugin in plugins(steps, *_EXTERNAL_FILE_SETTINGS)):
            self._load_external_file(plugin, path, {file.name: file for file in siblings})
        return sections

    def add_listed(self, path: Path) -> None:
        """Add each pipeline that a `pipelines.yml` lists."""
        text, label = self.text(path), self.label(path)
        lists = [document for document in yaml_documents(text, label) if isinstance(document, yaml.SequenceNode)]
        for entry in (entry for document in lists for entry in document.value):
            settings, sections = dict(scalars_in(entry)), []
            if node := settings.get("config.string") or settings.get("string"):
                sections = self.sections(path, extract_scalar(node, text, ""))
            elif node := settings.get("path.config") or settings.get("config"):
                files = [
                    file for match in _locate(expand_variables(node.value), path) for file in _candidate_files(match)
                ]
                sections = [section for file in files for section in self.sections(file)]
            if sections:
                self.pipelines.append(_pipeline(sections, label))
            else:
                self.unreadable.append(Setting(None, label, (node or entry).start_mark.line + 1))

    def add_yaml(self, path: Path) -> None:
        """Add the pipelines that a YAML file lists or embeds."""
        text = self.text(path)
        documents = yaml_documents(text, self.label(path))
        if any(isinstance(document, yaml.SequenceNode) for document in documents):
            self.add_listed(path)
            return
        parts = [part for document in documents for part in pipelines_in(document, text)]
        scalars = (scalar for document in documents for scalar in scalars_in(document))
        files = [extract_scalar(node, text, name) for name, node in scalars if name.endswith((".sql", ".rb"))]
        self.pipelines += _assemble([self.sections(path, part, files) for part in parts])
        if not parts:
            self.add_pools(path)

    def add_pools(self, path: Path) -> None:
        """Ignore a properties or YAML file that holds no pipeline. The settings reader overrides this."""

    def add_timers(self, path: Path) -> bool:
        """Return True if the file is not a pipeline. The settings reader overrides this to read its timeouts."""
        return path.suffix.lower() == ".py" or not looks_like_logstash(self.text(path))

    def _pipeline_files_in(self, folder: Path) -> list[Path]:
        """Return a folder's pipeline files, and note the others as skipped.

        An error in one file is recorded in `problems`, and the remaining files are still read.
        """
        pipelines = []
        for file in _candidate_files(folder):
            with collect_errors(self.problems):
                is_text = file.stat().st_size <= LARGEST_SETTINGS_FILE and file.suffix.lower() not in (
                    *NOT_TEXT,
                    ".bat",
                )
                if is_text and looks_like_logstash(read_text(file)) and file.suffix.lower() != ".py":
                    pipelines.append(file)
                else:
                    self.skipped_files.append(self.label(file))
        return pipelines

    def add_folder(self, folder: Path) -> None:
        """Add the pipelines in a folder's `pipelines.yml`, or else one pipeline made of all its pipeline files."""
        pipelines = self._pipeline_files_in(folder)
        if (folder / "pipelines.yml").is_file():
            self.add_listed(folder / "pipelines.yml")
        else:
            self.pipelines.append(_pipeline([section for file in pipelines for section in self.sections(file)]))
        for file in sorted(folder.glob("application*.*")):
            self.add(file)

    def add(self, path: Path) -> Sections:
        """Add a folder or a file.

        The sections of a standalone pipeline file are returned instead, so that `read` can combine them with others.
        """
        if path.is_dir():
            self.add_folder(path)
        elif path.suffix.lower() in (".yml", ".yaml"):
            self.add_yaml(path)
        elif path.suffix.lower() == ".properties":
            self.add_pools(path)
        elif not self.add_timers(path):
            return self.sections(path)
        return []

    def read(self, patterns: Sequence[str]) -> tuple[Pipeline, ...]:
        """Read every file and folder that the patterns match, and return the pipelines that use a database."""
        folder = self.folder
        paths = [
            path
            for pattern in patterns
            for path in ([folder / pattern] if (folder / pattern).is_dir() else expand(pattern, folder))
        ]
        standalone = [sections for path in sorted(set(paths)) if (sections := self.add(path))]
        return tuple(
            pipeline
            for pipeline in (*self.pipelines, *_assemble(standalone))
            if any(plugins((*pipeline.inputs, *pipeline.filters), "jdbc", "jdbc_streaming"))
        )
