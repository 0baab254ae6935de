# SPDX-License-Identifier: GPL-2.0
"""The other guest as the far host. It is told what to do at addresses that no test touches."""

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any

from lib import pair, system
from lib.channel import Fields
from lib.network import Host
from lib.rdma import RdmaProbe, namespace_fd
from lib.remote import Remote


class Shell:
    def sh(self, program: str) -> str:
        return system.sh(program)

    def close(self) -> None:
        pass


class ServedProbe(RdmaProbe):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[tuple[str, Fields]] = []

    def file(self, kind: str, fields: Fields) -> None:
        if kind == "result":
            self.result = fields
        else:
            self.lines.append((kind, fields))

    def perform(self, command: str, args: Fields) -> Fields:
        return self.attempt(command, **args | ({"netns": namespace_fd(None)} if command == "create" else {}))

    def collect(self, timeout: float) -> list[tuple[str, Fields]]:
        self.read(0 if self.lines else timeout)
        lines, self.lines = self.lines, []
        return lines

    def close(self) -> None:
        self.__exit__()


class FarProbe(RdmaProbe):
    def __init__(self) -> None:
        self.served = Remote(pair.HOSTS["c"].ip, ServedProbe)
        self.events, self.others = defaultdict(deque), defaultdict(list)

    def __exit__(self, *_: object) -> None:
        self.served.close()

    def attempt(self, command: str, **args: Any) -> Fields:
        return dict(self.served.perform(command, args))

    def read(self, timeout: float) -> bool:
        lines = self.served.collect(timeout)
        for line in lines:
            self.file(*line)
        return bool(lines)


@dataclass(frozen=True)
class CabledHost(Host):
    @property
    def mac(self) -> str:
        return self.sh(f"cat /sys/class/net/{self.link}/address").strip()


@dataclass(frozen=True)
class FarHost(CabledHost):
    def sh(self, program: str) -> str:
        shell = Remote(pair.HOSTS["c"].ip, Shell)
        try:
            return str(shell.sh(program))
        finally:
            shell.close()

    def counter(self, name: str) -> int:
        return int(self.sh(f"cat {self.sysfs}/cm_{name}"))


NEAR, FAR = CabledHost("rxe0", "eth0", "10.0.5.1", "fd05::1"), FarHost("rxe0", "eth0", "10.0.5.2", "fd05::2")
