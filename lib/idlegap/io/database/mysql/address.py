"""Parses a MariaDB or MySQL URL, and opens connections to it."""

import re
import socket
import ssl
from dataclasses import dataclass, field
from typing import Any

import pymysql

from idlegap.core import secrets
from idlegap.core.errors import IdlegapError
from idlegap.io.database.mysql.option_file import OPTION_FILE, client_options, option_name
from idlegap.io.database.mysql.tls import tls_context
from idlegap.io.database.urls import password_of, url_parts
from idlegap.io.passwords import READER_PASSWORD, LoginError, asking_if_refused, typed_password
from idlegap.io.sockets import CONNECT_SECONDS, cut_after, is_loopback

DEFAULT_PORT = 3306
_ACCESS_DENIED, _TLS_FAILED, _UNKNOWN_LOGIN = 1045, 2026, 2059
_CLEAR_TEXT_LOGINS = ("mysql_clear_password", "dialog")  # PAM, LDAP and IAM use these
_HINTS = {
    _ACCESS_DENIED: f" Set {READER_PASSWORD}, or use {OPTION_FILE}.",
    _TLS_FAILED: f" The URL or {OPTION_FILE} demands TLS, so no login was sent.",
    _UNKNOWN_LOGIN: " idlegap cannot log in that way. Use an account with mysql_native_password, ed25519 or "
    "caching_sha2_password.",
}
_SCHEME = r"(?:jdbc:)?(?:mysql|mariadb)(?:[+:]\w+)?://"


def _socket_to(settings: dict[str, Any]) -> socket.socket:
    if not settings["unix_socket"]:
        host_and_port = (settings["host"] or "localhost", settings["port"] or DEFAULT_PORT)
        source = (settings["bind_address"], 0) if settings["bind_address"] else None
        sock = socket.create_connection(host_and_port, settings["connect_timeout"], source)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return sock
    with socket.socket(socket.AF_UNIX) as sock:
        sock.settimeout(settings["connect_timeout"])
        sock.connect(settings["unix_socket"])
        return sock.dup()


class _RefusedLogin:
    """A PyMySQL login handler that sends nothing."""

    def __init__(self, connection: object) -> None:
        pass

    def authenticate(self, packet: object) -> None:
        raise pymysql.OperationalError(
            0,
            "it asks for the password in clear text, so none was sent. Verify the server with ssl-ca=FILE in the URL, "
            "or accept the risk with allowCleartextPasswords=true",
        )


@dataclass(frozen=True)
class Address:
    """The connection settings in a MariaDB or MySQL URL."""

    host: str | None
    port: int
    user: str | None
    password: str = field(repr=False)
    database: str | None
    options: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, url: str, password_variables: tuple[str, ...] = (READER_PASSWORD,)) -> "Address":
        """Parse a URL. If it has no password, the first of `password_variables` that is set supplies one."""
        parts = url_parts(url, _SCHEME)
        options = {option_name(name): value for name, value in parts.options}
        if re.match(r"[\w:]+[+:](?:ssl|tls)://", url.strip()):
            options.setdefault("ssl", "true")
        return cls(
            host=parts.host or None,
            port=parts.port,
            user=parts.user or options.get("user"),
            password=password_of(parts.password or options.get("password", ""), password_variables),
            database=parts.database or None,
            options=options,
        )

    def __str__(self) -> str:
        return f"{self.host or 'localhost'}:{self.port or DEFAULT_PORT}/{self.database or ''}"

    @property
    def login(self) -> str:
        return f"{self.user or ''}@{self}"

    def settings(self, timeout_seconds: float) -> dict[str, Any]:
        """Return the arguments for `pymysql.connect`. The option file supplies what the URL leaves out."""
        file_options = client_options()
        secrets.remember(file_options.get("password"))
        if not (self.port or file_options.get("port", "0").isdecimal()):
            raise IdlegapError(f"{OPTION_FILE}: its port is not a number.")
        host = self.host or file_options.get("host")
        # As in the `mysql` program, the option file's socket applies only to the host localhost.
        file_socket = file_options.get("socket") if host in (None, "localhost") else None
        unix_socket = self.options.get("socket") or self.options.get("localsocket") or file_socket
        tls = tls_context(self.options, file_options, OPTION_FILE)
        may_send_clear_text = (
            self.options.get("allowcleartextpasswords", "").lower() in ("true", "1")
            or (tls is not None and tls.verify_mode == ssl.CERT_REQUIRED)
            or bool(unix_socket)
            or is_loopback(host or "localhost")
        )
        return {
            "host": host,
            "port": self.port or int(file_options.get("port", 0)),
            "user": self.user or file_options.get("user"),
            "password": (typed_password(self.login) or self.password or file_options.get("password", "")).encode(),
            "database": self.database or file_options.get("database"),
            "unix_socket": unix_socket,
            "bind_address": file_options.get("bindaddress"),
            "ssl": tls,
            "auth_plugin_map": {} if may_send_clear_text else dict.fromkeys(_CLEAR_TEXT_LOGINS, _RefusedLogin),
            "charset": "utf8mb4",
            "autocommit": True,
            "connect_timeout": min(CONNECT_SECONDS, timeout_seconds),
            "read_timeout": timeout_seconds,
            "write_timeout": timeout_seconds,
        }

    def open(self, timeout_seconds: float, **extra: Any) -> "tuple[pymysql.Connection[Any], socket.socket]":
        """Connect without TCP keepalives, and return the connection and a duplicate of its socket.

        The caller closes both.
        """
        return asking_if_refused(self.login, lambda: self._open(timeout_seconds, extra))

    def _open(self, timeout_seconds: float, extra: dict[str, Any]) -> "tuple[pymysql.Connection[Any], socket.socket]":
        settings = self.settings(timeout_seconds)
        try:
            connection = pymysql.connect(**settings, **extra, defer_connect=True)
            with _socket_to(settings) as sock, cut_after(settings["connect_timeout"], sock):
                connection.connect(sock.dup())
                return connection, sock.dup()
        except (pymysql.MySQLError, OSError) as error:
            hint = _HINTS.get(error.args[0], "")
            kind = LoginError if error.args[0] == _ACCESS_DENIED else IdlegapError
            raise kind(f"{self}: cannot connect to the database: {error.args[-1]}.{hint}") from None

    def connect(self, timeout_seconds: float, **extra: Any) -> "pymysql.Connection[Any]":
        """Connect with TCP keepalives, for ordinary queries."""
        connection, sock = self.open(timeout_seconds, **extra)
        with sock:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return connection
