# SPDX-License-Identifier: GPL-2.0
"""What a peer can send that is wrong, late or too much. Each is counted, and harms nobody."""

import random
from contextlib import ExitStack
from itertools import product

from lib import ktap, mad, network, scenes
from lib.ktap import equal, includes
from lib.network import A, B, gid
from lib.peer import Peer
from lib.probe import Event, State
from lib.scenes import SERVICE
from lib.system import leaks, wait_until

LISTENER_BOUND = 1024


def test_truncated(probe, peer):
    listener = probe.listen(SERVICE)
    whole = mad.encode("req", local_id=1, service=SERVICE, mtu=3)
    sizes = (24, 100, 216, 252)
    with A.counting("rx_dropped/truncated", len(sizes)):
        for size in sizes:
            peer.send_bytes(whole[:size])
    peer.expect_nothing()
    equal(listener.pending(), [])


def test_truncated_on_an_adapter_that_may_leave_out_the_header(probe, peer):
    def send_until_dropped(sender, size, reason):
        """The disguised device is deaf for a moment after each datagram."""
        before = A.counter(counter := f"rx_dropped/{reason}")
        wait_until(lambda: sender.send_bytes(mad.encode("rtu")[:size]) or A.counter(counter) > before, counter)

    probe.call("disguise", dev=A.device)
    try:
        with Peer(B.ip6) as other:
            for sender, size in product((peer, other), (216, 232, 252)):
                send_until_dropped(sender, size, "truncated")
                send_until_dropped(sender, mad.SIZE, "unknown_id")
    finally:
        A.remove_device()
        A.add_device()


def test_other_class_versions(probe, peer):
    listener = probe.listen(SERVICE)
    for version in (1, 3):
        with A.counting("rx_dropped/bad_version", 3):
            req = peer.request(SERVICE, class_version=version)
            peer.send("sidr_req", local_id=5, service=SERVICE, class_version=version)
            peer.send("dreq", local_id=6, class_version=version)
        includes(peer.expect("rej"), reason=31, info=b"\2", remote_id=req["local_id"], tid=req["tid"])
        includes(peer.expect("sidr_rep"), status=5, remote_id=5)
    # ib_core discards these.
    peer.request(SERVICE, class_version=200)
    peer.request(SERVICE, base_version=9)
    peer.expect_nothing()
    equal(listener.pending(), [])


def test_unknown_attribute(_, peer):
    with A.counting("rx_dropped/bad_attribute", 3):
        for attribute in (0x0F, 0x1B, 0xFFFF):
            peer.send("rtu", attribute=attribute)
    peer.expect_nothing()


def test_lengths_beyond_their_field(probe, peer):
    active, req = scenes.req_sent(probe, peer)
    resolver = probe.create()
    resolver.call("sidr_req", **scenes.A_TO_B, timeout_ms=600_000)
    sidr_req = peer.expect("sidr_req")
    with A.counting("rx_dropped/malformed", 4):
        peer.answer(req, "rej", reason=28, info_len=73)
        peer.answer(req, "rej", reason=28, subject=3)
        peer.answer(req, "mra", subject=3)
        peer.answer(sidr_req, "sidr_rep", info_len=255)
    equal((active.state, resolver.state), (State.REQ_SENT, State.SIDR_REQ_SENT))


def test_requests_that_no_qp_could_serve(probe, peer):
    listener = probe.listen(SERVICE)
    for fields, reason in (
        (dict(transport=2), 9),
        (dict(transport=3, extended_transport=2), 9),
        (dict(mtu=0), 26),
        (dict(mtu=15), 26),
    ):
        with A.counting("rx_dropped/malformed"):
            req = peer.request(SERVICE, **fields)
        includes(peer.expect("rej"), reason=reason, subject=0, remote_id=req["local_id"])
    with A.counting("rx_dropped/bad_path"):
        peer.request(SERVICE, pkey=0x8123)
    includes(peer.expect("rej"), reason=12, info_len=16)
    equal(listener.pending(), [])


def test_no_listener(_, peer):
    with A.counting("rx_dropped/no_listener", 2):
        peer.request(SERVICE, vendor_id=0x15B3)
        peer.send("sidr_req", local_id=5, service=SERVICE)
    includes(peer.expect("rej"), reason=8, local_id=0)
    includes(peer.expect("sidr_rep"), status=1)


