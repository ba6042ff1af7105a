"""Reads settings files of every kind: pipelines, pools, servers, proxies and deployments."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from idlegap.connections.settings import hikari
from idlegap.connections.settings.by_name import read_by_name
from idlegap.connections.settings.deployments import CONTAINER, Part, parts_of
from idlegap.connections.settings.includes import Files
from idlegap.connections.settings.kinds import (
    files_in_project,
    holds_a_pipeline,
    is_of_spring,
    is_source_code,
    may_hold_settings,
    reader_for,
)
from idlegap.connections.settings.literals import SourceFile
from idlegap.connections.settings.nginx import for_the_pinned_version
from idlegap.connections.settings.parsed import Listener, Pool, Settings
from idlegap.connections.settings.python_pools import for_the_pinned_django, without_bare_addresses
from idlegap.connections.settings.unrecognised import unrecognised_in
from idlegap.core.errors import IdlegapError, collect_errors
from idlegap.io.files import read_text
from idlegap.logstash.config.grammar import looks_like_logstash
from idlegap.logstash.config.reader import LARGEST_SETTINGS_FILE, PipelineReader

_YAML = (".yml", ".yaml")


class _SettingsReader(PipelineReader):
    """A pipeline reader that also reads the settings of pools, servers and proxies."""

    def __init__(self, folder: Path, changed: Mapping[str, str]) -> None:
        super().__init__(folder, changed)
        self.pools: list[Pool] = []
        self.listeners: list[Listener] = []
        self.overrides: list[Pool] = []  # Spring's settings from containers' variables and flags
        self.sources: dict[SourceFile, Path] = {}  # what is searched for the names of settings
        self.source_files: list[str] = []
        self.skipped_folders: list[str] = []

    def _keep(self, parsed: Sequence[Pool | Listener]) -> None:
        self.pools += [pool for pool in parsed if isinstance(pool, Pool)]
        self.listeners += [listener for listener in parsed if isinstance(listener, Listener)]

    def _parse(self, path: Path, part: Part) -> bool:
        """Read a file, or a file that is embedded in it, with the parser for its kind. Return whether there is one."""
        inner = path.with_name(part.name)
        if (read := reader_for(inner, part.text)) is None:
            return False
        self.text(path)
        files = Files(
            lambda file: part.text if file == inner else self.text(file),
            lambda file: self.label(path if file == inner else file),
        )
        parsed = read(files, inner)
        missing = tuple(files.missing)
        self._keep(
            [replace(one, unknown=one.unknown + missing) if isinstance(one, Listener) else one for one in parsed]
        )
        return True

    def _add_part(self, path: Path, part: Part) -> None:
        label = self.label(path)
        if part.name == CONTAINER:
            self.overrides += hikari.read_pools([hikari.overrides_in(part.text, label)], [])
        elif is_of_spring(part.name) and part.name != path.name:
            self.pools += hikari.read_pools(hikari.read_entries(part.text, label, part.name), [])
        elif self._parse(path, part) and not part.name.endswith(".py"):
            return
        self.sources[SourceFile.of(label, part.name, part.text)] = path

    def _add_file(self, path: Path) -> None:
        """Read a file that holds no pipeline."""
        if path.stat().st_size > LARGEST_SETTINGS_FILE:
            raise IdlegapError(f"{self.label(path)}: a settings file may have up to 4 MB.")
        text = self.texts.get(self.label(path)) or read_text(path)
        if path.suffix.lower() not in _YAML:
            self._add_part(path, Part(path.name, text))
            return
        parts = [Part(path.name, text)]
        with suppress(IdlegapError):  # a Helm template is not YAML yet, but its names can still be searched
            parts = parts_of(text, path.name, self.label(path))
        *inner_parts, rest = parts
        for part in inner_parts:
            if part.name == CONTAINER or not looks_like_logstash(part.text):
                self._add_part(path, part)
        self.sources[SourceFile.of(self.label(path), path.name, rest.text)] = path

    def add_pools(self, path: Path) -> None:
        # In Spring, a profile's file overrides the main file.
        bases = sorted(path.parent.glob("application.*")) if path.stem.startswith("application-") else []
        base_entries = [
            entry for base in bases for entry in hikari.read_entries(self.text(base), self.label(base), base.name)[0]
        ]
        self.pools += hikari.read_pools(hikari.read_entries(self.text(path), self.label(path), path.name), base_entries)
        self._add_file(path)

    def add_timers(self, path: Path) -> bool:
        """Read the file unless it is a pipeline, and return whether it was read."""
        text = self.text(path)
        # A file named like a pipeline and of no other kind goes to Logstash's parser, whose errors name the line.
        may_be_a_pipeline = looks_like_logstash(text) or ("=>" in text and path.suffix.lower() == ".conf")
        if may_be_a_pipeline and not reader_for(path, text) and path.suffix.lower() != ".py":
            return False
        self._add_file(path)
        self.skipped_files.append(self.label(path))
        return True

    def _add_deeper_pipelines(self, folder: Path, files: list[Path]) -> None:
        """Read each pipeline below a folder as if its own folder had been named. Lists of pipelines go first."""
        found = sorted(filter(holds_a_pipeline, files), key=lambda file: file.name != "pipelines.yml")
        for file in found:
            if self.label(file) in map(self.label, self.inputs):
                continue
            with collect_errors(self.problems):
                if file.suffix.lower() in _YAML:
                    self.add_yaml(file)
                elif file.parent != folder and looks_like_logstash(read_text(file)):
                    super().add_folder(file.parent)

    def add_folder(self, folder: Path) -> None:
        """Read a project's folder, with its subfolders."""
        super().add_folder(folder)
        files, skipped = files_in_project(folder)
        self.skipped_folders += map(self.label, skipped)
        self.source_files += map(self.label, filter(is_source_code, files))
        self._add_deeper_pipelines(folder, files)
        main_programs: set[str] = set()
        for file in files:
            is_at_the_top, earlier = file.parent == folder, len(self.listeners)
            with collect_errors(self.problems):
                if file in self.inputs or not may_hold_settings(file, is_at_the_top):
                    continue
                if is_of_spring(file.name):
                    self.add(file)
                elif file.suffix.lower() in (".conf", ".cfg") and looks_like_logstash(read_text(file)):
                    self.skipped_files.append(self.label(file))
                else:
                    self._add_file(file)
            added = self.listeners[earlier:]
            if is_at_the_top and file.suffix.lower() not in _YAML:
                main_programs |= {listener.who for listener in added}
            elif file.suffix.lower() not in _YAML:  # a program's main file includes every other file that is in force
                self.listeners[earlier:] = [listener for listener in added if listener.who not in main_programs]

    def finish(self) -> None:
        """Read by name what has no parser, once every file has been seen."""
        with_a_parser = {(pool.plugin.file, pool.stack) for pool in self.pools}
        self._keep(
            [
                item
                for item in read_by_name(list(self.sources))
                if not (isinstance(item, Pool) and (item.plugin.file, item.stack) in with_a_parser)
            ]
        )
        uses_flask_sqlalchemy = any("flask_sqlalchemy" in source.text for source in self.sources)
        self.pools = without_bare_addresses(hikari.with_overrides(self.pools, self.overrides), uses_flask_sqlalchemy)
        texts = [*(one.text for one in self.sources), *self.texts.values()]
        self.pools = for_the_pinned_django(for_the_pinned_version(self.pools, texts), texts)


