"""The table of clients. `diagnose`, `review`, the drill and the report all take their advice from it."""

import re

from idlegap.core.clients.pools import DRIVERS_POOLS, POOLS
from idlegap.core.clients.records import Client
from idlegap.core.clients.web import PROXIES, WEB_SERVERS

# These have no fixes. They only name the client in an error.
_FRAMEWORKS = (
    Client("Sequel", "Sequel::"),
    Client("Sequelize", r"(?i:sequelize)"),
    Client("Prisma", r"(?i:prisma)|kind: Closed"),
)
_DRIVERS = (
    Client("Jedis", "Jedis"),
    Client("ioredis", "ioredis"),
    Client("MySQL Connector/J", r"com\.mysql\.|last packet successfully received"),
    Client("MariaDB Connector/J", r"org\.mariadb\.|\(conn=\d+\)"),
    Client("PostgreSQL's JDBC driver", r"org\.postgresql\."),
    Client("PyMySQL", "pymysql"),
    Client("mysqlclient", "MySQLdb"),
    Client("psycopg", "psycopg"),
    Client("Node's mysql driver", "PROTOCOL_CONNECTION_LOST|node_modules/mysql"),
    Client("postgres.js", r"\bCONNECTION_CLOSED"),
    Client("PHP's PDO", "PDO"),
    Client("Npgsql", "Npgsql"),
    Client("gRPC", r"(?i:grpc)|rpc error: code ="),
    Client("urllib3", r"urllib3|requests\.exceptions"),
    Client("httpx", "httpx|httpcore"),
    Client("Apache HttpClient", r"org\.apache\.(?:hc|http)\."),
    Client("pika", r"\bpika\."),
)

# A pool comes before the drivers under it, because the first match names the client of an error.
CLIENTS = (*POOLS, *_FRAMEWORKS, *DRIVERS_POOLS, *_DRIVERS, *PROXIES, *WEB_SERVERS)
CLIENTS_BY_NAME = {client.name: client for client in CLIENTS}


def client_named(name: str) -> Client | None:
    """Return the client of this name, in any case. The first word is enough: "go" finds Go's database/sql."""
    for client in CLIENTS:
        if name.lower() in (client.name.lower(), re.split(r"[' .]|-py", client.name.lower())[0]):
            return client
    return None


def client_in_error(text: str) -> str:
    """Return the name of the client that an error comes from, or "" if the text does not show it."""
    return next((client.name for client in CLIENTS if client.in_errors and re.search(client.in_errors, text)), "")