def test_unknown_ids_are_answered(_, peer):
    with A.counting("rx_dropped/unknown_id", 6):
        for kind in ("rep", "dreq", "rtu", "drep", "rej", "mra"):
            peer.send(kind, local_id=5, remote_id=6, tid=7)
    includes(peer.expect("rej"), reason=6, subject=1, local_id=6, remote_id=5, tid=7)
    includes(peer.expect("drep"), local_id=6, remote_id=5, tid=7)
    peer.expect_nothing()


def test_finished_connection_is_answered(probe, peer):
    active, rep = scenes.rep_rcvd(probe, peer)
    active.call("rej")
    rej = peer.expect("rej")
    peer.resend(rep)
    includes(peer.expect("rej"), reason=6)
    scenes.disconnect(peer, rej)
    peer.expect("drep")
    equal((active.state, active.pending()), (State.IDLE, []))


def test_wrong_state(probe, peer):
    active, rtu = scenes.connected(probe, peer)
    with A.counting("rx_dropped/wrong_state", 4):
        peer.answer(rtu, "drep")
        peer.answer(rtu, "apr")
        peer.answer(rtu, "mra", subject=1)
        scenes.disconnect(peer, rtu, qpn=1)
    peer.expect_nothing()
    equal((active.state, active.pending()), (State.ESTABLISHED, []))


def test_lap_on_roce_is_unsupported(probe, peer):
    active, rtu = scenes.connected(probe, peer)
    with A.counting("rx_dropped/unsupported", 1):
        peer.answer(rtu, "lap")
    includes(peer.expect("apr"), status=2)
    equal((active.state, active.pending()), (State.ESTABLISHED, []))


def test_repeated_rep_gets_the_same_rtu(probe, peer):
    active, rep = scenes.rep_rcvd(probe, peer)
    active.call("rtu", data=b"ready")
    first = peer.expect("rtu")
    peer.resend(rep)
    equal(peer.expect("rtu"), first)
    equal(active.pending(), [])


def test_rep_to_the_passive_end_is_ignored(probe, peer):
    passive, rep = scenes.rep_sent(probe, peer)
    passive.call("notify")
    with A.counting("rx_duplicates/rep"):
        peer.answer(rep, "rep")
    peer.expect_nothing()


def test_equal_sidr_ids_of_two_hosts_are_two_requests(probe, peer):
    listener = probe.listen(SERVICE)
    with Peer(B.ip6) as other, A.counting("rx_duplicates/sidr_req"):
        for sender in (peer, other, peer):
            sender.send("sidr_req", local_id=5, service=SERVICE)
    equal(listener.pending(wait=1), [Event.SIDR_REQ] * 2)


def test_stale_connection_shown_by_a_req(probe, peer):
    old, rep = scenes.rep_sent(probe, peer, qpn=5)
    peer.answer(rep, "rtu")
    old.expect(Event.RTU)
    listener = probe.listen(SERVICE)
    with A.counting("rx_dropped/stale"):
        req = peer.request(SERVICE, qpn=5)
    includes(peer.expect("rej"), reason=10, remote_id=req["local_id"])
    peer.answer(peer.expect("dreq"), "drep")
    old.expect(Event.DREP)
    peer.resend(req)
    listener.expect(Event.REQ)


def test_stale_connection_shown_by_a_rep(probe, peer):
    old, rep = scenes.rep_rcvd(probe, peer)
    old.call("rtu")
    peer.expect("rtu")
    new, req = scenes.req_sent(probe, peer)
    peer.accept(req, qpn=rep["qpn"])
    includes(peer.expect("rej"), reason=10, subject=1)
    includes(peer.expect("dreq"), remote_id=rep["local_id"])
    equal((old.state, new.state), (State.DREQ_SENT, State.REQ_SENT))


def test_crossed_dreqs(probe, peer):
    active, rtu = scenes.connected(probe, peer, packet_life=8)
    active.call("dreq")
    ours = peer.expect("dreq")
    scenes.disconnect(peer, rtu)
    peer.answer(ours, "drep")
    for event in (Event.DREQ, Event.DREP, Event.TIMEWAIT_EXIT):
        active.expect(event)


