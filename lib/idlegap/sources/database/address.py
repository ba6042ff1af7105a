"""From a URL, as people paste it, to an open connection to MariaDB or MySQL."""

import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pymysql

from idlegap.model import secrets
from idlegap.model.errors import IdlegapError

CONNECT_SECONDS = 15
_SCHEME = r"(?:jdbc:)?(?:mysql|mariadb)(?:[+:]\w+)?://"
_PLACE = r"(?P<host>\[[^\]]+\]|[\w.-]*)(?::(?P<port>\d{1,5}))?(?:/(?P<database>[^?@]*))?(?:\?(?P<query>.*))?"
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
        pairs = (pair.partition("=") for pair in (parts["query"] or "").split("&") if pair)
        options = {re.sub("[-_]", "", name.lower()): unquote(value) for name, _, value in pairs}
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
        """Arguments for `pymysql.connect`."""
        option_file = Path("~/.my.cnf").expanduser()
        return {
            "host": self.host,
            "port": self.port,
            "user": self.user,
            "password": self.password.encode(),
            "database": self.database,
            "unix_socket": self.options.get("socket") or self.options.get("localsocket"),
            "read_default_file": str(option_file) if option_file.is_file() else None,
            "ssl": self._tls(),
            "charset": "utf8mb4",
            "autocommit": True,
            "connect_timeout": min(CONNECT_SECONDS, timeout_seconds),
            "read_timeout": timeout_seconds,
            "write_timeout": timeout_seconds,
        }

    def _tls(self) -> ssl.SSLContext | None:
        mode = self.options.get("sslmode", "").lower().replace("_", "-")
        authority = self.options.get("sslca") or self.options.get("serversslcert")
        asked = "true" in (self.options.get(name, "").lower() for name in ("ssl", "usessl", "requiressl"))
        if mode in ("disable", "disabled", "preferred") or not (mode or authority or asked):
            return None
        context = ssl.create_default_context(cafile=authority)
        context.check_hostname = mode not in ("verify-ca", "trust", "required")
        if mode in ("trust", "required"):
            context.verify_mode = ssl.CERT_NONE
        if "sslcert" in self.options:
            context.load_cert_chain(self.options["sslcert"], self.options.get("sslkey"))
        return context

    def connect(self, timeout_seconds: float, **extra: Any) -> "pymysql.Connection[Any]":
        try:
            # A server that accepts and then says nothing must not cost a whole query's wait.
            connection = pymysql.connect(**self.settings(min(timeout_seconds, CONNECT_SECONDS)), **extra)
        except (pymysql.MySQLError, OSError) as error:
            hint = " Set IDLEGAP_DB_PASSWORD, or use ~/.my.cnf." if error.args[:1] == (1045,) else ""
            raise IdlegapError(f"{self}: cannot connect to the database: {error.args[-1]}.{hint}") from None
        connection._read_timeout = connection._write_timeout = timeout_seconds  # type: ignore[attr-defined]
        return connection
