# SPDX-License-Identifier: GPL-2.0
"""Memory cgroups."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from .system import sh

ROOT = Path("/run/cgroup")

_serial = count().__next__


class Cgroup:
    def __init__(self) -> None:
        if not ROOT.exists():
            sh(f"mkdir {ROOT}; mount -t cgroup2 none {ROOT}; echo +memory >{ROOT}/cgroup.subtree_control")
        self.path = ROOT / f"group{_serial()}"
        self.path.mkdir()

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Puts this process in it for the length of the block."""
        (self.path / "cgroup.procs").write_text("0")
        try:
            yield
        finally:
            (ROOT / "cgroup.procs").write_text("0")

    def read(self, file: str) -> dict[str, int]:
        """Reads a file such as "memory.stat"."""
        return {name: int(value) for name, value in map(str.split, (self.path / file).read_text().splitlines())}

    def usage(self) -> int:
        return int((self.path / "memory.current").read_text())

    def limit(self, to: int | str) -> None:
        """Without O_NONBLOCK, the write would itself reclaim, and call the OOM killer."""
        with open(os.open(self.path / "memory.max", os.O_WRONLY | os.O_NONBLOCK), "w") as file:
            file.write(str(to))

    def has_met_the_oom_killer(self) -> bool:
        return self.read("memory.events")["oom"] > 0
