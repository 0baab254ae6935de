# SPDX-License-Identifier: GPL-2.0
"""Messages that carry the ids of live connections, but come from another host, garbled or out of turn."""

import os
import random
import time
from collections import Counter
from dataclasses import replace

from lib import apm, hca, ktap, mad, network, rdma, rdma_scenes, scenes
from lib.hca import A1, A2, B1, B2
from lib.ktap import equal, includes
from lib.network import A, B
from lib.peer import GUID, Peer
from lib.probe import Event, Id, State
from lib.scenes import QPN, SERVICE
from lib.system import SOAK, leaks, parameters

STRANGER, FORMER = "10.0.0.3", "10.0.0.4"
# Seconds after which an inquiry would have found a peer gone.
INQUIRY = 7
SEED = int(os.environ.get("SEED") or 1)
ROUNDS = 60 if SOAK else 6
# All that an id can be told, besides a request.
MESSAGES = [
    *(("mra", dict(subject=subject, service_timeout=25)) for subject in range(3)),
    *(("rej", dict(subject=subject, reason=reason)) for subject in range(3) for reason in (10, 28)),
    ("rej", dict(subject=2, reason=4, info_len=8, info=GUID.to_bytes(8))),
    ("rep", dict(guid=GUID)),
    ("rtu", {}),
    ("dreq", dict(qpn=QPN)),
    ("drep", {}),
    ("sidr_rep", {}),
    ("lap", dict(qpn=QPN)),
    ("apr", {}),
]
CALLS = ("rep", "rtu", "rej", "dreq", "drep", "mra", "notify")


def test_stranger_changes_no_state(probe, peer):
    ends = scenes.in_every_state(probe, peer)
    with Peer(STRANGER) as stranger:
        for state, (end, ids) in ends.items():
            with A.counting("rx_dropped/wrong_sender", len(MESSAGES) - 2):
                for kind, fields in MESSAGES:
                    stranger.answer(ids, kind, **fields)
            # It learns no more than if the id did not exist.
            equal(sorted(it["kind"] for it in stranger.sync()), ["apr", "drep", "rej"])
            equal((end.state, end.pending(0)), (state, []))
    peer.expect_nothing()


def test_stranger_cannot_make_a_connection_look_stale(probe, peer):
    passive, req = scenes.req_rcvd(probe, peer)
    passive.call("rep", qpn=QPN)
    peer.answer(peer.expect("rep"), "rtu")
    passive.expect(Event.RTU)
    listener = probe.listen(SERVICE)
    with Peer(STRANGER) as stranger:
        with A.counting("rx_dropped/wrong_sender"):
            stranger.resend(req)
        # It shares the peer's GUID and QP number, as a container can, or the peer at a new address.
        stranger.request(SERVICE, local_id=1, qpn=req["qpn"])
        listener.next_request().call("rej")
        stranger.expect("rej")
        active, own = scenes.req_sent(probe, stranger)
        stranger.accept(own, local_id=2, qpn=req["qpn"])
        active.expect(Event.REP)
        time.sleep(INQUIRY)
    peer.expect_nothing()
    equal((passive.state, passive.pending(), listener.pending(0)), (State.ESTABLISHED, [], []))


def test_renumbered_peer_ends_its_connections(probe, peer):
    """One by a DREQ, and one by using its QP again."""
    B.sh(f"ip address add {FORMER}/24 dev {B.link}")
    with Peer(FORMER) as former:
        told, rtu = scenes.connected(probe, former)
        forgotten, rep = scenes.rep_rcvd(probe, former, packet_life=12)
        forgotten.call("rtu")
        former.expect("rtu")
    B.sh(f"ip address del {FORMER}/24 dev {B.link}")
    A.sh(f"ip neigh del {FORMER} dev {A.link}")
    listener = probe.listen(SERVICE)
    scenes.disconnect(peer, rtu, data=b"moved")
    peer.request(SERVICE, local_id=1, qpn=rep["qpn"])
    listener.expect(Event.REQ)
    includes(told.expect(Event.DREQ), data=b"moved")
    forgotten.expect(Event.DREQ_ERROR)


