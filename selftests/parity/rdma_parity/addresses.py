# SPDX-License-Identifier: GPL-2.0
"""Binding, ports, and the resolution of addresses and routes."""

import os
import socket
from contextlib import contextmanager
from errno import EACCES, EADDRINUSE, EADDRNOTAVAIL
from itertools import product
from pathlib import Path

from lib.ktap import equal
from lib.network import A, B, W
from lib.rdma import (
    NODE_IB_CA,
    NODE_RNIC,
    PORT,
    PS_IB,
    PS_IPOIB,
    PS_TCP,
    PS_UDP,
    Event,
    address,
    ib_address,
    port_of,
)
from lib.rdma_scenes import SILENT
from lib.system import sh

SECOND_IP, VLAN_IP, VLAN_PEER, WITHOUT_RDMA = "10.0.0.11", "10.0.5.1", "10.0.5.2", "10.0.9.1"
TCP_SERVICE, UDP_SERVICE, IB_SERVICE = (space << 16 | PORT for space in (PS_TCP, PS_UDP, PS_IB))


def set_up():
    sh("modprobe 8021q")
    A.ip_batch(f"""addr add {SECOND_IP}/24 dev {A.link}
        link add plain type dummy
        addr add {WITHOUT_RDMA}/24 dev plain
        link set plain up
        link add vlan link {A.link} type vlan id 5 egress-qos-map 0:1 2:3 4:5 6:7
        addr add {VLAN_IP}/24 dev vlan
        link set vlan up
        neigh replace {VLAN_PEER} lladdr {B.mac} dev vlan nud permanent""")
    B.pin_neighbour(SECOND_IP, A.mac)


@contextmanager
def sysctl(name, value):
    file = Path("/proc/sys/net", name)
    before = file.read_text()
    file.write_text(value)
    try:
        yield
    finally:
        file.write_text(before)


def bind(end, at):
    """Returns the errno."""
    errno = end.errno("bind", addr=at)
    show(end, errno)
    return errno


def show(end, errno):
    """Names the step differently if the last call has failed."""
    end.call("show")
    if errno:
        end.probe.steps[-1] = ("show after a failure", end.probe.steps[-1][1])


def test_binding(stage):
    here = socket.if_nametoindex(A.link)
    ips = (A.ip, A.ip6, W.ip, W.ip6, VLAN_IP, WITHOUT_RDMA, B.ip, B.ip6, f"::ffff:{A.ip}", "224.0.0.9", "fe80::1")
    places = {ip: address(ip, PORT) for ip in (*ips, "0.0.0.0", "0.1.2.3", "127.0.0.1", "127.9.9.9", "::", "::1")}
    places |= {
        "any port": address(A.ip),
        "any port, IPv6": address("::"),
        "low port": address(A.ip, 1),
        "link-local": address("fe80::1", PORT, scope=here),
        "link-local, other link": address("fe80::1", PORT, scope=1),
        "link-local, no such link": address("fe80::1", PORT, scope=999),
        "flow label": address(A.ip6, PORT, flow=0x12345),
        "AF_UNIX": bytes([1, 0, 1, 1]),
        "AF_UNSPEC": bytes(16),
    }
    for name, at in places.items():
        with stage(name) as play:
            bind(play.create(), at)
    for space, ip in product((PS_UDP, PS_IB, PS_IPOIB, 0x999), (A.ip, "0.0.0.0")):
        with stage("port space", space, ip) as play:
            bind(play.create(ps=space), address(ip, PORT))
    for node_type, host in product((0, NODE_IB_CA, NODE_RNIC, 2), (A, W)):
        with stage("node type", node_type, host.device) as play:
            end = play.create()
            end.errno("restrict_node_type", value=node_type)
            bind(end, address(host.ip, PORT))


