# SPDX-License-Identifier: GPL-2.0
"""What ib_cm asks of an adapter: sends that cannot leave, a QP1 that fails, address handles, and wide LIDs."""

import socket
import time
from contextlib import contextmanager
from itertools import count

from lib import hca, ktap, network, scenes
from lib.hca import A1, B1, B2
from lib.ktap import equal
from lib.network import A, B
from lib.peer import Peer
from lib.probe import Event
from lib.scenes import SERVICE
from lib.system import leaks, parameters, sh, wait_until

DOOMED = "10.0.0.3"
# rxe stalls a QP with more packets than this waiting for a neighbour.
RXE_IN_FLIGHT = 64
MAX_POSTED = 32


def path(source, destination, high=0):
    ends = dict(sgid=source.gid, dgid=destination.gid, slid=high | source.lid, dlid=high | destination.lid)
    return ends | dict(hop_limit=0, mtu=hca.MTU_2048, service=SERVICE)


def serves(probe, peer):
    """Requires that the port both receives and sends."""
    listener = probe.listen(SERVICE)
    req = peer.request(SERVICE)
    wait_until(lambda: listener.pending() or peer.resend(req), "a request")
    listener.next_request().call("rej")
    listener.call("destroy")
    peer.expect("rej")
    peer.sync()


def test_nothing_is_posted_for_a_neighbour_that_does_not_answer(probe, peer):
    B.sh(f"ip address add {DOOMED}/24 dev {B.link}")
    with Peer(DOOMED) as doomed:
        ends = [scenes.connected(probe, doomed)[0] for _ in range(RXE_IN_FLIGHT + 10)]
    B.sh(f"ip address del {DOOMED}/24 dev {B.link}")
    A.sh(f"ip neigh del {DOOMED} dev {A.link}")
    before = A.counters()
    for end in ends:
        end.call("destroy")
    scenes.req_sent(probe, peer)
    equal((A.counters() - before)["tx_msgs/dreq"], 0)
    wait_until(lambda: (A.counters() - before)["tx_dropped/no_neighbour"] >= len(ends), "the DREQs to be dropped")
    A.remove_device()
    A.add_device()


def test_message_waits_for_its_neighbour(probe, peer):
    active, _ = scenes.rep_rcvd(probe, peer)
    B.sh(f"ip link set {B.link} arp off")
    A.sh(f"ip neigh del {B.ip} dev {A.link}")
    A.sh(f"sysctl net.ipv4.neigh.{A.link}.retrans_time_ms=100 net.ipv4.neigh.{A.link}.mcast_solicit=100")
    active.call("rtu")
    B.sh(f"ip link set {B.link} arp on")
    peer.expect("rtu")
    A.sh(f"sysctl net.ipv4.neigh.{A.link}.retrans_time_ms=1000 net.ipv4.neigh.{A.link}.mcast_solicit=3")


def test_nothing_is_posted_without_a_route(probe, _):
    with Peer(B.ip6) as peer:
        active, _ = scenes.connected(probe, peer, remote_timeout=19, packet_life=8)
        before = A.counters()
        A.sh(f"ip route del fd00::/64 dev {A.link}")
        active.call("dreq")
        counted = A.counters() - before
        A.sh(f"ip route add fd00::/64 dev {A.link}")
        peer.answer(peer.expect("dreq"), "drep")
        active.expect(Event.DREP)
    equal(set(counted), {"tx_dropped/no_route"})


def test_qp1_is_brought_back_after_a_send_has_failed(probe, peer):
    rule = "chain out { type filter hook output priority 0; udp dport 4791 drop; }"
    for _ in range(3):
        sh(f"nft 'table inet wall {{ {rule}; }}'")
        try:
            with A.counting("tx_dropped/failed"):
                probe.create().call("req", **scenes.A_TO_B, remote_timeout=26)
        finally:
            sh("nft delete table inet wall")
        serves(probe, peer)
    # Each receive buffer goes round once more.
    for _ in range(6):
        for _ in range(100):
            peer.send("rtu")
        peer.sync()


def test_qp1_is_brought_back_after_the_link_was_down(probe, peer):
    A.ip_batch(f"link set {A.link} down\nlink set {A.link} up\naddr replace {A.ip6}/64 dev {A.link} nodad")
    serves(probe, peer)


def test_sends_that_the_adapter_keeps_are_bounded_for_each_peer_and_id(probe, _):
    with hca.Switch() as switch:
        switch.withhold("req", hca.ALWAYS)
        ends = [probe.create(A1) for _ in range(MAX_POSTED + 8)]
        for end in ends:
            end.call("req", **path(A1, B2), remote_timeout=26)
        # It is rejected at once, but the switch keeps the completion of its REQ too.
        (other := probe.create(A1)).call("req", **path(A1, B1))
        other.expect(Event.REJ)
        equal(sum(it.dlid == B2.lid for it in switch.take("req")), MAX_POSTED)
    for end in ends:
        end.expect(Event.REJ)
    with hca.Switch() as switch:
        switch.withhold("req")
        switch.drop("req", hca.ALWAYS)
        (lone := probe.create(A1)).call("req", **path(A1, B1), remote_timeout=16, packet_life=8, cm_retries=3)
        lone.expect(Event.REQ_ERROR)
        equal(sum(it.dlid == B1.lid for it in switch.take("req")), 1)


