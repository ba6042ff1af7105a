"""The protocol and the endpoint of a connection, parsed from its URL."""

import re
from dataclasses import dataclass, field

import xxhash

# Each key is searched for in the URL's scheme.
_PROTOCOLS = {
    **dict.fromkeys(("postgres", "pgsql", "postgis", "psycopg"), "postgres"),
    **dict.fromkeys(("mysql", "mariadb"), "mysql"),
    **dict.fromkeys(("redis", "valkey"), "redis"),
    **dict.fromkeys(("sqlserver", "mssql", "jtds"), "tsql"),
    **{name: name for name in ("http", "oracle", "db2", "sqlite", "mongodb", "amqp")},
}
DATABASES = ("mysql", "postgres", "tsql", "oracle", "db2")
USUAL_PORTS = {3306: "mysql", 5432: "postgres", 6432: "postgres", 6379: "redis", 9200: "http", 80: "http"}
DEFAULT_PORTS = {"mysql": 3306, "postgres": 5432, "redis": 6379}


def protocol_of(url: str) -> str:
    """Return the protocol that a URL, a driver name or a backend name implies, or "" if it is unknown."""
    scheme = re.split("//|@", url)[0].lower()
    return next((protocol for word, protocol in _PROTOCOLS.items() if word in scheme), "")


def may_match(protocol: str, other: str) -> bool:
    """Return whether two protocols could be the same. An unknown protocol matches any."""
    return not protocol or not other or protocol == other


@dataclass(frozen=True)
class Endpoint:
    """The server that a URL points to, without the password. Equality ignores the user."""

    protocol: str = ""
    host: str = ""
    port: int | None = None
    database: str = ""
    user: str = field(default="", compare=False)  # a server may give each user a different idle limit

    @classmethod
    def of(cls, url: str) -> "Endpoint":
        """Parse a URL leniently. A missing port becomes the protocol's default, and other parts stay empty."""
        protocol, rest = protocol_of(url), url.strip().partition("//")[2]
        without_login = re.sub(r"^[^/:?]*(?::(?!\d+(?:[/?]|$)).*)?@", "", rest)
        match = re.match(r"(\[[^\]]*\]|[\w.-]*)(?::(\d{1,5}))?(?:/([\w$-]*))?", without_login)
        host, port, database = match.groups("") if match else ("", "", "")
        default_port = (443 if url.startswith("https") else 80) if protocol == "http" else DEFAULT_PORTS.get(protocol)
        if protocol not in DATABASES:
            return cls(protocol, host.lower(), int(port) if port else default_port)
        login = rest.removesuffix(without_login).removesuffix("@")
        return cls(protocol, host.lower(), int(port) if port else default_port, database, login.partition(":")[0])

    @property
    def fingerprint(self) -> str:
        """A hash of the endpoint, which saved results store so that they do not reveal the address."""
        return xxhash.xxh3_64_hexdigest(f"{self.protocol} {self.host} {self.port} {self.database} {self.user}".encode())
