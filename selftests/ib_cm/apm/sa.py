# SPDX-License-Identifier: GPL-2.0
"""The part of the apm suite that is about queries to the subnet administrator, made through the C rdma_ucm."""

import random
import struct
from contextlib import contextmanager

from lib import ucma
from lib.hca import A1, ALWAYS, B1, Switch, table_of
from lib.ktap import equal, includes
from lib.network import A
from lib.rdma import PS_TCP
from lib.system import sh, stock

BY_SERVICE_ID = 1
RECORD_SIZE = 176
FOR_EVER_MS = 2**31 - 1
SOURCE = A1.address(PS_TCP << 16)


@contextmanager
def unanswered(kind):
    sh("modprobe rdma_ucm")
    try:
        with stock("rdma_ucm", users="rdma_ucm"), Switch() as switch, ucma.File() as file:
            switch.drop(kind, ALWAYS)
            yield switch, file
    finally:
        sh("rmmod rdma_ucm")


def service_record_has_nothing_from_the_heap():
    """ib_core leaves the reserved field unwritten, and the C rdma_ucm copies the whole record out."""
    with unanswered("service_record") as (switch, file):
        for service in range(1, 9):
            record = struct.pack("!Q16sH2x", service, B1.gid, 0xFFFF)
            record += random.Random(service).randbytes(RECORD_SIZE - len(record))
            end = file.bound(A, SOURCE)
            end.call("RESOLVE_IB_SERVICE", service=service, flags=BY_SERVICE_ID)
            while (query := switch.expect("sa")).raw[56:64] != record[:8]:
                pass
            switch.replay(table_of(query, record))
            file.expect("ADDRINFO_RESOLVED")
            includes(end.call("QUERY", option=ucma.SERVICE), count=1, first=record)


def destroy_cancels_a_query():
    """rdma_cm cannot be unloaded while it has one."""
    with unanswered("path_record") as (switch, file):
        file.resolved(B1.address(PS_TCP << 16), source=SOURCE).call("RESOLVE_ROUTE", timeout=FOR_EVER_MS)
        equal(switch.expect("sa").lost, True)
    sh("rmmod apm_probe rdma_cm && modprobe apm_probe")


TESTS = {f"test_{test.__name__}": test for test in (service_record_has_nothing_from_the_heap, destroy_cancels_a_query)}
