# SPDX-License-Identifier: GPL-2.0
"""The software InfiniBand adapters of soft_hca: their ports, cables and MADs."""

import os
import socket
import struct
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from . import mad
from .channel import Fields
from .counters import CountingPort
from .rdma import ib_address
from .system import wait_until

DEBUGFS = "/sys/kernel/debug/soft_hca"
RECORD = struct.Struct(f"HHH{mad.SIZE}s")
SM_LID = 0x100
CM_CLASS = 7
MTU_2048, RATE_10_GBPS = 4, 3
# What the subnet administrator says too. A QP's ACK timeout is one more.
PACKET_LIFE = 10
ALWAYS = 0xFFFF
ATTRIBUTES = mad.ATTRIBUTES | {"service_record": 0x31, "path_record": 0x35}


def _command(*words: object) -> None:
    with open(f"{DEBUGFS}/control", "wb", buffering=0) as control:
        control.write(" ".join(map(str, words)).encode())


def handles() -> Counter[str]:
    """Returns how many address handles were created and destroyed, with and without leave to sleep."""
    lines = Path(f"{DEBUGFS}/handles").read_text().splitlines()
    return Counter({name: int(count) for name, count in map(str.split, lines)})


@dataclass(frozen=True)
class Port(CountingPort):
    adapter: int
    number: int

    @property
    def device(self) -> str:
        return f"hca{self.adapter}"

    @property
    def sysfs(self) -> Path:
        return Path(f"/sys/class/infiniband/{self.device}/ports/{self.number}")

    @property
    def lid(self) -> int:
        return (self.adapter + 1) << 4 | self.number

    @property
    def gid(self) -> bytes:
        return bytes.fromhex("fe80 0000 0000 0000 0200 0000 0000") + self.lid.to_bytes(2)

    def address(self, service: int, **fields: int) -> bytes:
        """Returns a struct sockaddr_ib."""
        return ib_address(socket.inet_ntop(socket.AF_INET6, self.gid), service, **fields)

    @property
    def pkey_index(self) -> int:
        """That of the default P_Key."""
        return self.number - 1

    @property
    def sibling(self) -> "Port":
        return Port(self.adapter, 3 - self.number)

    @property
    def is_up(self) -> bool:
        return "ACTIVE" in (self.sysfs / "state").read_text()

    def pull(self) -> None:
        _command("pull", self.lid)

    def plug(self) -> None:
        _command("plug", self.lid)


PORTS = A1, A2, B1, B2 = Port(0, 1), Port(0, 2), Port(1, 1), Port(1, 2)


def path(source: Port, destination: Port, **fields: Any) -> Fields:
    """Returns the fields of a struct ib_user_path_rec."""
    ends = {"sgid": source.gid, "dgid": destination.gid, "slid": source.lid, "dlid": destination.lid}
    terms = {"pkey": 0xFFFF, "mtu": MTU_2048, "rate": RATE_10_GBPS, "packet_life_time": PACKET_LIFE, "reversible": 1}
    return ends | terms | fields


@dataclass(frozen=True)
class Sighting:
    """A MAD that was sent."""

    slid: int
    dlid: int
    lost: bool
    raw: bytes

    @property
    def kind(self) -> str:
        return mad.KINDS[int.from_bytes(self.raw[16:18]) - 0x10] if self.raw[1] == CM_CLASS else "sa"

    @property
    def route(self) -> tuple[int, int]:
        return self.slid, self.dlid

    @property
    def fields(self) -> Fields:
        return mad.decode(self.raw)


def table_of(query: Sighting, records: bytes) -> Sighting:
    """Returns the subnet administrator's GetTableResp, which must fit one RMPP segment."""
    rmpp = struct.pack("!BBBBII", 1, 1, 0b111, 0, 1, 20 + len(records))
    raw = query.raw[:3] + b"\x92" + query.raw[4:24] + rmpp + query.raw[36:56] + records
    return Sighting(SM_LID, query.slid, False, raw.ljust(len(query.raw), b"\0"))


class Switch:
    """Sees every MAD. Leaving the block undoes all interference."""

    def __init__(self) -> None:
        self.fd = os.open(f"{DEBUGFS}/mads", os.O_RDWR)
        self.rules: set[tuple[str, str]] = set()
        self.unclaimed: list[Sighting] = []
        self.take()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)
        for action, kind in self.rules:
            _command(action, ATTRIBUTES[kind], 0)
        self.release()
        for port in PORTS:
            if not port.is_up:
                port.plug()

    def _rule(self, action: str, kind: str, count: int) -> None:
        self.rules.add((action, kind))
        _command(action, ATTRIBUTES[kind], count)

    def drop(self, kind: str, count: int = 1) -> None:
        self._rule("drop", kind, count)

    def withhold(self, kind: str, count: int = 1) -> None:
        """The next messages of this kind are sent, but their sends do not complete."""
        self._rule("withhold", kind, count)

    def release(self) -> bool:
        """Returns whether any completion had been withheld."""
        try:
            _command("release")
        except FileNotFoundError:
            return False
        return True

    def replay(self, seen: Sighting, **changes: Any) -> None:
        """Delivers a MAD, whether it was lost or not. The copy is not seen."""
        raw = mad.encode(**seen.fields | changes) if changes else seen.raw
        os.write(self.fd, RECORD.pack(seen.slid, seen.dlid, 0, raw))

    def _read(self) -> None:
        while record := os.read(self.fd, RECORD.size):
            slid, dlid, lost, raw = RECORD.unpack(record)
            self.unclaimed.append(Sighting(slid, dlid, bool(lost), raw))

    def take(self, kind: str | None = None) -> list[Sighting]:
        """Claims all the MADs so far, or those of one kind."""
        self._read()
        taken = [seen for seen in self.unclaimed if kind in (None, seen.kind)]
        self.unclaimed = [seen for seen in self.unclaimed if kind not in (None, seen.kind)]
        return taken

    def expect(self, kind: str, **fields: Any) -> Sighting:
        """Claims the oldest MAD of a kind that has these fields, and waits for it if need be."""

        def find() -> Sighting | None:
            self._read()
            alike = (seen for seen in self.unclaimed if seen.kind == kind)
            return next((seen for seen in alike if not fields or fields.items() <= seen.fields.items()), None)

        found = wait_until(find, f"a {kind} with {fields}")
        self.unclaimed.remove(found)
        return found
