"""Parses a PostgreSQL URL, and opens connections to it."""

import socket
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.pq import Conninfo

from idlegap.core import secrets
from idlegap.core.errors import IdlegapError
from idlegap.io.database.mysql.tls import is_about_tls
from idlegap.io.database.statement import literal
from idlegap.io.database.urls import password_of, url_parts
from idlegap.io.passwords import LoginError, asking_if_refused, typed_password
from idlegap.io.sockets import CONNECT_SECONDS, is_loopback

Connection = psycopg.Connection[tuple[Any, ...]]
_SCHEME = r"(?:jdbc:)?(?:postgres|postgresql|pgsql)(?:[+:]\w+)?://"
# The options of libpq that say where to connect, as whom, and how safely. Other options only tune a client.
_PASSED_ON = (
    *("host", "hostaddr", "port", "dbname", "user", "passfile", "service", "options", "target_session_attrs"),
    *("sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword", "sslcrl", "sslcrldir", "sslsni", "sslnegotiation"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version", "channel_binding", "gssencmode", "require_auth"),
)
_NOT_VERIFIED = "org.postgresql.ssl.NonValidatingFactory"


def _libpq_options(given: dict[str, str]) -> dict[str, str]:
    """Translate JDBC's and asyncpg's TLS and schema options to libpq's, and drop those that are not passed on."""
    given = dict(given)
    switch, is_unverified = given.pop("ssl", "false").lower(), given.get("sslfactory") == _NOT_VERIFIED
    if is_unverified:
        del given["sslfactory"]
    if switch in ("", "true", "1"):
        given.setdefault("sslmode", "require" if is_unverified else "verify-full")
    elif switch not in ("false", "0"):
        given.setdefault("sslmode", switch)
    if "channelbinding" in given:
        given["channel_binding"] = given["channelbinding"]
    for name in given:
        if is_about_tls(name) and name not in _PASSED_ON:
            raise IdlegapError(
                f"The database URL: idlegap does not know the TLS option '{name}', and will not log in without it. "
                "Use sslmode, sslrootcert, sslcert and sslkey, with files in PEM format."
            )
    return {name: value for name, value in given.items() if name in _PASSED_ON}


def _refusal_of_clear_text(settings: dict[str, str]) -> dict[str, str]:
    """Return the option that stops libpq from sending the password in clear text, where others could read it."""
    defaults = {option.keyword.decode(): option.val.decode() for option in Conninfo.get_defaults() if option.val}
    given = defaults | settings
    hosts = (given.get("hostaddr") or given.get("host", "")).split(",")
    # With no host, libpq uses a Unix socket, unless a service file names one.
    is_local = all(host[0] in "/@" or is_loopback(host) if host else "service" not in settings for host in hosts)
    is_verified = given.get("sslmode", "").startswith("verify") or given.get("sslrootcert") == "system"
    is_verified |= given.get("sslmode") == "require" and "sslrootcert" in given
    return {} if is_local or is_verified or "require_auth" in given else {"require_auth": "!password"}


@dataclass(frozen=True)
class Address:
    """The libpq settings in a PostgreSQL URL. libpq takes the rest from the PG variables and ~/.pgpass."""

    settings: dict[str, str] = field(repr=False)
    schema: str = ""  # the URL's currentSchema

    @classmethod
    def parse(cls, url: str, password_variables: tuple[str, ...]) -> "Address":
        """Parse a URL. If it has no password, the first of `password_variables` that is set supplies one."""
        parts = url_parts(url, _SCHEME)
        options = {name.lower(): value for name, value in parts.options}
        settings = {
            "host": unquote(parts.host),
            "port": str(parts.port or ""),
            "user": parts.user,
            "dbname": parts.database,
            "password": password_of(parts.password or options.get("password", ""), password_variables),
        }
        secrets.remember(options.get("sslpassword"))
        schema = options.get("currentschema") or options.get("schema", "")
        return cls({name: value for name, value in settings.items() if value} | _libpq_options(options), schema)

    @property
    def search_path(self) -> str:
        """The statement that sets the URL's schema for one transaction, or "". PgBouncer refuses it as an option."""
        return self.schema and f"SELECT set_config('search_path', {literal(self.schema, False, 'postgres')}, true)"

    def __str__(self) -> str:
        given = self.settings.get
        return f"{given('host', 'localhost')}:{given('port', 5432)}/{given('dbname', '')}"

    @property
    def login(self) -> str:
        return f"{self.settings.get('user', '')}@{self}"

    def open(self, **extra: Any) -> tuple[Connection, socket.socket]:
        """Connect, and return the connection and a duplicate of its socket. The caller closes both."""
        return asking_if_refused(self.login, lambda: self._open(extra))

    def _open(self, extra: dict[str, Any]) -> tuple[Connection, socket.socket]:
        options: dict[str, Any] = {"client_encoding": "UTF8", "connect_timeout": CONNECT_SECONDS}
        options |= self.settings | _refusal_of_clear_text(self.settings) | extra
        if password := typed_password(self.login):
            options["password"] = password
        try:
            # A pooler in transaction mode does not keep prepared statements.
            connection = psycopg.connect(
                autocommit=True, prepare_threshold=None, fallback_application_name="idlegap", **options
            )
        except psycopg.Error as error:
            detail = " ".join(str(error).split())
            problem = f"{self}: cannot connect to the database"
            if "!password" in detail:
                raise IdlegapError(
                    f"{problem}: it asks for the password in clear text, so none was sent. Put sslmode=verify-full in "
                    "the URL, or accept the risk with require_auth=password."
                ) from None
            if "password" in detail:
                raise LoginError(f"{problem}: {detail}. Set IDLEGAP_DB_PASSWORD, or use ~/.pgpass.") from None
            raise IdlegapError(f"{problem}: {detail}.") from None
        return connection, socket.socket(fileno=socket.dup(connection.fileno()))
