"""Read-only access to MariaDB, MySQL and SQLite."""
