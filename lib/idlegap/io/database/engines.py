"""Chooses the SQL dialect and the driver for a database URL."""

from idlegap.core.errors import IdlegapError
from idlegap.core.protocols import protocol_of
from idlegap.io.database.session import Server
from idlegap.io.passwords import READER_PASSWORD


def is_server(url: str) -> bool:
    """Return whether this is a server's URL, as opposed to the path of an SQLite file."""
    return "://" in url or url.startswith("jdbc:")


def dialect_of(url: str | None) -> str:
    """Return sqlglot's name for the database's dialect. With no database, statements are read as MySQL's."""
    if not url:
        return "mysql"
    if not is_server(url):
        return "sqlite"
    if (protocol := protocol_of(url)) not in ("mysql", "postgres", "tsql", "oracle"):
        raise IdlegapError(
            "idlegap does not read this kind of database. Give a mysql:// or postgresql:// URL, or an SQLite file."
        )
    return protocol


def server_at(url: str, password_variables: tuple[str, ...] = (READER_PASSWORD,)) -> Server:
    """Return the server for a URL, without connecting.

    If the URL has no password, the first of `password_variables` that is set supplies it.
    """
    dialect = dialect_of(url)
    # Import only what this database needs.
    if dialect == "postgres":
        from idlegap.io.database.postgres.server import PostgresServer

        return PostgresServer(url, password_variables)
    if dialect in ("tsql", "oracle"):
        from idlegap.io.database.exports import how_to_export

        raise IdlegapError(how_to_export(dialect, "SELECT * FROM products"))
    from idlegap.io.database.mysql.server import MariaServer

    return MariaServer(url, password_variables)
