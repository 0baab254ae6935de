# SPDX-License-Identifier: GPL-2.0
"""A program that is stuck in a page fault."""

import mmap
import os
import select
import struct
from concurrent.futures import ThreadPoolExecutor
from ctypes import addressof, c_char
from errno import EAGAIN
from fcntl import ioctl

from lib import ucma
from lib.caller import PAGE, libc
from lib.ktap import equal
from lib.system import PATIENCE

USERFAULTFD = {"x86_64": 323, "aarch64": 282}[os.uname().machine]
API, REGISTER, VERSION, MISSING = 0xC018AA3F, 0xC020AA00, 0xAA, 1


def stalled_reader():
    """While one thread waits for the memory of a response, a whole connection passes through its channel."""
    page = mmap.mmap(-1, PAGE, mmap.MAP_PRIVATE)
    stalling = addressof(c_char.from_buffer(page))
    with (
        ucma.File() as client,
        ucma.File() as server,
        ThreadPoolExecutor() as threads,
        open(libc.syscall(USERFAULTFD, os.O_NONBLOCK), "rb", buffering=0) as faults,
    ):
        ioctl(faults, API, struct.pack("3Q", VERSION, 0, 0))
        ioctl(faults, REGISTER, struct.pack("4Q", stalling, PAGE, MISSING, 0))
        listener = server.listen()
        listener.post(7)
        stuck = threads.submit(server.for_another_thread().errno, "GET_EVENT", response=stalling)
        assert select.select([faults], [], [], PATIENCE)[0], "the reader has not faulted"
        equal(server.expect("USER")["qp_num"], 7)
        active = client.routed()
        passive = active.join(listener)
        active.call("DISCONNECT")
        server.expect("DISCONNECTED")
        equal([end.call("DESTROY_ID")["reported"] for end in (passive, listener)], [2, 2])
        assert not stuck.done()
        faults.close()
        # The event that it was copying has been read by now, and is not given twice.
        equal(stuck.result(PATIENCE), EAGAIN)
