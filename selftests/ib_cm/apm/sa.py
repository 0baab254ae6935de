# SPDX-License-Identifier: GPL-2.0
"""The part of the apm suite that is about queries to the subnet administrator, made through rdma_ucm."""

import ctypes
import os
import random
import select
import socket
import struct
from contextlib import contextmanager

from lib.hca import A1, ALWAYS, B1, SM_LID, Sighting, Switch
from lib.ktap import equal
from lib.rdma import PS_TCP, Event, ib_address
from lib.system import PATIENCE, sh

CREATE_ID, RESOLVE_ROUTE, GET_EVENT, QUERY, BIND, RESOLVE_ADDR, RESOLVE_IB_SERVICE = 0, 4, 12, 19, 20, 21, 23
QUERY_IB_SERVICE, BY_SERVICE_ID = 3, 1
RECORD_SIZE = 176
FOR_EVER_MS = 2**31 - 1


def sockaddr(port):
    return ib_address(socket.inet_ntop(socket.AF_INET6, port.gid), PS_TCP << 16)


class UserId:
    def __init__(self, file):
        self.file = file
        self.id = int.from_bytes(self.ask(CREATE_ID, 4, lambda at: struct.pack("QQH6x", 1, at, PS_TCP)), "little")
        self.tell(BIND, struct.pack("IH2x128s", self.id, len(sockaddr(A1)), sockaddr(A1)))

    def tell(self, command, body, room=0):
        os.write(self.file.fileno(), struct.pack("IHH", command, len(body), room) + body)

    def ask(self, command, room, body):
        response = ctypes.create_string_buffer(room)
        self.tell(command, body(ctypes.addressof(response)), room)
        return response.raw

    def next_event(self):
        assert select.select([self.file], [], [], PATIENCE)[0], "no event came"
        return struct.unpack_from("12xI", self.ask(GET_EVENT, 512, struct.Struct("Q").pack))[0]


@contextmanager
def unanswered(kind):
    sh("modprobe rdma_ucm")
    try:
        with Switch() as switch, open("/dev/infiniband/rdma_cm", "r+b", buffering=0) as file:
            switch.drop(kind, ALWAYS)
            yield switch, file
    finally:
        sh("rmmod rdma_ucm")


def table_of(query, record):
    """Returns a GetTableResp that is one RMPP segment."""
    rmpp = struct.pack("!BBBBII", 1, 1, 0b111, 0, 1, 20 + len(record))
    raw = query.raw[:3] + b"\x92" + query.raw[4:24] + rmpp + query.raw[36:56] + record
    return Sighting(SM_LID, query.slid, False, raw.ljust(len(query.raw), b"\0"))


def service_record_has_nothing_from_the_heap():
    """ib_core leaves the reserved field unwritten, and rdma_ucm copies the whole record out."""
    with unanswered("service_record") as (switch, file):
        for service in range(1, 9):
            record = struct.pack("!Q16sH2x", service, B1.gid, 0xFFFF)
            record += random.Random(service).randbytes(RECORD_SIZE - len(record))
            end = UserId(file)
            end.tell(RESOLVE_IB_SERVICE, struct.pack("I4xQ64xI4x", end.id, service, BY_SERVICE_ID))
            while (query := switch.expect("sa")).raw[56:64] != record[:8]:
                pass
            switch.replay(table_of(query, record))
            equal(end.next_event(), Event.ADDRINFO_RESOLVED)
            found = end.ask(
                QUERY, 8 + RECORD_SIZE, lambda at, end=end: struct.pack("QII", at, end.id, QUERY_IB_SERVICE)
            )
            equal(found, struct.pack("I4x", 1) + record)


def destroy_cancels_a_query():
    """rdma_cm cannot be unloaded while it has one."""
    with unanswered("path_record") as (switch, file):
        end, peer = UserId(file), sockaddr(B1)
        end.tell(RESOLVE_ADDR, struct.pack("IIHH4x128x128s", end.id, 1000, 0, len(peer), peer))
        equal(end.next_event(), Event.ADDR_RESOLVED)
        end.tell(RESOLVE_ROUTE, struct.pack("II", end.id, FOR_EVER_MS))
        assert switch.expect("sa").lost
    sh("rmmod apm_probe rdma_cm && modprobe apm_probe")


TESTS = {f"test_{test.__name__}": test for test in (service_record_has_nothing_from_the_heap, destroy_cancels_a_query)}
