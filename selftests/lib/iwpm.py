# SPDX-License-Identifier: GPL-2.0
"""A scripted stand-in for iwpmd."""

import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Self

from .iwarp import Address, pack_address
from .system import NETLINK_RDMA, PATIENCE, loaded_cm, running, wait_until

Op = IntEnum("Op", "REGISTER ADD QUERY REMOVE REMOTE_INFO ERROR MAPPINGS COUNT HELLO", start=2 << 10)
NAME = b"iWarpPortMapperUser\0"
NLMSG_ERROR, NLMSG_DONE = 2, 3

_SOL_NETLINK, _NETLINK_NO_ENOBUFS = 270, 5
_GROUP = 1 << 1
_HEADER = struct.Struct("IHHII")


def u16(value: int) -> bytes:
    return struct.pack("H", value)


def u32(value: int) -> bytes:
    return struct.pack("I", value)


def attributes(*values: bytes | Address) -> bytes:
    """Numbers the values from 1."""
    packed = (value if isinstance(value, bytes) else pack_address(value) for value in values)
    return b"".join(u16(4 + len(it)) + u16(kind) + it + bytes(-len(it) % 4) for kind, it in enumerate(packed, 1))


@dataclass
class Request:
    kind: int
    flags: int
    sequence: int
    body: bytes

    @property
    def values(self) -> list[bytes]:
        values: list[bytes] = []
        rest = self.body
        while rest:
            length, kind = struct.unpack_from("HH", rest)
            assert kind == len(values) + 1
            values.append(rest[4:length])
            rest = rest[length + -length % 4 :]
        return values


def _split(datagram: bytes) -> Iterator[Request]:
    while datagram:
        length, kind, flags, sequence, _ = _HEADER.unpack_from(datagram)
        yield Request(kind, flags, sequence, datagram[_HEADER.size : length])
        datagram = datagram[length + -length % 4 :]


def _c_module_waits() -> bool:
    return any("iwpm_wait_complete_req" in stack.read_text() for stack in Path("/proc/self/task").glob("*/stack"))


class Daemon:
    def __init__(self, version: int = 4) -> None:
        self.version = version
        self.socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_RDMA)
        self.socket.bind((0, _GROUP))
        self.socket.settimeout(PATIENCE)
        self.port = self.socket.getsockname()[0]
        self.sequence = 0
        self.inbox: list[Request] = []
        self.transcript: list[Request] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def _read(self) -> int | None:
        """Reads as much as iwpmd does. Returns the errno if it is the result of our own message."""
        messages = list(_split(self.socket.recv(4096 + _HEADER.size)))
        if messages[0].kind in (NLMSG_ERROR, NLMSG_DONE):
            return -int(struct.unpack_from("i", messages[0].body)[0])
        self.inbox += messages
        self.transcript += messages
        return None

    def _message(self, op: int, body: bytes) -> bytes:
        self.sequence += 1
        return _HEADER.pack(_HEADER.size + len(body), op, 1, self.sequence, self.port) + body

    def attempt(self, op: int, body: bytes) -> int:
        """Sends a message, and returns the kernel's errno for it."""
        self.socket.send(self._message(op, body))
        while (errno := self._read()) is None:
            pass
        return errno

    def send(self, op: int, *values: bytes | Address) -> None:
        errno = self.attempt(op, attributes(*values))
        assert errno == 0, f"{op!r} failed with {errno}"

    def post(self, op: int, *values: bytes | Address) -> None:
        """Sends a message, and reads nothing."""
        self.socket.send(self._message(op, attributes(*values)))

    def shrink(self) -> None:
        """Leaves the socket room for a few datagrams, and has it keep quiet about those that it misses."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192)
        self.socket.setsockopt(_SOL_NETLINK, _NETLINK_NO_ENOBUFS, 1)

    def next(self) -> Request:
        while not self.inbox:
            self._read()
        return self.inbox.pop(0)

    def expect(self, op: int) -> Request:
        request = self.next()
        assert request.kind == op, f"expected {op!r}, got {request}"
        return request

    def pending(self) -> list[Request]:
        """Returns all that the kernel has sent so far and was not expected yet."""
        self.attempt(Op.HELLO, b"")
        return self.inbox

    def hello(self) -> None:
        self.send(Op.HELLO, u16(self.version))
        assert self.expect(Op.HELLO).values == [u16(min(self.version, 4))]

    def serve_registration(self) -> Request:
        request = self.expect(Op.REGISTER)
        # The C module oopses if the reply comes before it waits for one.
        if loaded_cm("iw_cm") == "c":
            wait_until(_c_module_waits, "the C module to wait")
        self.send(Op.REGISTER, u32(request.sequence), request.values[2], NAME, u16(self.version), u16(0))
        return request

    def serve_add(self, mapped: Address) -> Request:
        request = self.expect(Op.ADD)
        self.send(Op.ADD, u32(request.sequence), request.values[1], mapped, u16(0))
        return request

    def serve_query(self, local: Address, remote: Address, error: int = 0) -> Request:
        request = self.expect(Op.QUERY)
        self.send(Op.QUERY, u32(request.sequence), *request.values[1:3], local, remote, u16(error))
        return request


@contextmanager
def iwpmd() -> Iterator[None]:
    """Runs the real daemon, which has said hello by the time that the block starts."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
        notify.bind("\0iwpmd")
        notify.settimeout(PATIENCE)
        with running("env NOTIFY_SOCKET=@iwpmd iwpmd --systemd"):
            notify.recv(64)
            yield
