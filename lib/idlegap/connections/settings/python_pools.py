"""Reads the pool settings of SQLAlchemy, Flask-SQLAlchemy and Django, without running any code."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from idlegap.connections.settings.includes import Files
from idlegap.connections.settings.parsed import Pool
from idlegap.connections.settings.python_uses import is_used_once
from idlegap.connections.settings.python_values import Module, Options, last_name
from idlegap.connections.settings.servers import entries
from idlegap.connections.timer_settings import FLASK_MYSQL_RECYCLE, settings_of
from idlegap.core.errors import IdlegapError
from idlegap.core.protocols import Endpoint, protocol_of
from idlegap.logstash.pipeline import Plugin, Setting

_ENGINES = ("create_engine", "create_async_engine")
_DJANGO_SETTINGS = ("CONN_MAX_AGE", "CONN_HEALTH_CHECKS")
# As in requirements.txt, pyproject.toml or a Pipfile: Django==3.2.25, django = "^3.2", or Django>=3.2,<4.
_DJANGO_BEFORE_4_1 = re.compile(
    r"""(?im)(?:^|["'])[ \t]*django(?:\[\w+\])?(?: *= *["'])? *"""
    r"(?:(?:==|~=|\^|~) *[123]\.|== *4\.0\b|(?:>=? *[\d.]+ *, *)?< *(?:[123]\b|4\.[01]\b(?!\.[1-9])|4\b(?!\.)))"
)


def _address_only(url: str) -> str:
    """Return the URL's protocol, user, host and database, so that no password is kept."""
    endpoint = Endpoint.of(url)
    login = f"{endpoint.user}@" if endpoint.user else ""
    return f"{endpoint.protocol}://{login}{endpoint.host}/{endpoint.database}" if endpoint.protocol else ""


class _Reader:
    """A finder of pools in one Python module. `file_of` maps each node to the file that it came from."""

    def __init__(self, module: Module, file_of: dict[ast.AST, str]) -> None:
        self.module, self.file_of = module, file_of

    def _setting(self, value: str | None, node: ast.expr) -> Setting:
        return Setting(value, self.file_of[node], node.lineno)

    def pool(self, stack: str, node: ast.expr, options: Options, url: str) -> Pool:
        """Return a pool with these options. A missing option is unknown if `options` may be incomplete."""
        settings = {"url": self._setting(_address_only(url), node)}
        for definition in settings_of(stack):
            if value := options.given.get(definition.name):
                settings[definition.name.lower()] = self._setting(self.module.constant(value), value)
            elif options.may_have_more:
                settings[definition.name.lower()] = self._setting(None, node)
        if last_name(options.given.get("poolclass", node)) == "NullPool":  # NullPool keeps no connection
            settings["pool_recycle"] = self._setting("0", node)
        if stack == "Flask-SQLAlchemy" and url.startswith("mysql"):  # a mariadb:// URL gets no such default
            settings.setdefault("pool_recycle", Setting(str(FLASK_MYSQL_RECYCLE), self.file_of[node], line=0))
        plugin = Plugin("pool", self.file_of[self.module.tree], node.lineno, settings)
        return Pool(plugin, stack=stack, tcp_keepalive=self._tcp_keepalive(options))

    def _tcp_keepalive(self, options: Options) -> float | None:
        """Return libpq's `keepalives_idle`, if these options give it to the driver."""
        for_the_driver = options.given.get("connect_args") or options.given.get("OPTIONS")
        value = self.module.options(for_the_driver, depth=1).given.get("keepalives_idle") if for_the_driver else None
        seconds = (self.module.constant(value) or "") if value else ""
        return float(seconds) if seconds.isdecimal() else None

    def _is_no_address(self, node: ast.expr | None) -> bool:
        return node is not None and self.module.constant(node) in ("", "None")

    def _values_of(self, name: str) -> list[ast.expr]:
        """Return the values that are assigned to this name, or given for it as a keyword or a dictionary key."""
        values = [value for target, value in self.module.assignments if last_name(target) == name]
        for node in ast.walk(self.module.tree):
            if isinstance(node, ast.Call | ast.Dict) and (value := self.module.options(node).given.get(name)):
                values.append(value)
        return list(dict.fromkeys(values))

    def engines(self) -> Iterator[Pool]:
        """Yield a pool for each call that creates a SQLAlchemy engine."""
        for node in ast.walk(self.module.tree):
            if isinstance(node, ast.Call) and last_name(node.func) in _ENGINES:
                options = self.module.options(node)
                address = node.args[0] if node.args else options.given.get("url")
                if not (self._is_no_address(address) or is_used_once(node, self.module.tree)):
                    yield self.pool("SQLAlchemy", node, options, self.module.url_in(address))
            elif isinstance(node, ast.Call) and last_name(node.func).endswith("engine_from_config"):
                yield self.pool("SQLAlchemy", node, Options(self.module.options(node).given, may_have_more=True), "")

    def _flask_pool(self, node: ast.expr, given: ast.expr | None, url: str, may_inherit: bool = False) -> Pool:
        options = self.module.options(given, depth=1) if given else Options(may_have_more=may_inherit)
        options.may_have_more |= self.module.is_changed_in_place("SQLALCHEMY_ENGINE_OPTIONS")
        return replace(self.pool("Flask-SQLAlchemy", given or node, options, url), is_only_an_address=not given)

    def flask(self) -> Iterator[Pool]:
        """Yield the pools of Flask-SQLAlchemy.

        Each settings class counts as a separate application. Each bind is a separate engine, which inherits no options.
        """
        module = self.module
        uris = [uri for uri in self._values_of("SQLALCHEMY_DATABASE_URI") if not self._is_no_address(uri)]
        given = [*self._values_of("SQLALCHEMY_ENGINE_OPTIONS"), *self._values_of("engine_options")]
        outside_classes = [node for node in given if module.class_of(node) is None]
        used = set()
        for uri in uris:
            classes, all_bases_known = module.ancestry(module.class_of(uri))
            inherited = [node for owner in classes for node in given if module.class_of(node) is owner][:1]
            used |= {*inherited, *outside_classes}
            applying: list[ast.expr | None] = [*(inherited or outside_classes)] or [None]
            yield from (self._flask_pool(uri, node, module.url_in(uri), not all_bases_known) for node in applying)
        yield from (self._flask_pool(node, node, "") for node in given if node not in used)
        for binds in self._values_of("SQLALCHEMY_BINDS"):
            for bind in map(module.resolved, module.options(binds, depth=1).given.values()):
                yield self._flask_pool(bind, bind if isinstance(bind, ast.Dict) else None, module.url_in(bind))

    def _later_changes(self, alias: str | None) -> dict[str, ast.expr]:
        """Return the settings that are changed by assignments such as `DATABASES["default"]["CONN_MAX_AGE"] = 60`.

        A conditional assignment may not run, so its value is treated as unknown.
        """
        top = self.module.tree.body
        # A top-level `try` usually wraps an optional import, so its body counts as unconditional.
        tried = [inner for node in top if isinstance(node, ast.Try) for inner in node.body]
        unconditional = [node.value for node in (*top, *tried) if isinstance(node, ast.Assign)]
        changes: dict[str, ast.expr] = {}
        for target, value in self.module.assignments:
            if isinstance(target, ast.Subscript) and last_name(target) in _DJANGO_SETTINGS:
                is_by_alias = isinstance(target.value, ast.Subscript)
                if not is_by_alias or alias in (None, last_name(target.value)):
                    changes[last_name(target)] = value if value in unconditional else target
        return changes

    def _pool_option(self, options: Options, alias: str | None) -> ast.expr | None:
        """Return the value of "pool" in a database's OPTIONS, if it has one. An assignment may add it later."""
        module, driver_options = self.module, options.given.get("OPTIONS")
        pool = module.options(driver_options, depth=1).given.get("pool") if driver_options else None
        for target, value in module.assignments:
            written = ast.unparse(target)
            is_of_another = alias and written.startswith("DATABASES['") and f"['{alias}']" not in written
            if isinstance(target, ast.Subscript) and not is_of_another:
                if last_name(target) == "OPTIONS":
                    pool = module.options(value, depth=1).given.get("pool", pool)
                elif last_name(target) == "pool":
                    pool = value
        return None if pool is None or module.constant(pool) in ("False", "None") else pool

    def _djangos_own_pool(self, node: ast.expr, without_it: Pool) -> Pool:
        """Return psycopg_pool as Django runs it. It closes one connection in each `max_idle`, so it needs many."""
        options = Options() if self.module.constant(node) == "True" else self.module.options(node, depth=1)
        values = {name: self.module.constant(value) for name, value in options.given.items()}
        sizes = {"min_size": "4", "max_idle": "600", "max_size": "4"} | values
        try:
            until_all_are_closed = f"{float(sizes['max_idle'] or '') * (int(sizes['max_size'] or '') + 1):g}"
        except ValueError:
            until_all_are_closed = None
        settings = {
            "url": without_it.plugin.settings["url"],
            "min_size": self._setting(None if options.may_have_more else sizes["min_size"], node),
            "max_idle": self._setting(until_all_are_closed, node),
        }
        return replace(without_it, plugin=replace(without_it.plugin, settings=settings), stack="Django's pool")

    def _django_pool(self, node: ast.expr, alias: str | None) -> Pool:
        module, later = self.module, self._later_changes(alias)
        if isinstance(node, ast.Call) and last_name(node.func) in ("config", "parse"):
            options = module.options(node)
            options.given |= {name.lower(): value for name, value in later.items()}
            pool = self.pool("dj-database-url", node, options, module.url_in(node))
        else:
            options = module.options(node, depth=1)
            options.given |= later
            keys = ("ENGINE", "USER", "HOST", "NAME")
            engine, user, host, name = (module.constant(options.given.get(key, node)) or "" for key in keys)
            url = f"{engine}://{user}@{host}/{name}" if engine else module.url_in(node)
            pool = self.pool("Django", node, options, url)
        own_pool = self._pool_option(options, alias)
        return self._djangos_own_pool(own_pool, pool) if own_pool else pool

    def django(self) -> Iterator[Pool]:
        """Yield a pool for each of Django's databases, including those set up by dj-database-url."""
        aliases: dict[ast.expr, str | None] = {}
        for target, value in self.module.assignments:
            if last_name(target) == "DATABASES":
                aliases |= {
                    self.module.resolved(database): alias
                    for alias, database in self.module.options(value).given.items()
                }
            elif isinstance(target, ast.Subscript) and last_name(target.value) == "DATABASES":
                aliases[self.module.resolved(value)] = last_name(target)
        for call in ast.walk(self.module.tree):
            if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
                continue
            owner = call.func.value
            if last_name(owner) == "dj_database_url":
                aliases.setdefault(call, None)
            elif call.func.attr == "update" and call.args and "DATABASES" in ast.dump(owner):
                aliases[self.module.resolved(call.args[0])] = last_name(owner)
        yield from (self._django_pool(node, alias) for node, alias in aliases.items() if ast.unparse(node) != "{}")
        # The star imports that remain were not found. One that follows the databases may replace them all.
        imports = (
            node
            for node in ast.walk(self.module.tree)
            if isinstance(node, ast.ImportFrom) and node.names[0].name == "*"
        )
        if aliases:
            last = list(aliases)[-1]
            if any(self.file_of[node] == self.file_of[last] and node.lineno > last.lineno for node in imports):
                yield self.pool("Django", last, Options(may_have_more=True), "")
        elif later := self._later_changes(None):  # DATABASES itself is defined in an imported file
            yield self.pool("Django", next(iter(later.values())), Options(later, may_have_more=True), "")


def _parse_with_imports(files: Files, path: Path, file_of: dict[ast.AST, str], depth: int = 0) -> ast.Module:
    """Parse a Python file, replacing each `from neighbour import *` with that file's statements if it is found."""
    try:
        with warnings.catch_warnings(action="ignore"):  # warnings about the user's code are irrelevant here
            tree = ast.parse(files.text(path))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = getattr(error, "lineno", None) or 1
        raise IdlegapError(f"{files.label(path)}, line {line}: this is not Python that can be read.") from None
    nodes = list(ast.walk(tree))
    file_of |= dict.fromkeys(nodes, files.label(path))
    for body in (node.body for node in nodes if isinstance(node, ast.Module | ast.Try | ast.If)):
        for position, statement in reversed(list(enumerate(body))):
            if isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
                name = f"{(statement.module or '').rpartition('.')[2]}.py"
                for neighbour in files.included(name, path, statement.lineno, depth, is_optional=True):
                    body[position : position + 1] = _parse_with_imports(files, neighbour, file_of, depth + 1).body
    return tree


def read_python(files: Files, path: Path) -> list[Pool]:
    """Return the pools that a Python file configures, except those for SQLite."""
    file_of: dict[ast.AST, str] = {}
    reader = _Reader(Module(_parse_with_imports(files, path, file_of)), file_of)
    pools = (*reader.engines(), *reader.flask(), *reader.django())
    return [pool for pool in pools if protocol_of(pool.plugin.get("url")) != "sqlite"]


def without_bare_addresses(pools: list[Pool], uses_flask_sqlalchemy: bool) -> list[Pool]:
    """Drop each pool that is only an address, if another file makes the engine or gives its options."""
    makers = ("Flask-SQLAlchemy",) if uses_flask_sqlalchemy else ("Flask-SQLAlchemy", "SQLAlchemy")
    files_with_an_engine = {
        pool.plugin.file
        for pool in pools
        if pool.stack in makers and not pool.is_only_an_address and not pool.plugin.get("url")
    }
    return [pool for pool in pools if not (pool.is_only_an_address and files_with_an_engine - {pool.plugin.file})]


def for_the_pinned_django(pools: list[Pool], texts: Iterable[str]) -> list[Pool]:
    """Return the pools without Django's health checks, if the project pins a Django that is too old to have them."""
    of_django = [pool for pool in pools if pool.stack in ("Django", "dj-database-url")]
    if not of_django or not any(map(_DJANGO_BEFORE_4_1.search, texts)):
        return pools

    def without_checks(pool: Pool) -> Pool:
        settings = {name: value for name, value in pool.plugin.settings.items() if name != "conn_health_checks"}
        remark = "the project pins a Django before 4.1, which ignores CONN_HEALTH_CHECKS, so upgrade Django too"
        return replace(pool, plugin=replace(pool.plugin, settings=settings), remark=remark)

    return [without_checks(pool) if pool in of_django else pool for pool in pools]


def read_sqlalchemy_ini(files: Files, path: Path) -> list[Pool]:
    """Return the pool that an INI file's `sqlalchemy.*` settings configure, as `engine_from_config` reads them."""
    settings = {
        name.removeprefix("sqlalchemy."): setting
        for section, name, setting in entries(files, path)
        if "sqlalchemy." in name and section != "alembic"  # a migration keeps no connection
    }
    url = settings.get("url")
    if not url or not url.value or protocol_of(url.value) == "sqlite":
        return []
    settings["url"] = Setting(_address_only(url.value), url.file, url.line)
    return [Pool(Plugin("pool", url.file, url.line, settings), stack="SQLAlchemy")]
