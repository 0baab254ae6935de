# SPDX-License-Identifier: GPL-2.0
"""Threads that are asleep in one of our devices."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from .system import wait_until


@contextmanager
def asleep_in[T](module: str, call: Callable[[], T], count: int) -> Iterator[tuple[list[Future[T]], list[int]]]:
    """Yields the futures and the tasks of threads that make `call`, once they all sleep in `module`."""
    tasks: list[int] = []

    def run() -> T:
        tasks.append(threading.get_native_id())
        return call()

    def is_asleep(task: int) -> bool:
        return f"[{module}]" in Path(f"/proc/self/task/{task}/stack").read_text()

    threads = ThreadPoolExecutor(count)
    futures = [threads.submit(run) for _ in range(count)]
    wait_until(lambda: len(tasks) == count and all(map(is_asleep, tasks)), "the threads to sleep")
    yield futures, tasks
    threads.shutdown()