def test_resends_share_a_handle_and_only_atomic_calls_make_atomic_ones(probe, _):
    time.sleep(0.5)
    before = hca.handles()
    with hca.Switch() as switch, parameters("ib_cm", early_resend=1):
        switch.drop("req", 3)
        (active := probe.create(A1)).call("req", **path(A1, B1))
        active.expect(Event.REJ)
        # The REQ and the answer for a service that nobody has.
        wanted = dict(created_sleeping=2, destroyed_sleeping=2)
        wait_until(lambda: (hca.handles() - before).total() >= 4, "the handles to go")
        equal(dict(hca.handles() - before), wanted)

        before = hca.handles()
        listener = probe.listen(SERVICE, B1)
        switch.drop("rep", 3)
        active.call("req", **path(A1, B1))
        scenes.shake_hands(active, listener)
        wait_until(lambda: (hca.handles() - before)["destroyed_sleeping"] >= 2, "the handles to go")
        # ib_send_cm_rep() may be called under a spinlock. A repeated REP can have drawn an RTU.
        counted = hca.handles() - before
        equal((counted["created_atomic"], counted["destroyed_atomic"]), (1, 0))


def test_handle_ages_out_under_endless_resends(probe, _):
    time.sleep(0.5)
    before = hca.handles()
    with hca.Switch() as switch:
        switch.drop("req", hca.ALWAYS)
        # Each resend comes before the handle's second is over.
        (active := probe.create(A1)).call("req", **path(A1, B1), remote_timeout=17, packet_life=8, cm_retries=15)
        active.expect(Event.REQ_ERROR)
    assert 2 <= (hca.handles() - before)["created_sleeping"] < 16


def classes_on_the_wire(probe, peer, classes):
    """Returns, for a connection of each class, the class of each of its datagrams. They take turns."""
    seen = [[] for _ in classes]

    def expect(index, kind):
        message = peer.expect(kind)
        seen[index].append(peer.traffic_class)
        return message

    def attempt():
        ends = []
        for index, it in enumerate(classes):
            seen[index].clear()
            end, req = scenes.req_sent(probe, peer, traffic_class=it)
            seen[index].append(peer.traffic_class)
            peer.accept(req)
            ends.append(end)
        for index, end in enumerate(ends):
            end.expect(Event.REP)
            end.call("rtu")
            expect(index, "rtu")
        for index, end in enumerate(ends):
            end.call("dreq")
            peer.answer(expect(index, "dreq"), "drep")
        for end in ends:
            end.expect(Event.DREP)
            end.call("destroy")

    scenes.while_stocked(attempt)
    return seen


def test_each_datagram_has_the_traffic_class_of_its_connection(probe, peer):
    # More classes than a peer has shared routes, and two that come twice.
    classes = (0, 0x20, 0x68, 0x20, 0xB8, 0x04, 0xE0, 0)
    equal(classes_on_the_wire(probe, peer, classes), [[it] * 3 for it in classes])
    with Peer(B.ip6) as other:
        equal(classes_on_the_wire(probe, other, classes[:4]), [[it] * 3 for it in classes[:4]])


def test_each_reply_has_the_traffic_class_of_its_request(probe, peer):
    classes = (0x20, 0x68, 0, 0x20)
    listener = probe.listen(SERVICE)

    def attempt():
        seen = []
        for it in classes:
            peer.socket.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, it)
            peer.request(SERVICE, traffic_class=it)
            listener.next_request().call("rep")
            peer.expect("rep")
            seen.append(peer.traffic_class)
        return tuple(seen)

    equal(scenes.while_stocked(attempt), classes)


def test_handle_is_not_shared_with_another_mac(probe, peer):
    """rxe takes the MAC on the wire from the neighbour table, but loops back what a handle sends to its own."""

    def attempt():
        scenes.req_sent(probe, peer)
        with A.counting("tx_msgs/req"):
            probe.create().call("req", **scenes.A_TO_B, dmac=bytes.fromhex(A.mac.replace(":", "")), remote_timeout=26)
        return peer.sync()

    equal(scenes.while_stocked(attempt), [])


def test_route_is_not_shared_with_another_partition(probe, _):
    """rxe has only one P_Key."""
    pkeys = (0xFFFF, 0x8001, 0xFFFF, 0x8001)
    listener = probe.listen(SERVICE, B1)
    qpns = count(1)

    def attempt():
        seen = []
        for pkey in pkeys:
            probe.create(A1).call("req", **path(A1, B1), pkey=pkey, qpn=next(qpns), remote_timeout=26)
            seen.append(listener.expect(Event.REQ)["bth_pkey"])
        return tuple(seen)

    equal(scenes.while_stocked(attempt), pkeys)


def test_nothing_is_posted_for_a_new_gateway_that_does_not_answer(probe, peer):
    """The former next hop is still a known neighbour."""
    route = f"{B.ip} via {DOOMED} dev {A.link}"
    active, _ = scenes.connected(probe, peer, remote_timeout=20, packet_life=8)
    posted = A.counter("tx_msgs/dreq")
    A.sh(f"ip route add {route}")
    try:
        with A.counting("tx_dropped/no_neighbour"):
            active.call("dreq")
        equal(A.counter("tx_msgs/dreq"), posted)
    finally:
        A.sh(f"ip route del {route}")
    peer.answer(peer.expect("dreq"), "drep")
    active.expect(Event.DREP)


@contextmanager
def omni_path():
    sh("rmmod soft_hca; modprobe soft_hca omni_path=1")
    try:
        yield
    finally:
        sh("rmmod soft_hca; modprobe soft_hca")


def test_omni_path_peer_with_a_wide_lid(probe, _):
    with omni_path():
        listener, active = probe.listen(SERVICE, B1), probe.create(A1)
        active.call("req", **path(A1, B1, high=0x10000), remote_timeout=18, cm_retries=7)
        passive = scenes.shake_hands(active, listener)
        passive.call("dreq")
        active.expect(Event.DREQ)


@ktap.soak_only
def test_nothing_leaked(*_):
    equal(leaks(), "")


if __name__ == "__main__":
    network.set_up(modules="cm_probe soft_hca", devices=(A,))
    ktap.main(globals(), scenes.stage)