def test_requester_need_not_be_on_the_path(probe, peer):
    with Peer(STRANGER) as requester:
        passive, _ = scenes.req_rcvd(probe, requester, sgid=network.gid(peer.address))
        passive.call("rep", qpn=QPN)
        requester.answer(peer.expect("rep"), "rtu")
        passive.expect(Event.RTU)


def test_check_can_be_switched_off(probe, peer):
    active, rtu = scenes.connected(probe, peer)
    with Peer(STRANGER) as stranger, parameters("ib_cm", check_sender=0):
        scenes.disconnect(stranger, rtu)
        active.expect(Event.DREQ)


def test_stranger_on_infiniband(*_):
    """One has another LID, and one the right LID but at another port."""
    with apm.stage() as (probe, switch), parameters("ib_cm", early_resend=0):
        pair = apm.IbPair(probe, alternate=None, cm_timeout=26)
        for kind in ("lap", "dreq"):
            switch.drop(kind, hca.ALWAYS)
            pair.active.call(kind, **{"alternate": apm.ALTERNATE} if kind == "lap" else {})
            sound = switch.expect(kind)
            switch.drop(kind, 0)
            for forged, port in ((replace(sound, slid=A2.lid), B1), (replace(sound, dlid=B2.lid), B2)):
                with port.counting("rx_dropped/wrong_sender"):
                    switch.replay(forged)
            equal(pair.passive.pending(), [])
        # The peer answers the probe, and so is still at its address.
        switch.expect("drep", remote_id=sound.fields["remote_id"])
        time.sleep(INQUIRY)
        equal(pair.passive.pending(), [])
        switch.replay(sound)
        pair.passive.expect(Event.DREQ)


def test_peer_with_a_new_lid_ends_its_connection(*_):
    with apm.stage() as (probe, switch):
        pair = apm.IbPair(probe, alternate=None)
        A1.pull()
        pair.active.call("dreq")
        switch.replay(replace(switch.expect("dreq"), slid=A2.lid))
        pair.passive.expect(Event.DREQ)


def test_peer_may_keep_to_a_former_path(*_):
    """Only the passive end is told of each migration, so the active one sends as it first did."""
    with apm.stage() as (probe, switch):
        pair = apm.IbPair(probe)
        pair.passive.call("notify")
        pair.disconnect()
    with apm.stage() as (probe, switch):
        pair = apm.IbPair(probe)
        for ends in ((B1, A2), (B2, A1), (B2, A2)):
            pair.passive.call("notify")
            pair.passive.call("lap", alternate=hca.path(*ends))
            pair.active.expect(Event.LAP)
            pair.active.call("apr")
            includes(pair.passive.expect(Event.APR), status=0)
        switch.take()
        pair.disconnect()


def garbled(rng, datagram):
    """Spares the class and the method, without which ib_core would not hand it over."""
    match rng.randrange(8):
        case 0:
            return datagram[: 4 * rng.randrange(6, 64)]
        case 1:
            return datagram[:32] + rng.randbytes(mad.SIZE - 32)
        case 2 | 3:
            changed = bytearray(datagram)
            for _ in range(rng.randrange(1, 6)):
                changed[rng.choice((2, *range(4, 210)))] = rng.choice((0, 0xFF, rng.randrange(256)))
            return bytes(changed)
    return datagram


