"""From a URL, as people paste it, to an open connection to MariaDB or MySQL."""

import os
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import pymysql

from idlegap.model import secrets
from idlegap.model.errors import IdlegapError
from idlegap.sources.database.option_file import OPTION_FILE, client_options, option_name
from idlegap.sources.database.tls import tls_context

CONNECT_SECONDS = 15
_HINTS = {
    1045: f" Set IDLEGAP_DB_PASSWORD, or use {OPTION_FILE}.",
    2026: f" The URL or {OPTION_FILE} demands TLS, so no login was sent.",
}
_SCHEME = r"(?:jdbc:)?(?:mysql|mariadb)(?:[+:]\w+)?://"
_PLACE = r"(?P<host>\[[^\]]+\]|[\w.-]*)(?::(?P<port>\d{1,5}))?(?:/(?P<database>[^?@]*))?(?:\?(?P<query>.*))?"
# A URL pasted from XML has "&amp;", and a TLS option is sometimes added after a second "?" or a ";".
_NEXT_OPTION = r"(?i)&(?:amp;)?|[?;](?=[\w.-]*(?:ssl|tls|cert))"
_LOGIN = r"(?P<user>[^:/]*)(?::(?P<password>.*))?@"


@dataclass(frozen=True)
class Address:
    host: str | None
    port: int
    user: str | None
    password: str = field(repr=False)
    database: str | None
    options: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "Address":
        found = re.fullmatch(_SCHEME + _PLACE, url.strip()) or re.fullmatch(_SCHEME + _LOGIN + _PLACE, url.strip())
        if not found:
            raise IdlegapError(
                "The database URL is not one that idlegap reads: mysql://USER@HOST:PORT/NAME, mariadb://..., "
                "the jdbc: form of either, or an SQLite file. From another database, export the rows to files."
            )
        parts = found.groupdict()
        pairs = (pair.partition("=") for pair in re.split(_NEXT_OPTION, parts["query"] or "") if pair)
        options = {option_name(unquote(name)): unquote(value) for name, _, value in pairs}
        if re.match(r"[\w:]+[+:](?:ssl|tls)://", url.strip()):
            options.setdefault("ssl", "true")
        password = unquote(parts.get("password") or "") or options.get("password", "")
        secrets.remember(password)
        return cls(
            host=parts["host"].strip("[]") or None,
            port=int(parts["port"] or 0),
            user=unquote(parts.get("user") or "") or options.get("user"),
            password=password or os.environ.get("IDLEGAP_DB_PASSWORD", ""),
            database=unquote(parts["database"] or "") or None,
            options=options,
        )

    def __str__(self) -> str:
        return f"{self.host or 'localhost'}:{self.port or 3306}/{self.database or ''}"

    def settings(self, timeout_seconds: float) -> dict[str, Any]:
        """Arguments for `pymysql.connect`. What the URL leaves out comes from the option file."""
        file = client_options()
        secrets.remember(file.get("password"))
        if not (self.port or file.get("port", "0").isdecimal()):
            raise IdlegapError(f"{OPTION_FILE}: its port is not a number.")
        host = self.host or file.get("host")
        # As for the `mysql` program, the file's socket serves only the host called localhost.
        file_socket = file.get("socket") if host in (None, "localhost") else None
        return {
            "host": host,
            "port": self.port or int(file.get("port", 0)),
            "user": self.user or file.get("user"),
            "password": (self.password or file.get("password", "")).encode(),
            "database": self.database or file.get("database"),
            "unix_socket": self.options.get("socket") or self.options.get("localsocket") or file_socket,
            "bind_address": file.get("bindaddress"),
            "ssl": tls_context(self.options, file, OPTION_FILE),
            "charset": "utf8mb4",
            "autocommit": True,
            "connect_timeout": min(CONNECT_SECONDS, timeout_seconds),
            "read_timeout": timeout_seconds,
            "write_timeout": timeout_seconds,
        }

    def connect(self, timeout_seconds: float, **extra: Any) -> "pymysql.Connection[Any]":
        try:
            # A server that accepts and then says nothing must not cost a whole query's wait.
            connection = pymysql.connect(**self.settings(min(timeout_seconds, CONNECT_SECONDS)), **extra)
        except (pymysql.MySQLError, OSError) as error:
            hint = _HINTS.get(error.args[0], "")
            raise IdlegapError(f"{self}: cannot connect to the database: {error.args[-1]}.{hint}") from None
        connection._read_timeout = connection._write_timeout = timeout_seconds  # type: ignore[attr-defined]
        return connection
