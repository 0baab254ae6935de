# SPDX-License-Identifier: GPL-2.0
"""What a consumer reaches through an id stays valid while it looks."""

import ctypes
import os
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from errno import EINVAL

from lib import mpa
from lib.ktap import equal, includes
from lib.network import A, B, W
from lib.rdma import MADE_UP_QPN, PORT, PS_TCP, Event, address, mask
from lib.system import PATIENCE, SOAK, sh

# From <rdma/rdma_user_cm.h> and <rdma/ib_user_sa.h>.
CREATE_ID, RESOLVE_IP, SET_OPTION = 0, 3, 14
OPTION_IB = OPTION_IB_PATH = 1
PRIMARY_PATH = 0x2B
ANY = address("0.0.0.0", PORT)


def ucm_errno(fd, command, body):
    try:
        os.write(fd, struct.pack("IHH", command, len(body), 4) + body)
    except OSError as error:
        return error.errno
    return 0


def test_failing_call_never_shows_a_device(_):
    """To set a path, rdma_ucm checks for a device and then uses it, with no lock. It would oops."""
    sh("modprobe rdma_ucm")
    number, path = ctypes.c_uint32(), ctypes.create_string_buffer(struct.pack("I", PRIMARY_PATH), 72)
    with open("/dev/infiniband/rdma_cm", "r+b", buffering=0) as file, ThreadPoolExecutor() as threads:
        fd = file.fileno()
        equal(ucm_errno(fd, CREATE_ID, struct.pack("QQH6x", 1, ctypes.addressof(number), PS_TCP)), 0)
        # The source has a device, but is not of the destination's family.
        resolve = struct.pack("28s28sII", address(A.ip), address(B.ip6, PORT), number.value, 1000)
        set_path = struct.pack("QIIII", ctypes.addressof(path), number.value, OPTION_IB, OPTION_IB_PATH, len(path))
        resolving = threads.submit(lambda: {ucm_errno(fd, RESOLVE_IP, resolve) for _ in range(20000 if SOAK else 1000)})
        while not resolving.done():
            equal(ucm_errno(fd, SET_OPTION, set_path), EINVAL)
        equal(resolving.result(), {EINVAL})


def test_wildcard_announces_under_its_own_mutex(probe):
    """So a request to one device waits for the handler of a request to another."""
    listener = probe.listen(A, ANY, hold_on=mask(Event.CONNECT_REQUEST))
    first = probe.routed(address(W.ip, PORT)).with_qp().connect(listener)
    listener.call("behave", hold_on=0)
    with A.counting("rx_msgs/req"):
        probe.routed(address(A.ip, PORT), B).call("connect", qp_num=MADE_UP_QPN)
    early = listener.pending(1)
    first.call("behave", hold_on=0)
    first.call("reject")
    equal(early, [])
    listener.next_request()


def test_iwarp_request_for_another_device(probe):
    """Its id would be on one device, and its connection on the other."""
    entrance = replace(A, device="siw1", driver="siw")

    def ask(ip):
        with B.entered():
            stream = socket.create_connection((ip, PORT), PATIENCE)
        stream.sendall(mpa.request(ip.encode()))
        return stream

    entrance.add_device()
    B.sh(f"ip route add {W.ip} via {A.ip}")
    try:
        listener = probe.listen(A, ANY, destroy_on=mask(Event.CONNECT_REQUEST))
        for ip in (W.ip, A.ip):
            with ask(ip) as stream:
                equal(mpa.receive(stream), None)
        includes(listener.next_request().request, data=A.ip.encode())
    finally:
        B.sh(f"ip route del {W.ip}")
        entrance.remove_device()
