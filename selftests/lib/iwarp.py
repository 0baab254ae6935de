# SPDX-License-Identifier: GPL-2.0
"""Both sides of iw_cm, through the iw_consumer and iw_provider modules."""

import fcntl
import os
import select
import socket
import struct
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from pathlib import Path
from typing import Any, Self

from .system import PATIENCE, failing_under

type Address = tuple[str, int] | None

Event = IntEnum("Event", "REQUEST REPLY ESTABLISHED DISCONNECT CLOSE")
Call = IntEnum("Call", "LISTEN UNLISTEN CONNECT ACCEPT REJECT MODIFY_QP", start=0)
Context = IntEnum("Context", "TASK SOFTIRQ HARDIRQ", start=0)
Behaviour = IntFlag("Behaviour", "HOLD FAIL ACCEPT_AT_ONCE DISCONNECT_AT_ONCE")
RdmaEvent = IntEnum(
    "RdmaEvent", {"REQUEST": 4, "CONNECT_ERROR": 6, "REJECTED": 8, "ESTABLISHED": 9, "DISCONNECTED": 10}
)
# erdma drops a request for which the upcall gives an error. The others keep it until it is answered.
Driver = IntEnum("Driver", {"UNKNOWN": 0, "IRDMA": 9, "QEDR": 11, "ERDMA": 19})
QP_INIT, QP_RTR, QP_RTS, QP_SQD, QP_ERR = 1, 2, 3, 4, 6

_LAYOUT = struct.Struct("IIiIIBBBB128s128s256s")
_IOCTL = ord("w") << 8


def pack_address(address: Address) -> bytes:
    """Returns a struct sockaddr_storage."""
    if address is None:
        return bytes(128)
    host, port = address
    family, flow = (socket.AF_INET6, bytes(4)) if ":" in host else (socket.AF_INET, b"")
    return (struct.pack("H", family) + port.to_bytes(2) + flow + socket.inet_pton(family, host)).ljust(128, b"\0")


def unpack_address(storage: bytes) -> Address:
    (family,) = struct.unpack_from("H", storage)
    host = storage[4:8] if family == socket.AF_INET else storage[8:24]
    return (socket.inet_ntop(family, host), int.from_bytes(storage[2:4])) if family else None


def sysctl(name: str) -> Path:
    return Path("/proc/sys/net/iw_cm", name)


@dataclass
class Message:
    """As in iwarp/channel.h."""

    what: int
    object: int = 0
    status: int = 0
    number: int = 0
    cookie: int = 0
    option: int = 0
    ord: int = 0
    ird: int = 0
    local: Address = None
    remote: Address = None
    data: bytes = b""

    def pack(self) -> bytes:
        numbers = self.what, self.object, self.status, self.number, self.cookie, self.option, self.ord, self.ird
        return _LAYOUT.pack(*numbers, len(self.data), pack_address(self.local), pack_address(self.remote), self.data)

    @classmethod
    def unpack(cls, fields: tuple[Any, ...]) -> Self:
        length, local, remote, data = fields[8:]
        message = cls(*fields[:8])
        message.local, message.remote, message.data = unpack_address(local), unpack_address(remote), data[:length]
        return message


class Channel:
    def __init__(self, module: str, commands: str) -> None:
        self.fd = os.open(f"/dev/{module}", os.O_RDWR)
        self.commands = commands.split()
        self.reports: list[Message] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Destroys a consumer's ids, or drops a provider's references."""
        if self.fd >= 0:
            os.close(self.fd)
        self.fd = -1

    def run(self, command: str, **fields: Any) -> int:
        """Raises OSError if the command fails."""
        message = Message(self.commands.index(command), **fields)
        return int(fcntl.ioctl(self.fd, _IOCTL, bytearray(message.pack())))

    def read(self, timeout: float) -> bool:
        if not select.select([self.fd], [], [], timeout)[0]:
            return False
        self.reports += map(Message.unpack, _LAYOUT.iter_unpack(os.read(self.fd, 64 * _LAYOUT.size)))
        return True

    def take(self, what: int, among: Callable[[Message], bool] = lambda _: True) -> Message:
        """Returns the next report of those wanted, which must be of this kind."""
        while not (report := next(filter(among, self.reports), None)):
            if not self.read(PATIENCE):
                raise TimeoutError(f"waited in vain for {what!r}")
        self.reports.remove(report)
        assert report.what == what, f"expected {what!r}, got {report}"
        return report

    def pending(self, wait: float = 0.1) -> list[Message]:
        """Returns the reports that have come, or do so shortly, and were not taken yet."""
        while self.read(wait):
            pass
        return self.reports


class Provider(Channel):
    """The device iwt0, on the network interface iwt. Its reports are the calls that it gets."""

    def __init__(self) -> None:
        super().__init__("iw_provider", "plug unplug raise release prepare qp_references imitate stall destroy_qp")
        self.run("plug")
        self.run("imitate", number=Driver.ERDMA)

    def event(self, endpoint: Message, event: int, context: Context = Context.HARDIRQ, **fields: Any) -> None:
        """Raises an event on the id of a reported call."""
        self.run("raise", object=endpoint.object, number=event, option=context, **fields)


class Consumer(Channel):
    def __init__(self) -> None:
        commands = "create destroy listen connect accept reject disconnect qp_attr behave create_qp reject_msg"
        super().__init__("iw_consumer", commands)

    def create(self, device: str = "iwt0", *, rdma_cm: bool = False) -> "Id":
        return Id(self, self.run("create", data=device.encode(), option=rdma_cm), rdma_cm)


@dataclass
class Id:
    consumer: Consumer
    index: int
    rdma_cm: bool

    def run(self, command: str, **fields: Any) -> int:
        return self.consumer.run(command, object=self.index, **fields)

    def behave(self, behaviour: int) -> None:
        self.run("behave", option=behaviour)

    def expect(self, event: int) -> Message:
        return self.consumer.take(event, lambda report: report.object == self.index)

    def next_request(self) -> tuple["Id", Message]:
        request = self.expect(RdmaEvent.REQUEST if self.rdma_cm else Event.REQUEST)
        return Id(self.consumer, request.number, self.rdma_cm), request


def errno_of(call: Callable[..., object], *args: Any, **fields: Any) -> int | None:
    try:
        call(*args, **fields)
    except OSError as error:
        return error.errno
    return 0


def without_memory() -> AbstractContextManager[Callable[[], int]]:
    """Fails every slab allocation under rust_rdma, iw_cm, rdma_cm and what was loaded among them."""
    modules = [Path("/sys/module", name) for name in ("rust_rdma", "iw_cm", "rdma_cm")]
    text = [(int((it / "sections/.text").read_text(), 16), int((it / "coresize").read_text())) for it in modules]
    return failing_under(min(start for start, _ in text), max(start + size for start, size in text), frames=32)
