# SPDX-License-Identifier: GPL-2.0
"""Ends with different MTUs, and what a listener passes on."""

from dataclasses import replace

from lib import tool
from lib.hca import A1, B1
from lib.ktap import equal, includes
from lib.probe import Event as IbEvent
from lib.probe import Probe, path
from lib.rdma import PORT, PS_IB, PS_TCP, Event, QpState
from lib.rdma_scenes import header
from lib.system import sh

from .stage import both_families, c_only, ours_only

MTU_1024, MTU_2048, MTU_4096 = 3, 4, 5
MISMATCH = "the client's MTU of 4096 is above ours of 1024"
DEPTHS = {"initiator_depth": 1, "responder_resources": 1}


def mtus(end):
    return end.call("show")["mtu"], end.call("init_qp_attr", state=int(QpState.RTR))["path_mtu"]


def jumbo_client(stage, host, link_mtu=9000, mtu=MTU_4096):
    host.sh(f"ip link set {host.link} mtu {link_mtu}")
    active = stage.client(host)
    includes(active.call("show"), mtu=mtu)
    return active


@ours_only
@both_families
def test_smaller_mtu_is_used(stage):
    listener = stage.listener(stage.far)
    for qps in True, False:
        active = jumbo_client(stage, stage.near).with_qp(readable=1, own=int(not qps))
        passive = active.connect(listener, **DEPTHS)
        equal(mtus(passive), (MTU_1024, MTU_1024))
        passive.with_qp().accept(**DEPTHS)
        if not qps:
            active.expect(Event.CONNECT_RESPONSE)
            active.move_qp(QpState.INIT, QpState.RTR, QpState.RTS)
            active.call("accept", bare=1)
        for end in (active, passive)[not qps :]:
            end.expect(Event.ESTABLISHED)
        equal(mtus(active), (MTU_1024, MTU_1024))
        # The answer is larger than the server's link takes in one packet.
        source = active.call("expose")
        passive.call("post_reads", addr=source["addr"], rkey=source["rkey"])
        includes(passive.completions()[0], crc=source["crc"])


@ours_only
@both_families
def test_mtu_is_not_raised_and_not_lowered_without_need(stage):
    stage.far.sh(f"ip link set {stage.far.link} mtu 9000")
    equal([mtus(end) for end in stage.connection()], [(MTU_1024, MTU_1024)] * 2)
    stage.near.sh(f"ip link set {stage.near.link} mtu 9000")
    equal([mtus(end) for end in stage.connection()], [(MTU_4096, MTU_4096)] * 2)


@c_only
@both_families
def test_other_stack_keeps_its_mtu(stage):
    for client in stage.far, stage.near:
        # The cable between two guests takes no more.
        active = jumbo_client(stage, client, 4000, MTU_2048)
        passive = active.join(stage.listener(stage.other(client)))
        equal([mtus(end) for end in (active, passive)], [(MTU_2048, MTU_2048)] * 2)
        stage.repair()
    local = f"[{stage.near.ip6}]" if stage.ipv6 else stage.near.ip
    tool.row("failures", cause=MISMATCH.replace("4096", "2048"), local=f"{local}:{PORT}")


@ours_only
def test_infiniband_goes_by_the_port(stage):
    service = PS_IB << 16 | PORT
    listener = stage.here.listen(stage.near, B1.address(service), ps=PS_IB)
    active = stage.here.resolved(B1.address(service), source=A1.address(service - PORT), ps=PS_IB)
    active.call("set_ib_path", sgid=A1.gid, dgid=B1.gid, slid=A1.lid, dlid=B1.lid, mtu=MTU_4096)
    passive = active.join(listener)
    equal([mtus(end) for end in (active, passive)], [(MTU_2048, MTU_2048)] * 2)


@ours_only
def test_path_of_a_direct_user_stays(stage):
    listener = stage.listener(stage.far)
    with Probe() as probe:
        active = probe.create(stage.near)
        way = path(stage.near.ip, stage.far.ip) | {"mtu": MTU_4096}
        active.call("req", service=PS_TCP << 16 | PORT, data=header(stage.near.ip, stage.far.ip), **way)
        passive = listener.next_request()
        passive.accept()
        active.expect(IbEvent.REP)
        equal(mtus(passive), (MTU_4096, MTU_4096))
        includes(active.call("qp_attr", state=int(QpState.RTR)), mtu=MTU_4096)
    tool.row("failures", cause=MISMATCH, local=f"{stage.far.ip}:{PORT}")


def passive_qp(stage, listener, client_tos=0, **own):
    active = stage.there.resolved(stage.at(stage.near), stage.far, stage.at(stage.far, 0))
    active.call("set_service_type", value=client_tos)
    active.resolve_route()
    passive = active.with_qp().connect(listener)
    for command, value in own.items():
        passive.call(command, value=value)
    passive.with_qp().accept()
    active.finish(passive)
    attributes = passive.call("query_qp")
    return attributes["grh.traffic_class"], attributes["timeout"]


@both_families
def test_listener_passes_on_its_class_and_ack_timeout(stage):
    listener = stage.listener(stage.near)
    listener.call("set_service_type", value=0x68)
    listener.call("set_ack_timeout", value=12)
    equal(passive_qp(stage, listener), (0x68, 12))
    equal(passive_qp(stage, listener, client_tos=0x20), (0x20, 12))
    equal(passive_qp(stage, listener, set_service_type=0x48, set_ack_timeout=9), (0x48, 9))


@ours_only
def test_priority_follows_the_class(stage):
    # A TOS of 0x10 is the priority 6 of the network stack.
    sh("ip link add vlan6 link a0 up type vlan id 6 egress-qos-map 6:5; ip addr add 10.0.6.1/24 dev vlan6")
    stage.far.sh("ip link add vlan6 link b0 up type vlan id 6")
    stage.far.sh("ip addr add 10.0.6.2/24 dev vlan6")
    try:
        near, far = replace(stage.near, ip="10.0.6.1"), replace(stage.far, ip="10.0.6.2")
        tagged = replace(stage, near=near, far=far)
        for host in near, far:
            tagged.await_gid(host)
        listener = tagged.listener(near)
        listener.call("set_service_type", value=0x10)
        passive = tagged.client(far).connect(listener)
        includes(passive.call("init_qp_attr", state=int(QpState.RTR)), ah_sl=5)
    finally:
        for host in stage.near, stage.far:
            host.sh("ip link del vlan6")
