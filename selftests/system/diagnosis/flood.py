# SPDX-License-Identifier: GPL-2.0
"""flood COUNT [NAMESPACES]: causes so many unlike failures as this user, here or in each of some new namespaces."""

import os
import socket
import struct
import sys
from contextlib import suppress
from ctypes import addressof, c_uint32

CREATE_ID, BIND_IP, PS_TCP = 0, 2, 0x106


def flood(count):
    """The file stays open, and keeps its namespace."""
    node, number = os.open("/dev/infiniband/rdma_cm", os.O_RDWR), c_uint32()
    os.write(node, struct.pack("IHHQQH6x", CREATE_ID, 24, 4, 0, addressof(number), PS_TCP))
    for last in range(count):
        address = struct.pack("H", socket.AF_INET) + struct.pack("!HBBH", 1420, 10, 8, last)
        with suppress(OSError):
            os.write(node, struct.pack("IHHQ28sI", BIND_IP, 40, 0, 0, address, number.value))


count, *namespaces = map(int, sys.argv[1:])
if not namespaces:
    flood(count)
for _ in range(sum(namespaces)):
    os.unshare(os.CLONE_NEWNET)
    flood(count)