def read_settings(patterns: Sequence[str], folder: Path, changed: Mapping[str, str] | None = None) -> Settings:
    """Read the files and folders that these patterns name. `changed` has texts to read in place of some files."""
    reader = _SettingsReader(folder, changed or {})
    pipelines = reader.read(patterns)
    reader.finish()
    unrecognised = tuple(dict.fromkeys(unrecognised_in(list(reader.sources), [*reader.pools, *reader.listeners])))
    if not (pipelines or reader.pools or reader.unreadable or reader.listeners or unrecognised):
        raise IdlegapError(
            f"{', '.join(patterns)}: no pipeline, pool, server or proxy that idlegap knows is set up in there. "
            "`idlegap drill URL` tests any service, without reading its settings. " + " ".join(reader.problems)
        )
    used = {setting.file for setting in unrecognised} | {listener.file for listener in reader.listeners}
    used |= {setting.file for pool in reader.pools for setting in pool.plugin.settings.values()}
    for source, path in reader.sources.items():
        if source.label in used:
            reader.text(path)
    pipeline_files = set(reader.texts) - {source.label for source in reader.sources}
    return Settings(
        pipelines=pipelines,
        pools=tuple(reader.pools),
        unreadable=tuple(reader.unreadable),
        inputs=tuple(reader.inputs.values()),
        texts=reader.texts,
        listeners=tuple(reader.listeners),
        passed_over=tuple(dict.fromkeys(name for name in reader.skipped_files if name not in used | pipeline_files)),
        problems=tuple(dict.fromkeys(reader.problems)),
        unrecognised=unrecognised,
        source_files=tuple(name for name in reader.source_files if name not in pipeline_files or name in used),
        skipped_folders=tuple(reader.skipped_folders),
    )
