"""Runs independent pieces of array work on several cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

MOST_THREADS = 4  # each holds its own arrays, and they take turns to run Python
AHEAD = 1  # items
_WORKER = "idlegap-worker"
Item = TypeVar("Item")
Done = TypeVar("Done")


def map_at_once(work: Callable[[Item], Done], items: Sequence[Item]) -> list[Done]:
    """Return `work(item)` for each item, in order. Called from such work, it starts no further threads."""
    if len(items) < 2 or threading.current_thread().name.startswith(_WORKER):
        return list(map(work, items))
    with ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1), _WORKER) as pool:
        return list(pool.map(work, items))


def map_ahead(pool: ThreadPoolExecutor, work: Callable[[Item], Done], items: Iterable[Item]) -> Iterator[Done]:
    """Map `work` over `items` in order, running at most `AHEAD` items ahead.

    `pool.map` would read the whole file before giving its first result.
    """
    running: deque[Future[Done]] = deque()
    for item in items:
        running.append(pool.submit(work, item))
        if len(running) > AHEAD:
            yield running.popleft().result()
    for future in running:
        yield future.result()
