# SPDX-License-Identifier: GPL-2.0
"""Ten times the requests that a listener has room for. Memory stays flat, and a connection goes on working."""

from contextlib import contextmanager
from errno import ENOMEM
from pathlib import Path

from lib import iwarp
from lib.failslab import kmalloc_caches
from lib.ktap import equal, includes
from lib.network import A, B
from lib.peer import Peer
from lib.rdma import PS_TCP, Event, address, mask
from lib.rdma_scenes import hang_up, header
from lib.system import SOAK, parameters

from .consumers import RoceProbe, UcmFile
from .disruptions import IW_PEER, IW_PLACE
from .hosts import BOUND, SIW, Rdma, new_port

QUEUE_BOUND = 1024
# Far less than the port's receive queue holds.
BURST = 64
# What a request takes at the least, so that one that left as much behind would show.
LEAST_BYTES = 256


def kmalloc_bytes():
    # Shrinking also frees what KASAN keeps in quarantine.
    for cache in kmalloc_caches():
        (cache / "shrink").write_text("1")
    rows = map(str.split, Path("/proc/slabinfo").read_text().splitlines())
    return sum(int(row[1]) * int(row[3]) for row in rows if row[0].startswith("kmalloc-"))


def flood(name, bound, send, probe, host):
    """`send` makes so many requests and returns once they have been dealt with."""
    active, passive = probe.connection(host, host, "established")

    def wave():
        for _ in range(bound // BURST):
            send(BURST)
        passive.call("post_recv")
        active.call("post_send", data=b"still here")
        includes(passive.completions()[0], data=b"still here")
        active.completions()

    idle = kmalloc_bytes()
    wave()
    full = kmalloc_bytes()
    for _ in range(9):
        wave()
    growth = kmalloc_bytes() - full
    print(f"# {name}: {full - idle} bytes for the first {bound} requests, {growth} for the next {9 * bound}")
    assert growth < 9 * bound * LEAST_BYTES, growth
    hang_up(active, passive)


@contextmanager
def requests_for(service, **fields):
    """Yields a function that sends new REQs, none of which may be answered."""

    def send(count):
        with A.counting("rx_msgs/req", count):
            for _ in range(count):
                peer.request(service, **fields)
        peer.expect_nothing()

    with Peer() as peer:
        # The requests of the flood before are still being rejected.
        peer.sync()
        yield send


def flood_ib_cm():
    with Rdma() as rdma, RoceProbe(A) as probe, parameters("ib_cm", max_pending_requests=BOUND):
        with requests_for((listener := probe.listen()).service) as send, A.counting("rx_dropped/overrun", 9 * BOUND):
            flood("ib_cm", BOUND, send, rdma, A)
        for _ in range(BOUND):
            listener.next_request()
        equal(listener.pending(0), [])


def flood_ucm():
    with Rdma() as rdma, UcmFile(A) as file:
        with requests_for((listener := file.listen()).service) as send:
            flood("ucm", BOUND, send, rdma, A)
        for _ in range(BOUND):
            listener.next_request()


def flood_rdma_cm():
    """Its handler is stuck, and all but the first request wait for that."""
    bound, port = QUEUE_BOUND if SOAK else BOUND, new_port()
    with Rdma() as rdma, parameters("ib_cm", max_pending_requests=2 * QUEUE_BOUND if SOAK else BOUND):
        listener = rdma.listen(A, address(A.ip, port), hold_on=mask(Event.CONNECT_REQUEST))
        with requests_for(PS_TCP << 16 | port, data=header()) as send, A.counting("rx_dropped/overrun", 9 * bound - 1):
            flood("rdma_cm", bound, send, rdma, A)
        equal(listener.pending(0), [Event.CONNECT_REQUEST])
        # The stuck request has a copy of its listener's behaviour.
        for end in (listener, listener.next_request()):
            end.call("behave", hold_on=0)
        listener.call("destroy")


def test_floods_on_roce():
    with B.without_device():
        flood_ib_cm()
        flood_ucm()
        flood_rdma_cm()


def test_flood_on_iwarp():
    def send(count):
        errnos.extend(iwarp.errno_of(provider.event, door, iwarp.Event.REQUEST, **ends) for _ in range(count))

    bound, errnos, ends = 128, [], dict(local=IW_PLACE, remote=IW_PEER)
    with iwarp.Provider() as provider:
        with Rdma() as rdma, iwarp.Consumer() as consumer:
            (listener := consumer.create()).run("listen", local=IW_PLACE, status=bound)
            listener.behave(iwarp.Behaviour.HOLD)
            door = provider.take(iwarp.Call.LISTEN)
            send(1)
            listener.next_request()
            flood("iw_cm", bound, send, rdma, SIW)
            equal(errnos, [0] * (1 + bound) + [ENOMEM] * 9 * bound)
        provider.run("unplug")