class Garbler(Peer):
    """Garbles half of what it sends, and sends some of it again later."""

    def __init__(self, rng):
        super().__init__(STRANGER)
        self.rng = rng
        self.sent = None

    def send_bytes(self, datagram):
        if self.sent is not None:
            datagram = garbled(self.rng, datagram)
            self.sent.append(datagram)
            if self.rng.randrange(4) == 0:
                super().send_bytes(self.rng.choice(self.sent))
        super().send_bytes(datagram)

    def volley(self, known):
        """`known` are messages of ours, or stand for them; each gives the ids of one connection."""
        self.sent = []
        for _ in range(3):
            self.request(SERVICE)
            self.request(rdma.PS_TCP << 16 | rdma.PORT, data=rdma_scenes.header(STRANGER))
        for _ in range(40):
            message = self.rng.choice(known)
            kind, fields = self.rng.choice(MESSAGES)
            if message.get("kind") == "rep" and self.rng.randrange(2):
                kind, fields = "rtu", {}
            self.answer(message, kind, **fields | {"qpn": message.get("qpn", QPN)} if kind == "dreq" else fields)
        self.sent = None
        return [it for it in self.sync() if it["kind"] in ("req", "rep", "rtu", "mra", "dreq")]


def assert_orderly(events, established, ended):
    told = [at for at, event in enumerate(events) if event in established]
    assert len(told) <= 1 and not any(event in ended for at in told for event in events[:at]), events


def test_garbled_and_out_of_turn(probe, peer):
    rng = random.Random(SEED)
    seen = Counter()
    before = A.counters()
    bystander, _ = scenes.connected(probe, peer)
    with rdma.RdmaProbe() as ulp, Garbler(rng) as garbler:
        sender, receiver = rdma_scenes.connection(ulp, "established", host=A, port=rdma.PORT + 1, qps=True)
        ulp_listener = ulp.listen(A, terse=1, proceed_as=QPN)
        for _ in range(ROUNDS):
            ends, known = map(list, zip(*scenes.in_every_state(probe, garbler).values(), strict=True))
            listener = probe.listen(SERVICE)
            for _ in range(4):
                known += garbler.volley(known)
                listener.pending(0)
                ends += [Id(probe, it["id"]) for it in probe.events.pop(listener.index, ())]
                for end in rng.sample(ends, 8):
                    end.errno(rng.choice(CALLS), qpn=QPN)
            listener.call("destroy")
            ends += [Id(probe, it["id"]) for it in probe.events.pop(listener.index, ())]
            for end in ends:
                end.call("destroy")
                events = end.pending(0)
                over = (Event.DREQ, Event.DREP, Event.REJ, Event.REP_ERROR, Event.TIMEWAIT_EXIT)
                assert_orderly(events, (Event.RTU, Event.USER_ESTABLISHED), over)
                seen.update(events)
            garbler.confirm_disconnects()
            garbler.log.clear()

            receiver.call("post_recv")
            sender.call("post_send")
            for end in (sender, receiver):
                end.completions()
        equal((sender.pending(), receiver.pending(0)), ([], []))
        for request in ulp.events.pop(ulp_listener.index):
            events = rdma.End(ulp, request["id"]).pending(0)
            assert_orderly(events, (rdma.Event.ESTABLISHED,), (rdma.Event.DISCONNECTED, rdma.Event.REJECTED))
            seen.update(f"rdma_cm {event.name}" for event in events)
    equal((bystander.state, bystander.pending()), (State.ESTABLISHED, []))

    counted = A.counters() - before
    print(f"# {sum(n for name, n in counted.items() if name.startswith('rx_msgs'))} messages, {seen.total()} events")
    for reason in ("truncated", "malformed", "unknown_id", "wrong_state"):
        assert counted[f"rx_dropped/{reason}"], reason
    assert {Event.RTU, Event.DREQ, Event.REJ, "rdma_cm ESTABLISHED", "rdma_cm REJECTED"} <= set(seen), seen


@ktap.soak_only
def test_nothing_leaked(*_):
    equal(leaks(), "")


if __name__ == "__main__":
    network.set_up(modules="cm_probe rdma_probe soft_hca apm_probe", devices=(A,))
    B.sh(f"ip address add {STRANGER}/24 dev {B.link}")
    ktap.main(globals(), scenes.stage)
