# SPDX-License-Identifier: GPL-2.0
"""Paths as programs really get them: from librdmacm, or from a subnet administrator."""

from functools import cache

from lib.ktap import equal, includes
from lib.network import A, B
from lib.system import PROGRAMS, sh
from lib.ucm import Event
from lib.ucm_abi import unpack
from lib.ucm_scenes import A_TO_B, SERVICE, SIDR_REQ, connected, req_sent

RTR = 2
LABEL = 0xFFFFF


@cache
def paths_of_librdmacm():
    """To B, whose MAC is given such a bit as shows in the flow label, and to A itself."""
    sh("modprobe rdma_ucm")
    A.pin_neighbour(B.ip, "02:00:00:01:00:01")
    try:
        records = [bytes.fromhex(sh(f"{PROGRAMS}/rdmacm_path {host.ip}")) for host in (B, A)]
    finally:
        sh(f"ip neigh del {B.ip} dev {A.link}; rmmod rdma_ucm rdma_cm iw_cm")
    return [unpack("ib_user_path_rec", record) for record in records]


def connect_to_itself(file, path):
    """Returns the attributes for RTR of the active end and of the passive one."""
    listener, active = file.listen(SERVICE), file.create()
    timing = dict(remote_cm_response_timeout=22, local_cm_response_timeout=22, max_cm_retries=15)
    file.call("SEND_REQ", id=active, service_id=SERVICE, qpn=0x900000 + active, qp_type=2, primary_path=path, **timing)
    passive = file.expect(Event.REQ)["id"]
    file.call("SEND_REP", id=passive, qpn=0x900000 + passive)
    file.expect(Event.REP)
    file.call("SEND_RTU", id=active)
    file.expect(Event.RTU)
    attributes = [file.call("INIT_QP_ATTR", id=end, qp_state=RTR) for end in (active, passive)]
    file.call("SEND_DREQ", id=active)
    file.expect(Event.DREQ)
    file.destroy(passive)
    file.expect(Event.DREP)
    file.destroy(active)
    file.destroy(listener)
    return attributes


def test_path_of_librdmacm(file, peer):
    to_peer, to_itself = paths_of_librdmacm()
    assert to_peer["flow_label"] > LABEL, to_peer
    connect_to_itself(file, to_itself)
    file.call("SEND_SIDR_REQ", id=file.create(), **SIDR_REQ | {"path": to_peer})
    peer.expect("sidr_req")
    active, _ = connected(file, peer, primary_path=to_peer, remote_cm_response_timeout=24)
    route = file.call("INIT_QP_ATTR", id=active, qp_state=RTR)["ah_attr"]["grh"]
    equal(route.get("flow_label", 0), to_peer["flow_label"] & LABEL)


def test_mtus_of_omni_path(file, peer):
    for mtu in 6, 7:
        ends = connect_to_itself(file, A_TO_B | {"dgid": A_TO_B["sgid"], "mtu": mtu})
        equal([end["path_mtu"] for end in ends], [mtu, mtu])


def test_longest_packet_lifetime(file, peer):
    _, req = req_sent(file, peer, primary_path=A_TO_B | {"packet_life_time": 63})
    includes(req, ack_timeout=31)
