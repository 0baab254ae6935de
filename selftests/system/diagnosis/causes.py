# SPDX-License-Identifier: GPL-2.0
"""Provokes each failure, and finds its cause in what the tool prints."""

import os
from errno import EADDRINUSE, EADDRNOTAVAIL, ECONNREFUSED, ENETUNREACH, ENODEV

from lib import tool, ucma
from lib.kernel_log import KernelLog
from lib.ktap import equal, includes
from lib.network import A, B, W
from lib.probe import Event as IbEvent
from lib.probe import Probe, path
from lib.rdma import UD, Event, address
from lib.rdma_scenes import SILENT, connection
from lib.system import parameters, running, sh, wait_until


def failure(cause, **fields):
    found = tool.row("failures", cause=cause, **fields)
    assert cause in sh("rdma-cm failures")
    return found


def test_no_listener(probe):
    for kind, event in ({}, Event.REJECTED), (UD, Event.UNREACHABLE):
        port = 4420 + bool(kind)
        end = probe.routed(address(B.ip, port), **kind)
        end.call("connect", qp_num=1)
        end.expect(event)
        failure(f"no listener on port {port}", module="rdma_probe", remote=f"{B.ip}:{port}")
        failure(f"no listener on port {port}", module="ib_cm", local=f"{B.ip}:{port}", remote=A.ip)
    equal(probe.routed(address(W.ip, 4422), W).with_qp().errno("connect"), ECONNREFUSED)
    failure("no listener on port 4422", remote=f"{W.ip}:4422")


def test_listener_in_another_namespace(probe):
    listener = probe.listen(A, address("0.0.0.0", 4423))
    end = probe.routed(address(B.ip, 4423))
    end.call("connect", qp_num=1)
    end.expect(Event.REJECTED)
    namespace = os.stat(f"/run/netns/{B.namespace}").st_ino
    failure("no listener on port 4423", module="rdma_cm", netns=namespace)
    equal(listener.pending(), [])


def test_no_gid(probe):
    sh("ip link add eth1 type dummy; ip addr add 10.0.9.1/24 dev eth1; ip link set eth1 up")
    try:
        cause = "no GID for this address on eth1 in this namespace"
        equal(probe.create().errno("bind", addr=address("10.0.9.1", 1234)), ENODEV)
        failure(cause, local="10.0.9.1:1234")
        end = probe.create()
        end.call("resolve_addr", dst=address("10.0.9.2", 1234))
        end.expect(Event.ADDR_ERROR)
        failure(cause, remote="10.0.9.2:1234")
    finally:
        sh("ip link del eth1")


def test_wrong_namespace(probe):
    equal(probe.create(A).errno("bind", addr=address(B.ip, 1235)), EADDRNOTAVAIL)
    failure("no interface has this address in this namespace", local=f"{B.ip}:1235")


def test_port_in_use(probe):
    probe.listen(A, address(A.ip, 1236))
    equal(probe.create().errno("bind", addr=address(A.ip, 1236)), EADDRINUSE)
    failure("port 1236 is in use")


def test_no_route_and_no_neighbour(probe):
    equal(probe.create().errno("resolve_addr", dst=address("192.0.2.1", 1)), ENETUNREACH)
    failure("no route to the peer", remote="192.0.2.1:1")
    end = probe.create()
    end.call("resolve_addr", dst=address(SILENT, 7000), timeout_ms=200)
    end.expect(Event.ADDR_ERROR)
    failure("the next hop does not answer ARP or ND", remote=f"{SILENT}:7000")


def test_backlog_full(probe):
    """Backlog 1, a server that takes no event, and 64 connects."""
    before = B.counter("rx_dropped/backlog_full")
    with KernelLog() as log, ucma.File() as file:
        file.listen(B, address(B.ip, 1237), backlog=1)
        for number in range(64):
            probe.routed(address(B.ip, 1237)).call("connect", qp_num=0x900000 + number)
        wait_until(lambda: B.counter("rx_dropped/backlog_full") >= before + 63, "the drops to be counted")
        found = failure("backlog full", local=f"{B.ip}:1237")
        includes(found, pid=os.getpid(), uid=0)
        assert found["count"] >= 63, found
        logged = [line for line in log.lines("rust_rdma: request from ") if line.endswith(":1237: backlog full")]
        assert 0 < len(logged) < 63, logged


def test_silent_peer(probe):
    with parameters("ib_cm", early_resend=0), B.dropping("req") as dropped:
        end = probe.create()
        end.call("set_ack_timeout", value=8)
        end.resolve_addr(address(B.ip, 1238))
        end.resolve_route()
        with parameters("rdma_cm", response_timeout=14):
            end.call("connect", qp_num=1)
        end.expect(Event.UNREACHABLE)
        equal(dropped(), 16)
    failure("peer silent after 16 tries", remote=f"{B.ip}:1238")


def test_rejection(probe):
    connection(probe, "rejected", port=1239)
    failure("rejected by the peer: consumer defined", remote=f"{B.ip}:1239")
    connection(probe, "rejected", port=1239, host=W, qps=True)
    failure("rejected by the peer", remote=f"{W.ip}:1239")


def test_device_removal(probe):
    listener = probe.listen(W, address(W.ip, 1240))
    with running(f"rdma link del {W.device}") as removal:
        listener.expect(Event.DEVICE_REMOVAL)
        # It shows who holds the removal up.
        tool.row("connections", local=f"{W.ip}:1240", cm_state="DEVICE_REMOVAL", module="rdma_probe")
        listener.call("destroy")
        removal.wait()
    W.add_device()
    failure("the device was removed", local=f"{W.ip}:1240")


def test_users_of_ib_cm(_probe):
    with Probe() as probe:
        end = probe.create()
        end.call("req", service=0xABCD0000ABCD, **path(A.ip, B.ip))
        end.expect(IbEvent.REJ)
        failure("no listener on service 0xabcd0000abcd", module="cm_probe", remote=B.ip)


def test_ring_is_bounded(probe):
    end = probe.create()
    for port in range(2000, 2300):
        equal(end.errno("bind", addr=address(f"10.9.{port // 256}.{port % 256}", port)), EADDRNOTAVAIL)
    own = tool.rows("failures", netns=os.stat("/proc/self/ns/net").st_ino)
    ports = sorted(int(row["local"].split(":")[1]) for row in own if row.get("module") == "rdma_probe")
    equal(ports, list(range(2300 - 256, 2300)))
