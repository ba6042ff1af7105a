"""Stops a drill's service and all its children, once the drill lets go of this program's standard input.

It is a program of its own, so that the service ends even if the drill is killed.
"""

import os
import sys
import time
from contextlib import suppress

import psutil

MARK = "IDLEGAP_SERVICE"  # a variable that the service's children inherit, even one that leaves its session
GRACE_SECONDS = 3


def processes_of(mark: str, session: int) -> list[psutil.Process]:
    """Return the running processes of one start of the service."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):  # it has just ended, or is another user's
            is_its_own = os.getsid(process.pid) == session or process.environ().get(MARK) == mark
            if is_its_own and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def _stop(mark: str, session: int) -> None:
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes_of(mark, session):
            with suppress(psutil.Error):
                end(process)
        deadline = time.monotonic() + GRACE_SECONDS
        while processes_of(mark, session) and time.monotonic() < deadline:
            time.sleep(0.05)


if __name__ == "__main__":
    sys.stdin.read()
    _stop(sys.argv[1], int(sys.argv[2]))
