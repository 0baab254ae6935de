# SPDX-License-Identifier: GPL-2.0
"""What the kernel logs during a block."""

import os
from contextlib import suppress
from typing import Self

from .system import wait_until


class KernelLog:
    def __init__(self) -> None:
        self.fd = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self.fd, 0, os.SEEK_END)
        self.seen: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._read()
        os.close(self.fd)
        self.fd = -1

    def _read(self) -> None:
        with suppress(BlockingIOError):
            while self.fd >= 0:
                self.seen.append(os.read(self.fd, 8192).decode().partition(";")[2].partition("\n")[0])

    def lines(self, prefix: str = "") -> list[str]:
        """Returns the rest of each line that starts so."""
        self._read()
        return [line.removeprefix(prefix) for line in self.seen if line.startswith(prefix)]

    def wait_for(self, prefix: str) -> str:
        try:
            return wait_until(lambda: self.lines(prefix), repr(prefix))[0]
        except TimeoutError as error:
            error.add_note("\n".join(self.seen[-20:]))
            raise
