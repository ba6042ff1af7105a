"""The records of the table of clients: a client, and a fix."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from string import Template
from typing import Literal

from idlegap.core.display.language import N_
from idlegap.core.timers import CutKind, TimerSetting

LIFETIME_SHARE = 0.8  # of the cut-off, since a pool renews a connection a little late
LONGEST_LIFETIME = 1800  # a longer one gains nothing, and a new firewall could undercut it
SERVER_MARGIN_SECONDS = 5  # by which a web server should outlast the proxy in front of it
JAVASCRIPT = r".*\.[cm]?[jt]s"  # the names of its files


IN_THE_CALL, IN_THE_OPTIONS = N_("It goes in the call to {name}."), N_("It goes in the options of {name}.")
IN_THE_PLACE = N_("It goes in {name}.")


@dataclass(frozen=True)
class Fix:
    """Lines to add to a client's settings. `is_tested` means that `make remedies` runs exactly these lines.

    `template` may use these times. `$seconds` and `$milliseconds` are a lifetime below the cut-off. `$sweep_seconds`
    and `$sweep_milliseconds` are a tenth of that. `$longer_seconds` and `$longer_milliseconds` are above the cut-off.
    """

    template: str
    is_tested: bool = True
    caution: str = ""  # a sentence for whoever pastes the fix

    def lines(self, cutoff: float, shortest_lifetime: float = 0) -> str:
        """Return the lines, with times that suit this cut-off in seconds."""
        lifetime = max(min(cutoff * LIFETIME_SHARE, LONGEST_LIFETIME), shortest_lifetime)
        lifetime = math.floor(lifetime) or round(lifetime, 1)
        longer = math.ceil(min(cutoff, 10**6)) + SERVER_MARGIN_SECONDS
        times = {"": lifetime, "sweep_": lifetime / 10, "longer_": longer}
        values = {f"{name}seconds": f"{seconds:.10g}" for name, seconds in times.items()}
        values |= {f"{name}milliseconds": str(round(seconds * 1000)) for name, seconds in times.items()}
        return Template(self.template).substitute(values)


@dataclass(frozen=True)
class Client:
    """A pool, a driver or a web server: how to recognise it, its settings, and its fixes."""

    name: str
    in_errors: str = ""  # a pattern that matches its errors or its stack frames
    role: Literal["pool", "proxy", "web server"] = "pool"  # a proxy is the client of a web server
    protocol: str = ""  # empty for a pool that serves any database
    # `review` finds it where a file whose name matches `file_names` has text that matches `in_files`. Clients with a
    # parser of their own, such as Django, leave `file_names` empty.
    file_names: str = ""
    in_files: str = ""
    settings: tuple[TimerSetting, ...] = ()
    # Where other objects have a setting of the same name, the text before this client's own must end like this.
    before_a_setting: str = ""
    not_beside: str = ""  # a pattern; if any file matches it, `in_files` finds that other program
    each_server: str = ""  # a pattern that matches once for each web server that a file starts
    other_settings: tuple[str, ...] = ()  # names that look like timers, but cannot make a guard come too late
    survives: tuple[CutKind, ...] = ()  # the cuts that it handles with its default settings
    may_survive_more: bool = False  # with some versions or options, which `review` cannot see
    fixes: Mapping[CutKind, Fix] = field(default_factory=dict)
    where: str = ""  # a sentence on where the lines of a fix go, with `{name}` for `place`
    place: str = ""
    shortest_lifetime: float = 0  # it ignores a lifetime below this many seconds
    # An error does not show whether the service is this client or its `twin`, which needs another fix.
    twin: str = ""
    applies_if: str = ""  # a sentence that tells this client from its twin
    closes_soon: bool = False  # by default, it closes an idle connection within seconds
    tcp_keepalive: float | None = None  # the idle seconds after which it sends one, by default
    wait_timeout: float | None = None  # what it sets for its own session on MySQL, by default

    @property
    def is_a_pool(self) -> bool:
        return self.role == "pool"

    @property
    def is_tested(self) -> bool:
        return bool(self.fixes) and all(fix.is_tested for fix in self.fixes.values())

    def fix_for(self, cut: CutKind | None) -> Fix:
        """Return the fix for this kind of cut. The fix for silence covers every kind, so it is the fallback."""
        return self.fixes.get(cut or "silence") or self.fixes.get("silence") or self.fixes["close"]

    def can_renew_before(self, cutoff: float) -> bool:
        """Return whether the client accepts a lifetime below this cut-off."""
        return self.shortest_lifetime < cutoff