def test_sender_that_cannot_be_found_is_held_off(probe, peer):
    listener = probe.listen(SERVICE)
    with Peer("10.0.0.99") as deaf, A.counting("rx_dropped/bad_path"), A.counting("rx_dropped/sender_held_off", 10):
        for _ in range(20):
            deaf.request(SERVICE)
    peer.request(SERVICE)
    includes(listener.expect(Event.REQ), dgid=gid(peer.address))


def test_search_for_one_sender_holds_up_no_other(probe, peer):
    """All are looked for, and the healthy one is through, by the time that the first search has failed."""
    listener = probe.listen(SERVICE)
    addresses = {f"10.0.0.{number}" for number in range(80, 86)}
    before = A.counter("rx_dropped/bad_path")
    with ExitStack() as stack:
        # With the healthy one's ids, a request that is taken up after it would be a copy.
        for number, deaf in enumerate([stack.enter_context(Peer(it)) for it in addresses], 1):
            deaf.request(SERVICE, local_id=number, qpn=number)
    peer.request(SERVICE)
    wait_until(lambda: A.counter("rx_dropped/bad_path") > before, "a search to fail")
    equal(addresses - set(A.sh("ip neigh show nud all").split()), set())
    equal(listener.pending(wait=1), [Event.REQ])
    wait_until(lambda: A.counter("rx_dropped/bad_path") == before + len(addresses), "all searches to fail")


def test_withdrawn_request_is_not_announced_again(probe, peer):
    slow, rep = scenes.rep_sent(probe, peer)
    listener = probe.listen(SERVICE)
    req = peer.request(SERVICE)
    passive = listener.next_request()
    passive.call("mra")
    # A new request waits for this handler, and so keeps the repeated one waiting.
    slow.call("set", hold_ms=800)
    peer.answer(rep, "rtu")
    peer.request(SERVICE)
    peer.resend(req)
    peer.withdraw(req)
    includes(passive.expect(Event.REJ), reason=4)
    peer.sync()
    equal(listener.pending(), [Event.REQ])


def test_flood_at_a_stuck_listener_is_bounded(probe, peer):
    bystander, _ = scenes.connected(probe, peer)
    listener = probe.listen(SERVICE)
    listener.call("set", hold_ms=5000)
    before = A.counter("rx_dropped/overrun")
    sent = 0
    while A.counter("rx_dropped/overrun") == before:
        assert sent < 2 * LISTENER_BOUND, "the listener's queue has no bound"
        for _ in range(100):
            peer.request(SERVICE, hop_limit=1)
        peer.expect_nothing()
        sent += 100
    assert sent > LISTENER_BOUND
    bystander.call("dreq")
    peer.answer(peer.expect("dreq"), "drep")
    bystander.expect(Event.DREP)


def test_random_datagrams_leave_a_bystander_alone(probe, peer):
    bystander, _ = scenes.connected(probe, peer)
    listener = probe.listen(SERVICE)
    listener.call("set", errno=1, on_events=1 << Event.REQ | 1 << Event.SIDR_REQ)
    rng = random.Random(7)
    for _ in range(10):
        for kind in mad.KINDS * 4:
            peer.send_bytes(mad.encode(kind)[:24] + rng.randbytes(232))
        for _ in range(8):
            noise = {name: rng.getrandbits(bits) for name, (bits, _) in mad.LAYOUTS["req"].items()}
            # The path stays sound, since replies follow it.
            kept = ("local_id", "qpn", "guid", "psn", "sl", "rate", "ack_timeout", "local_timeout", "transport", "mtu")
            peer.request(SERVICE, **{name: noise[name] for name in kept}, alt_sgid=gid("fd00::9"))
        peer.sync()
    assert listener.pending()
    equal((bystander.state, bystander.pending()), (State.ESTABLISHED, []))


@ktap.soak_only
def test_nothing_leaked(*_):
    equal(leaks(), "")


if __name__ == "__main__":
    network.set_up(modules="cm_probe", devices=(A,))
    ktap.main(globals(), scenes.stage)
