"""The parsed contents of settings files: pipelines, pools, servers and proxies."""

from dataclasses import dataclass, field

from idlegap.core.inputs import Input
from idlegap.core.timers import Timer
from idlegap.logstash.pipeline import Pipeline, Plugin, Setting


@dataclass(frozen=True)
class Pool:
    """A client's connection pool, with its settings held in a `Plugin` so that it can be treated like a lookup.

    The settings are named in lower case, without dashes: `maxlifetime`, `url`.
    """

    plugin: Plugin
    fix_format: str = ""  # how a setting is written in this file, with {name} and {value}
    uses_dashes: bool = False  # names are written as `max-lifetime`, not `maxLifetime`
    stack: str = "HikariCP"  # its name in the table of clients
    is_found_by_name: bool = False  # its file was only searched, so a setting may belong to something else
    is_only_an_address: bool = False  # the file gives a URL, and may leave making the pool to another file
    remark: str = ""  # added to any finding about it
    tcp_keepalive: float | None = None  # the idle seconds after which the client sends one


@dataclass(frozen=True)
class Listener:
    """A server, or one listener of a proxy."""

    who: str  # the program, such as "HAProxy"
    file: str
    protocol: str  # empty for a proxy that could carry any protocol
    ports: tuple[int, ...]
    timers: tuple[Timer, ...]
    unknown: tuple[Setting, ...]  # values and included files that could not be read
    hides_server_limit: bool = False  # it opens its own connections, so the server's limit does not affect clients
    line: int = 0  # where it is set up, if its file holds other things too

    @property
    def is_a_proxy(self) -> bool:
        return self.who in ("HAProxy", "nginx", "PgBouncer")


@dataclass(frozen=True)
class Settings:
    """Everything that was read from a set of settings files."""

    pipelines: tuple[Pipeline, ...]
    pools: tuple[Pool, ...]
    unreadable: tuple[Setting, ...]
    inputs: tuple[Input, ...]
    texts: dict[str, str] = field(default_factory=dict)  # each file's text, by the file name that spans use
    listeners: tuple[Listener, ...] = ()
    passed_over: tuple[str, ...] = ()  # skipped files, which hold no settings of a known kind
    problems: tuple[str, ...] = ()  # errors from files that were found by searching a folder
    unrecognised: tuple[Setting, ...] = ()  # the names of timers and pools that were seen, but not understood
    source_files: tuple[str, ...] = ()  # the programs' source files that were found in folders
    skipped_folders: tuple[str, ...] = ()
