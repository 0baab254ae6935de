# SPDX-License-Identifier: GPL-2.0
"""Fails the Nth kmalloc that is made under a range of code, in any context, and tells where it was."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from .system import sh

type Text = tuple[int, int]

ANY_MODULE: Text = 0xFFFFFFFFA0000000, 0xFFFFFFFFFF000000
NOWHERE: Text = 0, 0
EVERYWHERE: Text = 0, 2**64 - 1

_FAILSLAB = Path("/sys/kernel/debug/failslab")
_TRACING = Path("/sys/kernel/tracing")
_TRIGGER = "stacktrace if ptr == 0"
# The allocator's own frames, and those of a function of ib_core that allocates for its caller.
_DEPTH = 12
# Allocations that race with the one that fails may still be counted.
_SLACK = 8


def kmalloc_caches() -> list[Path]:
    return list(Path("/sys/kernel/slab").glob("kmalloc-*"))


class Failslab:
    """Owns failslab for the length of the block. Other caches are spared, and so kmemleak's records.

    failslab fails an allocation when its count of those that pass the filters is a multiple of
    "interval". That count can be neither read nor reset, so each use ends by driving it to a known value.
    """

    count = 0

    def __enter__(self) -> Self:
        if not (_TRACING / "trace").exists():
            sh(f"mount -t tracefs tracefs {_TRACING}; echo 64 >{_TRACING}/buffer_size_kb")
        self.files = {file.name: os.open(file, os.O_RDWR) for file in _FAILSLAB.iterdir()}
        self.files["trace"] = os.open(_TRACING / "trace_pipe", os.O_RDONLY | os.O_NONBLOCK)
        self.files["make-it-fail"] = os.open("/proc/thread-self/make-it-fail", os.O_WRONLY)
        (_TRACING / "events/kmem/kmalloc/trigger").write_text(_TRIGGER)
        for cache in kmalloc_caches():
            (cache / "failslab").write_text("1")
        self._set(cache_filter="Y", ignore_gfp_wait="N", verbose=0, stacktrace_depth=_DEPTH, make_it_fail=1)
        self._find_count()
        return self

    def __exit__(self, *_: object) -> None:
        self._set(cache_filter="N", task_filter="N", interval=1, reject_start=0, reject_end=0, make_it_fail=0)
        (_TRACING / "events/kmem/kmalloc/trigger").write_text(f"!{_TRIGGER}")
        for file in self.files.values():
            os.close(file)

    def _set(self, **values: object) -> None:
        for name, value in values.items():
            os.write(self.files[name.replace("_", "-")], str(value).encode())

    def _has_fired(self) -> bool:
        return int((_FAILSLAB / "times").read_bytes()) == 0

    def _arm(self, nth: int, under: Text, but_not: Text, own_task: bool) -> None:
        Failslab.count += nth
        self._set(require_start=under[0], require_end=under[1], reject_start=but_not[0], reject_end=but_not[1])
        self._set(task_filter="NY"[own_task], interval=Failslab.count, times=1, probability=100)

    def _find_count(self) -> None:
        self._arm(_SLACK, EVERYWHERE, NOWHERE, own_task=True)
        # Looking takes an allocation too, and so moves the count on.
        with suppress(OSError):
            while not self._has_fired():
                pass
        self._set(probability=0)
        assert self._has_fired()
        self._take_stacks()

    def _take_stacks(self) -> list[str]:
        text = b""
        with suppress(BlockingIOError):
            while part := os.read(self.files["trace"], 1 << 14):
                text += part
        return re.findall(r"^ => (\S+)", text.decode(), re.MULTILINE)

    @contextmanager
    def failing(self, nth: int, under: Text, but_not: Text = NOWHERE, own_task: bool = False) -> Iterator[list[str]]:
        """Yields a list that, after the block, has the functions on the stack of the failure, if there was one."""
        stack: list[str] = []
        self._arm(nth, under, but_not, own_task)
        try:
            yield stack
        finally:
            self._set(probability=0)
            if self._has_fired():
                stack += self._take_stacks() or ["unknown"]
            self._find_count()
