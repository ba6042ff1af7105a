"""Runs a repair script as a person would: with the database's own client, which goes on after an error."""

import subprocess
from urllib.parse import urlsplit

from tests.support.running import needs


def run_script(url, script):
    """Returns the errors that the client printed."""
    if url.startswith("mysql"):
        parts = urlsplit(url)
        login = [f"--user={parts.username}", f"--password={parts.password or ''}"]
        place = ["--host=127.0.0.1", f"--port={parts.port}", parts.path[1:]]
        command = [needs("mariadb"), "--no-defaults", "--force", *login, *place]
    elif url.startswith("postgres"):
        command = [needs("psql"), "--no-psqlrc", "--quiet", url]
    else:
        command = [needs("sqlite3"), url]
    return subprocess.run(command, input=script, capture_output=True, text=True, timeout=120).stderr
