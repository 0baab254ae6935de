# SPDX-License-Identifier: GPL-2.0
"""What a consumer reaches through an id stays valid while it looks."""

import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from errno import EINVAL

from lib import mpa, ucma
from lib.ktap import equal, includes
from lib.network import A, B, W
from lib.rdma import MADE_UP_QPN, PORT, Event, address, mask
from lib.system import PATIENCE, SOAK, sh, stock

ANY = address("0.0.0.0", PORT)


def test_failing_call_never_shows_a_device(_):
    """To set a path, the C rdma_ucm checks for a device and then uses it, with no lock. It would oops."""
    sh("modprobe rdma_ucm")
    with stock("rdma_ucm", users="rdma_ucm"), ucma.File() as file, ThreadPoolExecutor() as threads:
        end, twin = file.create(), file.for_another_thread()
        # The source has a device, but is not of the destination's family.
        resolve = dict(id=end.number, src=address(A.ip), dst=address(B.ip6, PORT), timeout=1000)
        tries = range(20000 if SOAK else 1000)
        resolving = threads.submit(lambda: {twin.errno("RESOLVE_IP", **resolve) for _ in tries})
        while not resolving.done():
            equal(end.errno("SET_OPTION", **ucma.option(ucma.IB_PATH, ucma.packed_path(bytes(16), bytes(16)))), EINVAL)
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
