"""A Logstash pipeline and a HikariCP pool, as parsed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from idlegap.model.observations import Input


@dataclass(frozen=True)
class Setting:
    value: Any  # with variables filled in; None where a file that it names cannot be read
    file: str
    line: int
    written: Any = None

    @property
    def is_known(self) -> bool:
        return self.value is not None and not re.search(r"\$\{[\w.-]+\}", str(self.value))


@dataclass(frozen=True, eq=False)
class Plugin:
    name: str
    file: str
    line: int
    settings: dict[str, Setting] = field(default_factory=dict)

    def get(self, name: str, default: Any = None) -> Any:
        return self.settings[name].value if name in self.settings else default

    def items(self, name: str, default: tuple[str, ...] = ()) -> list[str]:
        value = self.get(name, default)
        return [str(one) for one in value] if isinstance(value, list | tuple) else [str(value)]

    def is_on(self, name: str) -> bool:
        return str(self.get(name)).lower() == "true"

    def knows(self, *names: str) -> bool:
        return all(self.settings[name].is_known for name in names if name in self.settings)


# An operator with its operands: ("and", a, b), ("not", a), ("in", x, y), ("==", x, y), ("is", x).
# An operand is ("field", "a.b") or ("value", ...).
Condition = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Branch:
    """if, else if, else. The else has no condition."""

    arms: tuple[tuple[Condition | None, tuple["Plugin | Branch", ...]], ...]


Steps = tuple[Plugin | Branch, ...]


def plugins(steps: Steps, *names: str) -> Iterator[Plugin]:
    for step in steps:
        if isinstance(step, Branch):
            for _, inner in step.arms:
                yield from plugins(inner, *names)
        elif step.name in names or not names:
            yield step


@dataclass(frozen=True)
class Pipeline:
    inputs: Steps
    filters: Steps
    outputs: Steps


@dataclass(frozen=True)
class Pool:
    """Its plugin's settings are named in lower case, without dashes: `maxlifetime`, `url`."""

    plugin: Plugin
    fix_format: str  # how this file spells a setting, with {name} and {value}
    uses_dashes: bool


@dataclass(frozen=True)
class Settings:
    pipelines: tuple[Pipeline, ...]
    pools: tuple[Pool, ...]
    unreadable: tuple[Setting, ...]
    inputs: tuple[Input, ...]
