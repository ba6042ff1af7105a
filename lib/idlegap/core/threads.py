"""Runs independent pieces of array work on several cores."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

MOST_THREADS = 4  # each holds its own arrays, and they take turns to run Python
_WORKER = "idlegap-worker"
Item = TypeVar("Item")
Done = TypeVar("Done")


def map_at_once(work: Callable[[Item], Done], items: Sequence[Item]) -> list[Done]:
    """Return `work(item)` for each item, in order. Called from such work, it starts no further threads."""
    if len(items) < 2 or threading.current_thread().name.startswith(_WORKER):
        return list(map(work, items))
    with ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1), _WORKER) as pool:
        return list(pool.map(work, items))
