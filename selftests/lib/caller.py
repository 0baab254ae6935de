# SPDX-License-Identifier: GPL-2.0
"""Raw system calls on memory that the test controls, made by this process or by a 32-bit one."""

import ctypes
import itertools
import mmap
import os
import struct
import subprocess

from .system import PROGRAMS

PAGE = mmap.PAGESIZE
SLOT = 2 * PAGE
ARENA = 128 * SLOT
# No process has memory here.
NOWHERE = 0x10

libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long
libc.mmap.restype = ctypes.c_ulong


class Caller:
    """Its arena is mapped twice, writable and read-only, and is followed by a page that faults."""

    def __init__(self) -> None:
        self.file = os.memfd_create("arena")
        os.ftruncate(self.file, ARENA)
        self.arena = mmap.mmap(self.file, ARENA)
        self.slots = itertools.cycle(range(0, ARENA - SLOT, SLOT))
        self.base, self.read_only_base = self._map()

    def _map(self) -> tuple[int, int]:
        writable, read_only = (
            libc.mmap(None, ctypes.c_size_t(ARENA + PAGE), protection, mmap.MAP_SHARED, self.file, ctypes.c_long(0))
            for protection in (mmap.PROT_READ | mmap.PROT_WRITE, mmap.PROT_READ)
        )
        return writable, read_only

    def _enter(self, name: str, *arguments: int) -> int:
        result = int(getattr(libc, name)(*map(ctypes.c_long, arguments)))
        return -ctypes.get_errno() if result < 0 else result

    def call(self, name: str, first: int, second: int = 0, third: int = 0) -> int:
        result = self._enter(name, first, second, third)
        if result < 0:
            raise OSError(-result, os.strerror(-result))
        return result

    def place(self, data: bytes, *, at_end: bool = False) -> int:
        """Returns the address of a copy, which lasts for the next hundred."""
        offset = ARENA - len(data) if at_end else next(self.slots)
        self.arena[offset : offset + len(data)] = data
        return self.base + offset

    def peek(self, address: int, size: int) -> bytes:
        return self.arena[address - self.base : address - self.base + size]

    def read_only(self, address: int) -> int:
        return address - self.base + self.read_only_base


class Caller32(Caller):
    """Makes each call in relay32.c. Only one thread may use it."""

    # They are the same on i386 and arm.
    numbers = {"write": 4, "open": 5, "close": 6, "poll": 168, "ioctl": 54, "mmap2": 192}

    def _map(self) -> tuple[int, int]:
        pipe = subprocess.PIPE
        self.relay = subprocess.Popen([f"{PROGRAMS}/relay32"], stdin=pipe, stdout=pipe, pass_fds=[self.file])
        shared_and_fixed = mmap.MAP_SHARED | 0x10
        writable, read_only = (
            self._enter("mmap2", address, ARENA + PAGE, protection, shared_and_fixed, self.file)
            for address, protection in ((0x2000_0000, mmap.PROT_READ | mmap.PROT_WRITE), (0x3000_0000, mmap.PROT_READ))
        )
        return writable, read_only

    def _enter(self, name: str, *arguments: int) -> int:
        assert self.relay.stdin and self.relay.stdout
        os.write(self.relay.stdin.fileno(), struct.pack("6I", *(self.numbers[name], *arguments, 0, 0)[:6]))
        return int(struct.unpack("i", os.read(self.relay.stdout.fileno(), 4))[0])
