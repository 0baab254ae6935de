# SPDX-License-Identifier: GPL-2.0
"""An NVMe host that sends whatever it is given."""

import struct
from contextlib import contextmanager

from lib.ktap import equal
from lib.rc_end import End
from lib.storage import NVME_PORT
from lib.target import NQN

FLUSH, WRITE, READ = 0, 1, 2
GET_LOG_PAGE, IDENTIFY, SET_FEATURES, GET_FEATURES, EVENT_REQUEST, KEEP_ALIVE = 2, 6, 9, 10, 12, 0x18
FABRICS = 0x7F
SET_PROPERTY, CONNECT, GET_PROPERTY = 0, 1, 4
CONFIGURATION = 0x14
IN_CAPSULE, KEYED, KEYED_TO_INVALIDATE = 0x01, 0x40, 0x4F
BLOCK, MIB = 512, 1 << 20
SIZE = 32


def command(opcode, namespace=0, data=b"", *dwords):
    """`data` is its descriptor, and `dwords` start at the tenth."""
    return struct.pack("<BBHI16x16s6I", opcode, 0x40, 7, namespace, data or keyed(0, 0, 0), *(*dwords, *[0] * 6)[:6])


def keyed(address, length, key, kind=KEYED):
    return struct.pack("<Q3sIB", address, length.to_bytes(3, "little"), key, kind)


def in_capsule(length, offset=0):
    return struct.pack("<QI3xB", offset, length, IN_CAPSULE)


def io(opcode, data, block=0, blocks=1, namespace=1):
    return command(opcode, namespace, data, block & 0xFFFFFFFF, block >> 32, blocks - 1)


def record(number=0, last_place=SIZE - 1, receives=SIZE, form=0):
    """Returns the private data of a request."""
    return struct.pack("<4H24x", form, number, receives, last_place)


class Queue(End):
    def __init__(self, client, number=0):
        super().__init__(client, SIZE, 8192, MIB)
        self.number = number

    def open(self, ip, **options):
        reply = self.connect(ip, NVME_PORT, record(self.number), **options)
        equal(struct.unpack_from("<HH", reply), (0, SIZE))
        return self

    def at(self, length, offset=0):
        return keyed(self.address + offset, length, self.key)

    def answer(self):
        """Returns the status of the next response, without its flags, and the result."""
        result, _, number, identifier, status = struct.unpack("<Q4H", self.receive())
        equal(number, self.number)
        self.identifier = identifier
        return status >> 1 & 0x7FF, result

    def run(self, capsule):
        self.send(capsule)
        answer = self.answer()
        equal(self.identifier, int.from_bytes(capsule[2:4], "little"))
        return answer

    def status(self, capsule):
        return self.run(capsule)[0]

    def join(self, controller=0xFFFF, nqn=NQN, host="nqn.host", number=None, last_place=SIZE - 1, form=0, time=0):
        self.window[:1024] = struct.pack("<16xH238x256s256s256x", controller, nqn.encode(), host.encode())
        number = self.number if number is None else number
        return self.run(command(FABRICS, CONNECT, self.at(1024), number << 16 | form, last_place, time))

    def configure(self, value):
        equal(self.run(command(FABRICS, SET_PROPERTY, b"", 0, CONFIGURATION, value)), (0, 0))

    def make_controller(self, time=0):
        status, controller = self.join(time=time)
        equal(status, 0)
        self.configure(1)
        return controller

    def contents(self, size):
        data = b""
        for offset in range(0, size, MIB):
            equal(self.status(io(READ, self.at(MIB), offset // BLOCK, MIB // BLOCK)), 0)
            data += self.window
        return data


@contextmanager
def session(server, client, time=0, **options):
    """Yields the admin queue and an I/O queue of a new controller."""
    with Queue(client).open(server.ip) as admin, Queue(client, 1).open(server.ip, **options) as queue:
        controller = admin.make_controller(time)
        equal(queue.join(controller), (0, controller))
        yield admin, queue
