# SPDX-License-Identifier: GPL-2.0
"""Whose cgroup pays, and what happens at its limit."""

import socket
import subprocess
from contextlib import ExitStack, contextmanager
from errno import ENOMEM
from pathlib import Path

from lib import mpa, ucma
from lib.cgroup import Cgroup
from lib.ktap import equal
from lib.network import A, W
from lib.peer import Peer
from lib.rdma import PORT, RdmaProbe, address
from lib.system import PATIENCE, PROGRAMS, SOAK, sh, wait_until

from .scenes import request

OVERDRAFT = 1 << 20
MANY = 20_000 if SOAK else 400


class Hoard:
    def __init__(self, group, kind, count):
        command = f"echo 0 >{group.path}/cgroup.procs; exec {PROGRAMS}/hoard {kind} {count} {A.ip}"
        self.process = subprocess.Popen(["sh", "-c", command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        equal(self.process.stdout.readline(), b"ready\n")

    def go_on(self):
        self.process.stdin.write(b"\n")
        return [int(word) for word in self.process.stdout.readline().split()]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        equal(self.process.wait(100 * PATIENCE), 0)


def slab_in_use():
    """Shrinking a cache returns what KASAN and the CPUs keep of it. kmemleak's records are no part of an id."""
    for cache in Path("/sys/kernel/slab").glob("kmalloc-*"):
        (cache / "shrink").write_text("1")
    rows = map(str.split, Path("/proc/slabinfo").read_text().splitlines()[2:])
    wanted = ("kmalloc-", "radix_tree_node")
    return sum(int(active) * int(size) for name, active, _, size, *_ in rows if name.startswith(wanted))


def test_ids_are_charged():
    for kind in ("idle", "connected"):
        with Hoard(group := Cgroup(), kind, MANY) as hoard:
            before = slab_in_use(), group.read("memory.stat")["slab"]
            equal(hoard.go_on(), [MANY, 0])
            pinned, charged = slab_in_use() - before[0], group.read("memory.stat")["slab"] - before[1]
            print(f"# {MANY} ids, {kind}: {pinned // MANY} bytes each, of which {charged / pinned:.1%} are charged")
            assert pinned > MANY * 2000 and charged > 0.9 * pinned


def test_kernel_ids_are_not_charged():
    sh("modprobe rdma_probe")
    with RdmaProbe() as probe, (group := Cgroup()).entered():
        listener = probe.listen(A)
        for _ in range(20):
            probe.routed(address(A.ip, PORT)).join(listener)
        charged = group.read("memory.stat")["slab"]
    sh("rmmod rdma_probe")
    assert charged < 40 * 1000, charged


def test_limit_gives_enomem():
    with Hoard(group := Cgroup(), "idle", 10**6) as hoard:
        group.limit(16 << 20 if SOAK else group.usage() + (2 << 20))
        count, errno = hoard.go_on()
        print(f"# {count} ids in {group.usage() >> 10} KiB")
        assert errno == ENOMEM and count > 100 and not group.has_met_the_oom_killer()
        with ucma.File() as file:
            file.create()
        group.limit("max")


@contextmanager
def listening_in(group, host=A, port=PORT):
    with ucma.File() as file:
        with group.entered():
            listener = file.listen(host, address(host.ip, port))
        yield listener


def test_limit_leaves_a_request_to_be_resent():
    """The first requests overdraw the cgroup."""
    with Peer() as peer, listening_in(group := Cgroup()) as poor, listening_in(Cgroup(), port=PORT + 1) as rich:
        group.limit(0)
        before = A.counters()

        def is_starved():
            return A.counter("rx_dropped/no_memory") > before["rx_dropped/no_memory"]

        for _ in range(300):
            dropped = request(peer)
            wait_until(lambda: poor.file.poll() or is_starved(), "the request to be dealt with")
            if not list(poor.file.drain()):
                break
        equal(A.counter("rx_dropped/backlog_full"), before["rx_dropped/backlog_full"])
        assert is_starved()
        peer.expect_nothing()
        request(peer, PORT + 1)
        rich.file.next_request()
        assert group.usage() < OVERDRAFT + (64 << 10) and not group.has_met_the_oom_killer()
        group.limit("max")
        peer.resend(dropped)
        poor.file.next_request()


def fill_with_cache(group):
    """Leaves it at its limit, with pages that can be reclaimed."""
    files = "/usr/lib/*/libwireshark.so.*.*"
    sh(f"echo 1 >/proc/sys/vm/drop_caches; echo 0 >{group.path}/cgroup.procs; exec head -qc 6M {files} >/dev/null")
    assert (cached := group.read("memory.stat")["file"]) >= 4 << 20, cached
    group.limit(group.usage())


def takes_requests_with_a_full_cache(host, send):
    """They come to more than the overdraft, and the listener makes no call that would reclaim."""
    with listening_in(group := Cgroup(), host) as listener:
        fill_with_cache(group)
        before, limit = group.read("memory.stat")["slab"], group.usage()
        while group.read("memory.stat")["slab"] < before + 2 * OVERDRAFT:
            for _ in range(20):
                send()
                listener.file.next_request()
        wait_until(lambda: group.usage() <= limit, "the overdraft to be repaid")
        assert not group.has_met_the_oom_killer()


def test_limit_that_a_page_cache_has_reached():
    with Peer() as peer:
        takes_requests_with_a_full_cache(A, lambda: request(peer))


def call_on_iwarp(sockets):
    """The request must follow at once: siw hangs up on a caller that is silent for five seconds."""
    sockets.enter_context(socket.create_connection((W.ip, PORT))).sendall(mpa.request(b""))


def test_limit_that_a_page_cache_has_reached_on_iwarp():
    with ExitStack() as sockets:
        takes_requests_with_a_full_cache(W, lambda: call_on_iwarp(sockets))


def test_burst_on_iwarp_at_that_limit():
    """There a request that is turned away does not come again."""
    with listening_in(group := Cgroup(), W) as listener, ExitStack() as sockets:
        fill_with_cache(group)
        before = group.read("memory.stat")["slab"]
        for _ in range(400):
            call_on_iwarp(sockets)
        for _ in range(400):
            listener.file.next_request()
        assert group.read("memory.stat")["slab"] > before + OVERDRAFT


def test_listener_is_charged_on_a_device_that_comes_later():
    with ucma.File() as file:
        W.remove_device()
        with (group := Cgroup()).entered():
            file.listen(A, address("0.0.0.0", PORT + 2))
        before = group.usage()
        W.add_device()
        # iw_cm has the room for a whole backlog from the start.
        assert group.usage() > before + 1024 * 300


def test_many_ids_with_unread_events():
    """The times are shown, but not judged."""

    def among(count):
        with Hoard(group := Cgroup(), "unread", count) as hoard:
            equal(hoard.go_on(), [count, 0])
            destroy, close = hoard.go_on()
        print(f"# among {count} ids, a destroy takes {destroy} us, and the close {close} us for each")
        wait_until(lambda: group.read("memory.stat")["slab"] < count * 100, "the memory to be freed")

    for count in (10_000, 100_000) if SOAK else (1000,):
        among(count)
