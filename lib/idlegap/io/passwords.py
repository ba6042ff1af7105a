"""Asks for a missing password in a notebook. It is kept in memory only, and used only for the login that needed it."""

import getpass
from collections.abc import Callable
from threading import RLock
from typing import TypeVar

from idlegap.core import secrets
from idlegap.core.errors import IdlegapError
from idlegap.core.kernel import running_cell, someone_is_there

READER_PASSWORD, EDITOR_PASSWORD = "IDLEGAP_DB_PASSWORD", "IDLEGAP_DRILL_PASSWORD"
Answer = TypeVar("Answer")
_typed: dict[str, str] = {}
_asked_in: dict[str, str] = {}  # for each login, the run of a cell that last asked for its password
_asking = RLock()


class LoginError(IdlegapError):
    """A server has refused a login for its password."""


def typed_password(login: str) -> str:
    """Return what was typed for a login such as "reader@db.example:3306", or "" if nothing was."""
    return _typed.get(login, "")


def asking_if_refused(login: str, attempt: Callable[[], Answer]) -> Answer:
    """Call `attempt`. If its login is refused and someone is there, ask for the password and call it once more.

    `attempt` must take the password from `typed_password`.
    """
    try:
        return attempt()
    except LoginError:
        if not someone_is_there():
            raise
    with _asking:
        if _asked_in.get(login) != running_cell():  # another request may have asked by now
            _asked_in[login] = running_cell()
            _typed[login] = getpass.getpass(f"Password for {login}: ")
            secrets.remember(_typed[login])
    try:
        return attempt()
    except LoginError:
        raise LoginError(f"The password for {login} was refused. Run the cell again to type another.") from None
