# SPDX-License-Identifier: GPL-2.0
"""A listener of this process that never asks for its events."""

import ctypes
import os
import struct
from contextlib import nullcontext

from lib.rdma import PS_TCP, address

CREATE_ID, BIND_IP, LISTEN = 0, 2, 7


class UcmaListener:
    def __init__(self, host, port, backlog):
        with host.entered() if host.namespace else nullcontext():
            self.fd = os.open("/dev/infiniband/rdma_cm", os.O_RDWR)
            handle = ctypes.c_uint32()
            self._command(CREATE_ID, struct.pack("QQHB5x", 0, ctypes.addressof(handle), PS_TCP, 2), out=4)
        self._command(BIND_IP, struct.pack("Q28sI", 0, address(host.ip, port), handle.value))
        self._command(LISTEN, struct.pack("II", handle.value, backlog))

    def _command(self, number, body, out=0):
        os.write(self.fd, struct.pack("IHH", number, len(body), out) + body)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.fd)
