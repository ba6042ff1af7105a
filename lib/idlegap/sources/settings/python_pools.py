"""SQLAlchemy's engines and Django's databases."""

import ast
import warnings
from collections.abc import Iterator
from pathlib import Path

from idlegap.model.errors import IdlegapError
from idlegap.model.pipeline import Plugin, Pool, Setting
from idlegap.model.protocols import Endpoint, protocol_of
from idlegap.model.timer_settings import FLASK_MYSQL_RECYCLE, settings_of
from idlegap.sources.settings.includes import Files
from idlegap.sources.settings.python_values import Module, Options, last_name
from idlegap.sources.settings.servers import entries

_ENGINES = ("create_engine", "create_async_engine")
_DJANGO = ("CONN_MAX_AGE", "CONN_HEALTH_CHECKS")


def _address_only(url: str) -> str:
    """No password is kept."""
    place = Endpoint.of(url)
    return f"{place.protocol}://{place.host}/{place.database}" if place.protocol else ""


class _Reader:
    def __init__(self, module: Module, file: str) -> None:
        self.module, self.file = module, file

    def pool(self, stack: str, node: ast.expr, options: Options, url: str) -> Pool:
        settings = {"url": Setting(_address_only(url), self.file, node.lineno)}
        for row in settings_of(stack):
            if value := options.given.get(row.name):
                settings[row.name.lower()] = Setting(self.module.constant(value), self.file, value.lineno)
            elif options.may_have_more:
                settings[row.name.lower()] = Setting(None, self.file, node.lineno)
        if last_name(options.given.get("poolclass", node)) == "NullPool":  # it keeps no connection
            settings["pool_recycle"] = Setting("0", self.file, node.lineno)
        if stack == "Flask-SQLAlchemy" and protocol_of(url) == "mysql":
            settings.setdefault("pool_recycle", Setting(str(FLASK_MYSQL_RECYCLE), self.file, node.lineno))
        return Pool(Plugin("pool", self.file, node.lineno, settings), stack=stack)

    def _named(self, name: str) -> list[ast.expr]:
        """The values that are assigned to this name, or given for it as a keyword or a key."""
        found = [value for target, value in self.module.assignments if last_name(target) == name]
        for node in ast.walk(self.module.tree):
            if isinstance(node, ast.Call | ast.Dict) and (value := self.module.options(node).given.get(name)):
                found.append(value)
        return list(dict.fromkeys(found))

    def engines(self) -> Iterator[Pool]:
        for node in ast.walk(self.module.tree):
            if isinstance(node, ast.Call) and last_name(node.func) in _ENGINES:
                options = self.module.options(node)
                url = self.module.url_in(node.args[0] if node.args else options.given.get("url"))
                yield self.pool("SQLAlchemy", node, options, url)

    def flask(self) -> Iterator[Pool]:
        places = self._named("SQLALCHEMY_DATABASE_URI")
        urls = [self.module.url_in(place) for place in places]
        url = next((url for url in urls if protocol_of(url) != "sqlite"), "".join(urls[:1]))
        given = [*self._named("SQLALCHEMY_ENGINE_OPTIONS"), *self._named("engine_options")]
        for node in given:
            options = self.module.options(node, depth=1)
            options.may_have_more |= self.module.is_changed_in_place("SQLALCHEMY_ENGINE_OPTIONS")
            yield self.pool("Flask-SQLAlchemy", node, options, url)
        if places and not given:
            yield self.pool("Flask-SQLAlchemy", places[0], Options(), url)

    def _later_changes(self, alias: str | None) -> dict[str, ast.expr]:
        """Such as DATABASES["default"]["CONN_MAX_AGE"] = 60. One under a condition may or may not be made."""
        always = [node.value for node in self.module.tree.body if isinstance(node, ast.Assign)]
        changes: dict[str, ast.expr] = {}
        for target, value in self.module.assignments:
            if isinstance(target, ast.Subscript) and last_name(target) in _DJANGO:
                is_by_alias = isinstance(target.value, ast.Subscript)
                if not is_by_alias or alias in (None, last_name(target.value)):
                    changes[last_name(target)] = value if value in always else target
        return changes

    def _django(self, node: ast.expr, alias: str | None) -> Pool:
        module, later = self.module, self._later_changes(alias)
        if isinstance(node, ast.Call) and last_name(node.func) in ("config", "parse"):
            options = module.options(node)
            options.given |= {name.lower(): value for name, value in later.items()}
            return self.pool("dj-database-url", node, options, module.url_in(node))
        options = module.options(node, depth=1)
        options.given |= later
        engine, host, name = (module.constant(options.given.get(key, node)) or "" for key in ("ENGINE", "HOST", "NAME"))
        pool = self.pool("Django", node, options, f"{engine}://{host}/{name}" if engine else module.url_in(node))
        own_pool = module.options(options.given["OPTIONS"], 1).given.get("pool") if "OPTIONS" in options.given else None
        if own_pool and module.constant(own_pool) != "False":  # its connections outlive the request
            pool.plugin.settings["conn_max_age"] = Setting("None", self.file, own_pool.lineno)
        return pool

    def django(self) -> Iterator[Pool]:
        places: dict[ast.expr, str | None] = {}
        for target, value in self.module.assignments:
            if last_name(target) == "DATABASES":
                places |= {self.module.resolved(own): alias for alias, own in self.module.options(value).given.items()}
            elif isinstance(target, ast.Subscript) and last_name(target.value) == "DATABASES":
                places[self.module.resolved(value)] = last_name(target)
        for call in ast.walk(self.module.tree):
            if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
                continue
            owner = call.func.value
            if last_name(owner) == "dj_database_url":
                places.setdefault(call, None)
            elif call.func.attr == "update" and call.args and "DATABASES" in ast.dump(owner):
                places[self.module.resolved(call.args[0])] = last_name(owner)
        yield from (self._django(node, alias) for node, alias in places.items())
        if not places and (later := self._later_changes(None)):  # the rest is in a file that this one imports
            yield self.pool("Django", next(iter(later.values())), Options(later, may_have_more=True), "")


def read_python(files: Files, path: Path) -> list[Pool]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of the file's own style
            tree = ast.parse(files.text(path))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = getattr(error, "lineno", None) or 1
        raise IdlegapError(f"{files.label(path)}, line {line}: this is not Python that can be read.") from None
    reader = _Reader(Module(tree), files.label(path))
    pools = (*reader.engines(), *reader.flask(), *reader.django())
    return [pool for pool in pools if protocol_of(pool.plugin.get("url")) != "sqlite"]


def read_sqlalchemy_ini(files: Files, path: Path) -> list[Pool]:
    """As `engine_from_config` reads it."""
    own = {
        name.removeprefix("sqlalchemy."): setting for _, name, setting in entries(files, path) if "sqlalchemy." in name
    }
    url = own.get("url") or files.setting("", path, 1)
    own["url"] = Setting(_address_only(url.value), url.file, url.line)
    is_a_file = protocol_of(url.value) == "sqlite"
    return [] if is_a_file else [Pool(Plugin("pool", url.file, url.line, own), stack="SQLAlchemy")]
