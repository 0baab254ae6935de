# SPDX-License-Identifier: GPL-2.0
"""Runs the two ends of workload.c."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from lib.network import Host
from lib.system import PROGRAMS, running

PROGRAM = f"{PROGRAMS}/workload"


def record(figure: str, stack: str, value: float) -> None:
    print(json.dumps({"figure": figure, "stack": stack, "value": value}), flush=True)


@contextmanager
def server(host: Host, count: int) -> Iterator[None]:
    with running(host.command(f"{PROGRAM} serve {host.ip} {count}")) as process:
        assert process.stdout
        if (line := process.stdout.readline()) != "listening\n":
            raise RuntimeError(f"the server said: {line}")
        yield


class Client:
    """Its connections are established once it is made, and last until it leaves."""

    def __init__(self, to: Host, count: int, silent: str = "") -> None:
        command = [PROGRAM, "connect", to.ip, str(count), *silent.split()]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        times = self._times()
        self.handshake = times["connect"]
        self.whole = times["resolve"] + times["connect"]

    def _times(self) -> dict[str, float]:
        assert self.process.stdout
        fields = [field.split("=") for field in self.process.stdout.readline().split()]
        if not fields:
            raise RuntimeError("the client has failed")
        return {name: float(value) for name, value in fields}

    def leave(self) -> float:
        """Returns how long the server took to hear of it."""
        assert self.process.stdin
        self.process.stdin.close()
        told = self._times()["told"]
        self.process.wait()
        return told

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.returncode is None:
            self.leave()