def test_binding_af_ib(stage):
    places = {
        "tcp": ib_address("::", TCP_SERVICE),
        "udp": ib_address("::", UDP_SERVICE),
        "ib": ib_address("::", IB_SERVICE),
        "foreign service": ib_address("::", 0x1234_0000_0000 | PORT),
        "no mask": ib_address("::", service_mask=0),
        "port alone": ib_address("::", PORT, service_mask=0xFFFF),
        "loopback": ib_address("::1", TCP_SERVICE),
        "a RoCE GID": ib_address(A.ip6, TCP_SERVICE),
    }
    for (name, at), space in product(places.items(), (PS_TCP, PS_UDP, PS_IB)):
        with stage(name, space) as play:
            end = play.create(ps=space)
            end.call("service_id", addr=at)
            if not bind(end, at):
                bind(play.create(), address("::", PORT))
                end.errno("listen")


def test_port_conflicts(stage):
    """Each kind of owner against each kind of newcomer, who then tries to listen."""
    ips = ("0.0.0.0", "::", "127.0.0.1", A.ip, SECOND_IP, A.ip6)
    kinds = [(ip, {}) for ip in ips] + [(ip, {"set_reuseaddr": 1}) for ip in ("0.0.0.0", A.ip)]
    kinds += [("::", {"set_afonly": 1}), (A.ip6, {"set_afonly": 1}), ("0.0.0.0", {"set_afonly": 0})]

    def attempt(play, ip, options):
        end = play.create()
        for option, value in options.items():
            end.call(option, value=value)
        return end, end.errno("bind", addr=address(ip, PORT))

    for owner in kinds:
        with stage(owner) as play:
            equal(attempt(play, *owner)[1], 0)
            for newcomer in kinds:
                end, errno = attempt(play, *newcomer)
                if not errno:
                    end.errno("listen")
                end.call("destroy")

    with stage("a listener gives up REUSEADDR") as play:
        (first, _), (second, _) = (attempt(play, A.ip, {"set_reuseaddr": 1}) for _ in range(2))
        equal(first.errno("listen"), EADDRINUSE)
        second.call("destroy")
        first.call("listen")
        equal(attempt(play, A.ip, {"set_reuseaddr": 1})[1], EADDRINUSE)
    with stage("bindv6only") as play, sysctl("ipv6/bindv6only", "1"):
        equal([attempt(play, ip, {})[1] for ip in ("::", "0.0.0.0")], [0, 0])
    with stage("port spaces and namespaces are apart") as play:
        for host, space in product((A, B), (PS_TCP, PS_UDP, PS_IB, PS_IPOIB)):
            play.bound(host, address("0.0.0.0", PORT), ps=space)
        equal(bind(play.create(B), address(B.ip, PORT)), EADDRNOTAVAIL)
    with stage("another namespace's address") as play:
        assert bind(play.create(B), address(A.ip, PORT))
        with B.entered():
            users = play.create(user=1)
        equal(bind(users, address(B.ip, PORT)), 0)
    with stage("a TCP socket has the port") as play, socket.create_server(("", PORT)):
        for ip in (W.ip, "0.0.0.0"):
            end = play.bound(W, address(ip, PORT))
            equal(end.errno("listen"), EADDRINUSE)
            end.call("destroy")


def test_choice_of_ports(stage):
    with stage("the range runs out") as play, sysctl("ipv4/ip_local_port_range", "40000 40003"):
        # The port that was given last is not given next, whoever has it.
        play.bound(B, address(B.ip), ps=PS_IB)
        play.bound(A, address(A.ip, 40001))
        ends = [play.bound(A, address(A.ip)) for _ in range(3)]
        equal({port_of(end.call("show")["src"]) for end in ends}, {40000, 40002, 40003})
        equal(bind(play.create(), address(A.ip)), EADDRNOTAVAIL)
        equal(bind(play.create(), address("0.0.0.0")), EADDRNOTAVAIL)
        equal(bind(play.create(), address(SECOND_IP)), 0)
    with stage("connections share ports") as play, sysctl("ipv4/ip_local_port_range", "40004 40005"):
        for port in range(PORT, PORT + 5):
            play.resolved(address(B.ip, port))
    with stage("low ports need a privilege") as play:
        low, high = play.create(), play.create()
        os.seteuid(1000)
        try:
            equal([bind(low, address(A.ip, 1023)), bind(high, address(A.ip, 1024))], [EACCES, 0])
        finally:
            os.seteuid(0)


