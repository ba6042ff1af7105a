"""Works out which program a settings file is for, from its contents or else from its name."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from idlegap.connections.settings import haproxy, nginx, python_pools, servers
from idlegap.connections.settings.includes import Files
from idlegap.connections.settings.parsed import Listener, Pool
from idlegap.core.errors import IdlegapError
from idlegap.io.files import read_text
from idlegap.logstash.config.grammar import looks_like_logstash
from idlegap.logstash.config.reader import LARGEST_SETTINGS_FILE, NOT_TEXT

Reader = Callable[[Files, Path], Sequence[Listener | Pool]]
_PYTHON_POOL_HINT = re.compile(
    r"create_(?:async_)?engine|engine_from_config|SQLALCHEMY_|DATABASES|engine_options|dj_database_url|import \*"
)
_CODE = r"\.(?:[cm]?[jt]s|go|java|kt|scala|rb|php|cs|rs|exs?|tf|sh|sql|xml)"
_MAY_HOLD_SETTINGS = re.compile(
    r"(?!.*(?:\.min\.js|\.d\.ts|[._](?:test|spec)\.\w+|-lock\.yaml)$)"
    r"(?:[^.].*\.(?:cnf|conf|cfg|ini|toml|properties|ya?ml|xml|tf|tfvars|hcl|sh|service|sql|env"
    r"|py|[cm]?[jt]s|go|java|kt|scala|rb|php|cs|rs|exs?|prisma)"
    r"|.*Dockerfile.*|Procfile|Pipfile|requirements.*\.txt|\.env(?:\.prod\w*)?|(?:appsettings|config|database|ormconfig).*\.json)"
)
# Other people's code, a program's tests, and copies of files that are read where they were written.
_SKIPPED_FOLDERS = re.compile(
    r"\..*|__pycache__|node_modules|site-packages|tests?|testdata|spec|migrations|target|dist|vendor|static|public"
)
_IN_A_GENERATED_FOLDER = ("pyvenv.cfg", "conda-meta", "classes/java", "classes/kotlin")
_NOT_WORTH_NAMING = (".git", ".idlegap", "__pycache__")
_SOURCE = re.compile(
    r"\.(?:py|[cm]?[jt]sx?|go|java|kt|scala|groovy|clj|rb|php|cs|fs|rs|exs?|erl|pl|c|cc|cpp|swift|dart|lua)"
)
_READS_A_DATABASE = re.compile(r"\bjdbc(?:_streaming)?\s*\{")
MAX_FILES = 50_000  # a project has fewer; a whole disk would take minutes
# Each row has a reader, a pattern for the names of its files, and a pattern for a line that only those files have.
_KINDS: tuple[tuple[Reader, str, str], ...] = (
    (servers.read_pgbouncer, r"pgbouncer.*\.ini", r"\[pgbouncer\]"),
    (servers.read_mysql, r".*\.cnf|my\.ini", r"\[(?:mysqld|mariadbd?)(?:-[\d.]+)?\]"),
    (python_pools.read_sqlalchemy_ini, "", r"sqlalchemy\.(?:url|pool_\w+) *="),
    (nginx.read_nginx, r"nginx.*\.conf", r"(?:http|stream|events|server|upstream [\w.-]+)\s*\{"),
    (
        haproxy.read_haproxy,
        r"haproxy.*\.(?:cfg|conf)",
        r"(?:defaults|(?:frontend|listen) +[\w.:-]+)[ \t]*(?:#|\r?$|from )",
    ),
    (servers.read_redis, r"(?:redis|valkey).*\.conf", r"(?:tcp-keepalive|appendonly|maxmemory|protected-mode) +\w"),
    (servers.read_postgresql, r"postgres.*\.conf", r"(?:idle_session_timeout|listen_addresses|shared_buffers)\b"),
)


def reader_for(path: Path, text: str) -> Reader | None:
    """Return the reader for this file, or None if it is a Logstash pipeline or of no known kind.

    Contents are checked before names, because a pipeline is often named after its database, such as postgres.conf.
    """
    if path.suffix.lower() == ".py":
        return python_pools.read_python if _PYTHON_POOL_HINT.search(text) else None
    if re.fullmatch(_CODE, path.suffix.lower()):
        return None
    if looks_like_logstash(text):
        return None
    by_text = (reader for reader, _, line in _KINDS if re.search(rf"(?m)^[ \t]*(?:{line})", text))
    by_name = (reader for reader, names, _ in _KINDS if re.fullmatch(names, path.name.lower()))
    return next(by_text, None) or next(by_name, None)


def is_of_spring(name: str) -> bool:
    return name.lower().startswith("application") and name.lower().endswith((".properties", ".yml", ".yaml"))


def _is_named_like_settings(path: Path) -> bool:
    is_a_list_of_packages = path.parent.name == "requirements" and path.suffix == ".txt"
    return is_a_list_of_packages or _MAY_HOLD_SETTINGS.fullmatch(path.name) is not None


def may_hold_settings(path: Path, is_at_the_top: bool) -> bool:
    """Return whether a file found in a folder is worth reading. At the top, any name may be a server's file."""
    is_small = path.is_file() and path.stat().st_size <= LARGEST_SETTINGS_FILE
    if _is_named_like_settings(path):
        return is_small or path.suffix.lower() in (
            ".cnf",
            ".conf",
            ".cfg",
            ".ini",
        )  # larger code is generated, or is data
    return is_at_the_top and is_small and not path.suffix and not path.name.startswith(".")


def is_source_code(path: Path) -> bool:
    return _SOURCE.fullmatch(path.suffix.lower()) is not None


def holds_a_pipeline(path: Path) -> bool:
    """Return whether the file has a Logstash pipeline that reads a database, or lists pipelines, whatever its name."""
    if is_source_code(path) or path.suffix.lower() in NOT_TEXT or path.stat().st_size > LARGEST_SETTINGS_FILE:
        return False
    with suppress(IdlegapError):  # a file that is not text
        text = read_text(path)
        return "pipeline.id" in text if path.name == "pipelines.yml" else bool(_READS_A_DATABASE.search(text))
    return False


def _is_skipped(folder: Path) -> bool:
    is_generated = any((folder / name).exists() for name in _IN_A_GENERATED_FOLDER)
    return is_generated or _SKIPPED_FOLDERS.fullmatch(folder.name) is not None


def files_in_project(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the files in a folder and its subfolders, from the top down, and the subfolders that were skipped."""
    files: list[Path] = []
    skipped: list[Path] = []
    for parent, folders, names in os.walk(folder):
        unread = sorted(name for name in folders if _is_skipped(Path(parent, name)))
        folders[:] = sorted(set(folders) - set(unread))
        skipped += [Path(parent, name) for name in unread if name not in _NOT_WORTH_NAMING]
        files += filter(Path.is_file, (Path(parent, name) for name in sorted(names)))
        if len(files) > MAX_FILES:
            raise IdlegapError(f"{folder}: it holds over {MAX_FILES:,} files. Name the ones to read.")
    return files, skipped
