# SPDX-License-Identifier: GPL-2.0
"""One end of a connection through librdmacm, which sends, reads and writes whatever a test likes."""

import mmap
import socket
import struct
from collections import deque
from ctypes import CDLL, Structure, addressof, byref, c_char, c_int, c_ubyte, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Self

from .network import Host
from .rdma import Event
from .system import PATIENCE, PROGRAMS

RECEIVE, WRITE, WRITE_WITH_IMMEDIATE, SEND, READ, SEND_WITH_INVALIDATE = -1, 0, 1, 2, 4, 9
# The tag of all but the receives, whose tags are their slots.
OWN = -1


class OverError(Exception):
    """The connection has ended."""


class RejectedError(Exception):
    """Its argument is the private data."""


class News(Structure):
    _fields_ = [*((name, c_int) for name in ("event", "tag", "status", "length", "reads")), ("data", c_ubyte * 256)]


@cache
def _library() -> CDLL:
    library = CDLL(f"{PROGRAMS}/rc_end")
    library.end_open.restype = c_void_p
    return library


def _sockaddr(ip: str, port: int) -> bytes:
    return struct.pack("=H", socket.AF_INET) + struct.pack("!H4s8x", port, socket.inet_aton(ip))


class End:
    """The peer can read and write `window`, which is at `address` under `key`."""

    def __init__(self, host: Host, slots: int = 4, slot_size: int = 16384, window: int = 32768) -> None:
        with host.entered():
            self.raw = c_void_p(_library().end_open())
        self.slots, self.slot_size = slots, slot_size
        # As many again for what is sent.
        self.messages = 2 * slots * slot_size
        self.memory = mmap.mmap(-1, self.messages + window)
        self.base = addressof(c_char.from_buffer(self.memory))
        self.window, self.address = memoryview(self.memory)[self.messages :], self.base + self.messages
        self.key = self.posted = self.finished = self.reads_asked = 0
        self.inbox = deque[bytes]()
        self.ending = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self.raw:
            _library().end_close(self.raw)
        self.raw = c_void_p()

    def _call(self, name: str, *arguments: object) -> None:
        assert getattr(_library(), f"end_{name}")(self.raw, *arguments) == 0, f"{name} has failed"

    def _wait(self, completions: bool) -> News:
        news = News()
        self._call("wait", byref(news), completions, int(PATIENCE * 1000))
        return news

    def _expect(self, kind: Event) -> News:
        news = self._wait(completions=False)
        if news.event == Event.REJECTED:
            self.close()
            raise RejectedError(bytes(news.data[: news.length]))
        assert news.event == kind, f"{Event(news.event).name} with status {news.status}"
        return news

    def _join(self, accepts: bool, data: bytes, reads: int) -> bytes:
        key = c_uint32()
        self._call("equip", c_void_p(self.base), self.messages, len(self.window), byref(key))
        self.key = key.value
        for slot in range(self.slots):
            self._post(RECEIVE, slot, slot, self.slot_size)
        self._call("join", accepts, data, len(data), reads)
        news = self._expect(Event.ESTABLISHED)
        self.reads_asked = news.reads
        return bytes(news.data[: news.length])

    def connect(self, ip: str, port: int, data: bytes = b"", reads: int = 16, source: str = "") -> bytes:
        """Returns the private data of the reply. It serves so many `reads` at once."""
        self._call("resolve_addr", _sockaddr(source, 0) if source else None, _sockaddr(ip, port))
        self._expect(Event.ADDR_RESOLVED)
        self._call("resolve_route")
        self._expect(Event.ROUTE_RESOLVED)
        return self._join(False, data, reads)

    def listen(self, ip: str, port: int) -> None:
        self._call("listen", _sockaddr(ip, port))

    def accept(self, reads: int = 16) -> None:
        self._expect(Event.CONNECT_REQUEST)
        self._join(True, b"", reads)

    def _post(self, opcode: int, tag: int, slot: int, length: int, address: int = 0, key: int = 0) -> None:
        place = c_void_p(self.base + slot * self.slot_size)
        if _library().end_post(self.raw, opcode, tag, place, length, c_uint64(address), c_uint32(key)):
            raise OverError("a post has failed")

    def _step(self) -> None:
        if not self.ending and ((news := self._wait(completions=True)).event != -1 or news.status):
            self.ending = f"event {news.event}, status {news.status}"
        if self.ending:
            raise OverError(self.ending)
        if news.tag == OWN:
            self.finished += 1
        else:
            start = news.tag * self.slot_size
            self.inbox.append(self.memory[start : start + news.length])
            self._post(RECEIVE, news.tag, news.tag, self.slot_size)

    def _begin(self, opcode: int, data: bytes, address: int = 0, key: int = 0) -> slice:
        while self.posted - self.finished == self.slots:
            self._step()
        assert len(data) <= self.slot_size
        slot = self.slots + self.posted % self.slots
        place = slice(slot * self.slot_size, slot * self.slot_size + len(data))
        self.memory[place] = data
        self._post(opcode, OWN, slot, len(data), address, key)
        self.posted += 1
        return place

    def send(self, message: bytes, invalidate: int | None = None) -> None:
        self._begin(SEND if invalidate is None else SEND_WITH_INVALIDATE, message, key=invalidate or 0)

    def write(self, data: bytes, address: int, key: int, immediate: bool = False) -> None:
        self._begin(WRITE_WITH_IMMEDIATE if immediate else WRITE, data, address, key)

    def read(self, length: int, address: int, key: int) -> bytes:
        place = self._begin(READ, bytes(length), address, key)
        while self.finished != self.posted:
            self._step()
        return self.memory[place]

    def receive(self) -> bytes:
        while not self.inbox:
            self._step()
        return self.inbox.popleft()

    def ask(self, message: bytes) -> bytes:
        self.send(message)
        return self.receive()

    def is_ended(self) -> bool:
        """Waits for a message or the end, and returns whether it is the end."""
        try:
            self.receive()
        except OverError:
            return True
        return False
