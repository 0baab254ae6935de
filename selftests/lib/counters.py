# SPDX-License-Identifier: GPL-2.0
"""What ib_cm counts at one port."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .system import wait_until


class CountingPort(ABC):
    @property
    @abstractmethod
    def sysfs(self) -> Path:
        """The port's directory."""

    def counter(self, name: str) -> int:
        """Reads a counter such as "rx_msgs/req"."""
        return int((self.sysfs / f"cm_{name}").read_text())

    def counters(self) -> Counter[str]:
        files = self.sysfs.glob("cm_*/*")
        return Counter({f"{file.parent.name[3:]}/{file.name}": int(file.read_text()) for file in files})

    @contextmanager
    def counting(self, name: str, count: int = 1) -> Iterator[None]:
        """Requires that a counter grows by `count` in the block or soon after."""
        wanted = self.counter(name) + count
        yield
        wait_until(lambda: self.counter(name) >= wanted, f"{name} to be counted")