def resolve(end, **args):
    """Goes as far towards a route as it can."""
    if errno := end.errno("resolve_addr", **args):
        show(end, errno)
    elif end.next_event()["type"] == Event.ADDR_RESOLVED:
        end.call("show")
        end.errno("resolve_route")


def test_resolving(stage):
    here = socket.if_nametoindex(A.link)
    ips = (B.ip, B.ip6, A.ip, A.ip6, W.ip, W.ip6, VLAN_PEER, WITHOUT_RDMA, "127.0.0.1", "::1", "0.0.0.0", "::")
    cases = {ip: dict(dst=address(ip, PORT)) for ip in (*ips, "192.0.2.1", "fd99::1", "fe80::2")}
    cases |= {
        "silent host": dict(dst=address(SILENT, PORT), timeout_ms=50),
        "link-local": dict(dst=address("fe80::2", PORT, scope=here)),
        "AF_UNIX": dict(dst=bytes([1, 0, 1, 1])),
        "AF_IB": dict(dst=ib_address(B.ip6, TCP_SERVICE)),
        "AF_IB, unknown subnet": dict(dst=ib_address("fd99::1", TCP_SERVICE)),
        "AF_IB, unknown partition": dict(dst=ib_address(B.ip6, TCP_SERVICE, pkey=0x8001)),
        "AF_IB, loopback": dict(dst=ib_address("::1", TCP_SERVICE)),
    }
    sources = {
        "given": address(SECOND_IP, 6000),
        "wildcard": address("0.0.0.0", 6000),
        "unspecified": bytes(16),
        "foreign": address(B.ip),
        "other family": address(A.ip6),
    }
    cases |= {f"source {name}": dict(src=it, dst=address(B.ip, PORT)) for name, it in sources.items()}
    cases["flow label"] = dict(src=address(A.ip6, flow=0x0FF54321), dst=address(B.ip6, PORT))
    for name, args in cases.items():
        with stage(name) as play:
            resolve(play.create(), **args)
    for source, target in product((SECOND_IP, "0.0.0.0"), (B.ip, "127.0.0.1", B.ip6)):
        with stage("bound", source, target) as play:
            resolve(play.bound(A, address(source, 6000)), src=address(A.ip), dst=address(target, PORT))
    with stage("in a namespace") as play:
        resolve(play.create(B), dst=address(A.ip, PORT))
    with stage("IPoIB's port space") as play:
        resolve(play.create(ps=PS_IPOIB), dst=address(B.ip, PORT))
    with stage("restricted to iWARP") as play:
        end = play.create()
        end.call("restrict_node_type", value=NODE_RNIC)
        resolve(end, dst=address(B.ip, PORT))
    with stage("again after an error") as play:
        end = play.create()
        resolve(end, **cases["silent host"])
        end.resolve_addr(address(B.ip, PORT))
        end.resolve_route()


def test_routes(stage):
    for target, tos in product((B.ip, VLAN_PEER), (0, 0x08, 0x10, 0x18, 0x1FF)):
        with stage("type of service", target, tos) as play:
            end = play.resolved(address(target, PORT))
            end.call("set_service_type", value=tos)
            end.resolve_route()
    for timeout in (0, 1, 14, 31, 32, 33):
        with stage("ACK timeout", timeout) as play:
            end = play.resolved()
            end.errno("set_ack_timeout", value=timeout)
            end.resolve_route()
    with stage("no time") as play:
        assert play.resolved().errno("resolve_route", timeout_ms=0)
    for mtu in (300, 700, 1500):
        with stage("MTU", mtu) as play:
            A.sh(f"ip link set vlan mtu {mtu}")
            play.resolved(address(VLAN_PEER, PORT)).errno("resolve_route")
