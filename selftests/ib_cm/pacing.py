# SPDX-License-Identifier: GPL-2.0
"""The rules of resending, told by counting messages and events.

The scenes ask for more than a minute between regular resends, so any resend that a test sees is an early one.
"""

import time
from collections import Counter
from contextlib import contextmanager
from errno import EINVAL, ETIMEDOUT

from lib import ktap, network, rdma, scenes
from lib.ktap import equal, includes
from lib.network import A, B
from lib.peer import Peer
from lib.probe import Event, State
from lib.rdma import PORT, PS_TCP, RdmaProbe, address
from lib.rdma_scenes import header
from lib.scenes import A_TO_B, SERVICE, WINDOW
from lib.system import SOAK, leaks, parameters, sh, wait_until

SECOND_ADDRESS = "10.0.0.3"
LANE_SHARE, PROBES, RESERVE = 16, 4, 16
PATIENT = dict(remote_timeout=26)


@contextmanager
def stage():
    """The device is new, so that it knows no peer."""
    A.remove_device()
    A.add_device()
    with scenes.stage() as (probe, peer), parameters("ib_cm", early_resend=1):
        yield probe, peer


def next_of(peer, kind):
    while (message := peer.receive())["kind"] != kind:
        pass
    return message


def copies(peer, kind="req"):
    """Returns how often each id has sent a kind of message."""
    peer.sync()
    return Counter(message["local_id"] for message in peer.log if message["kind"] == kind)


def test_req_rep_and_dreq_are_resent_early_and_unchanged(probe, peer):
    active, req = scenes.req_sent(probe, peer)
    includes(req, remote_timeout=24, cm_retries=15)
    equal(peer.expect("req"), req)
    peer.accept(req)
    active.expect(Event.REP)
    active.call("rtu")
    active.call("dreq")
    equal(next_of(peer, "dreq"), next_of(peer, "dreq"))
    scenes.req_rcvd(probe, peer)[0].call("rep")
    equal(next_of(peer, "rep"), next_of(peer, "rep"))


def test_sidr_req_and_the_switch_keep_the_fixed_timing(probe, peer):
    probe.create().call("sidr_req", service=SERVICE, timeout_ms=60_000, **A_TO_B)
    with parameters("ib_cm", early_resend=0):
        probe.create().call("req", **A_TO_B | PATIENT)
    probe.create().call("req", **A_TO_B | PATIENT)
    wait_until(lambda: max(copies(peer).values()) >= 4, "resends of the last REQ")
    equal((min(copies(peer).values()), copies(peer, "sidr_req").total()), (1, 1))


def test_silent_peer_gets_all_its_time(probe, peer):
    started = time.monotonic()
    active, _ = scenes.req_sent(probe, peer, remote_timeout=19, packet_life=8, cm_retries=1)
    active.expect(Event.REQ_ERROR)
    assert time.monotonic() - started >= 2 * 2.048
    assert 2 < copies(peer).total() <= 6


def test_mra_moves_the_deadline_up_to_the_limit(probe, peer):
    started = time.monotonic()
    with parameters("ib_cm", mra_limit_ms=8000):
        active, req = scenes.req_sent(probe, peer, remote_timeout=18, packet_life=8, cm_retries=2)
    with A.counting("rx_duplicates/mra"):
        for service_timeout in (20, 31):
            peer.answer(req, "mra", subject=0, service_timeout=service_timeout)
    active.expect(Event.MRA)
    before = copies(peer).total()
    active.expect(Event.REQ_ERROR)
    assert time.monotonic() - started >= 8
    equal(copies(peer).total(), before)


def test_silent_peer_gets_probes_and_no_flood(probe, peer):
    for _ in range(WINDOW):
        probe.create().call("req", **A_TO_B | PATIENT)
    started, before = time.monotonic(), copies(peer).total()
    time.sleep(3)
    resent = copies(peer).total() - before
    # The rounds last 128, 256 and 512 ms, and then a second.
    assert 0 < resent <= PROBES * (4 + time.monotonic() - started), resent


def test_neither_an_early_resend_nor_an_mra_frees_a_slot(probe, peer):
    for _ in range(WINDOW + 1):
        probe.create().call("req", **A_TO_B | PATIENT)
    wait_until(lambda: copies(peer).total() > WINDOW + PROBES, "early resends")
    first = peer.log[0]
    peer.answer(first, "mra", subject=0, service_timeout=24)
    equal(len(copies(peer)), WINDOW)
    peer.answer(first, "rej", reason=28)
    wait_until(lambda: len(copies(peer)) == WINDOW + 1, "the last REQ")


def test_unanswered_dreqs_of_destroyed_ids_are_sent_about_once(probe, peer):
    with parameters("ib_cm", early_resend=0):
        ends = [scenes.connected(probe, peer, remote_timeout=19, packet_life=8)[0] for _ in range(WINDOW + 20)]
    started = time.monotonic()
    for end in ends:
        end.call("destroy")
    time.sleep(3)
    sent = copies(peer, "dreq")
    equal(len(sent), len(ends))
    assert len(ends) < sent.total() <= len(ends) + RESERVE + 1 + time.monotonic() - started, sent.total()


def test_id_that_is_destroyed_while_its_resend_waits_for_a_slot_goes_on_resending(probe, peer):
    with parameters("ib_cm", early_resend=0):
        end, _ = scenes.connected(probe, peer, remote_timeout=20, packet_life=8)
        for _ in range(WINDOW - 1):
            probe.create().call("req", service=SERVICE, **A_TO_B | PATIENT)
        end.call("dreq")
        probe.create().call("req", service=SERVICE, **A_TO_B | PATIENT)
        wait_until(lambda: len(copies(peer)) == WINDOW + 1, "the last REQ to get the slot of the DREQ")
        equal(copies(peer, "dreq").total(), 1)
        end.call("destroy")
        wait_until(lambda: copies(peer, "dreq").total() > 1, "the DREQ to be resent")


def test_dead_peer_and_paused_listener_hold_up_nobody(probe, peer):
    """With the fixed timing, no slot is freed behind the test's back."""
    with parameters("ib_cm", early_resend=0):
        for _ in range(WINDOW + 50):
            probe.create().call("req", service=SERVICE, **A_TO_B | PATIENT)
        with Peer(SECOND_ADDRESS) as other:
            scenes.req_sent(probe, other)
        for _ in range(2 * LANE_SHARE):
            probe.create().call("req", service=SERVICE + 1, **A_TO_B | PATIENT)
    live = [req for req in peer.sync() if req["service"] == SERVICE + 1]
    assert len(live) >= LANE_SHARE
    for req in live:
        peer.answer(req, "rej", reason=28)
    while sum(message.get("service") == SERVICE + 1 for message in peer.log) < 2 * LANE_SHARE:
        peer.receive()


def test_rejection_and_sidr_answer_are_replayed(probe, peer):
    listener = probe.listen(SERVICE)
    requests = [peer.request(SERVICE), peer.send("sidr_req", local_id=7, service=SERVICE)]
    listener.next_request().call("rej", data=b"no")
    resolver = listener.next_request(Event.SIDR_REQ)
    resolver.call("sidr_rep", qpn=5, data=b"here")
    resolver.call("destroy")
    answers = peer.sync()
    for request in requests:
        peer.resend(request)
    equal(peer.sync(), answers)
    equal((len(answers), listener.pending()), (2, []))

    # The same id may ask something else.
    peer.resend(requests[0] | dict(data=b"please"))
    listener.expect(Event.REQ)


def test_consumer_of_the_c_module_can_ask_again_unchanged(probe, peer):
    listener = probe.listen(SERVICE)
    req = peer.request(SERVICE)
    listener.next_request().call("rej")
    peer.resend(req)
    equal([it["kind"] for it in peer.sync()], ["rej"] * 2)
    time.sleep(1.1)
    peer.resend(req)
    listener.expect(Event.REQ)


def test_copy_of_a_finished_connections_req_is_ignored(probe, peer):
    listener = probe.listen(SERVICE)
    req = peer.request(SERVICE)
    passive = listener.next_request()
    passive.call("rep", qpn=scenes.QPN)
    scenes.disconnect(peer, peer.expect("rep"))
    passive.expect(Event.DREQ)
    passive.call("destroy")
    # Its QP is connected again, and must not be taken for stale.
    peer.request(SERVICE, qpn=req["qpn"])
    successor = listener.next_request()
    peer.sync()
    with A.counting("rx_duplicates/req"):
        peer.resend(req)
    peer.expect_nothing()
    equal((listener.pending(), successor.state), ([], State.REQ_RCVD))


def test_id_that_asks_again_ignores_a_replayed_rejection(probe, peer):
    active, first = scenes.req_sent(probe, peer)
    rej = peer.answer(first, "rej", reason=28)
    active.expect(Event.REJ)
    peer.sync()
    active.call("req", **A_TO_B | PATIENT)
    peer.resend(rej)
    peer.accept(peer.expect("req"))
    active.expect(Event.REP)


def test_pending_requests_are_bounded(probe, peer):
    listener = probe.listen(SERVICE)
    with parameters("ib_cm", max_pending_requests=3), A.counting("rx_dropped/overrun", 2):
        *_, last = (peer.request(SERVICE) for _ in range(4))
        accepted, rejected, _ = (listener.next_request() for _ in range(3))
        accepted.call("rep")
        peer.resend(last)
        peer.sync()
        equal(listener.pending(), [])
        accepted.call("notify")
        rejected.call("rej")
        for _ in range(3):
            peer.request(SERVICE)
        peer.sync()
        equal(listener.pending(), [Event.REQ] * 2)


def test_timeout_of_the_system_and_of_an_id(_, peer):
    with RdmaProbe() as probe, parameters("rdma_cm", response_timeout=16, max_retries=2):
        for own in (None, dict(timeout=15, retries=1)):
            active = probe.create()
            if own:
                active.call("set_cm_timeout", **own)
            active.resolve_addr(address(B.ip, PORT))
            active.resolve_route()
            peer.sync()
            active.call("connect", qp_num=5)
            timeout, retries = own.values() if own else (16, 2)
            includes(peer.expect("req"), remote_timeout=timeout, local_timeout=timeout, cm_retries=retries)
            includes(active.expect(rdma.Event.UNREACHABLE), status=-ETIMEDOUT)
        for bad in (dict(timeout=32), dict(retries=16)):
            equal(active.errno("set_cm_timeout", **bad), EINVAL)
        sh("cd /sys/module/rdma_cm/parameters; ! echo 16 >max_retries; grep -x 2 max_retries")


def test_passive_end_has_a_timeout_of_its_own(_, peer):
    """The peer's REQs ask for a quarter of an hour."""
    with RdmaProbe() as probe:
        listener = probe.listen(A)

        def accepted():
            peer.request(PS_TCP << 16 | PORT, data=header(), ack_timeout=10)
            passive = listener.next_request()
            passive.accept()
            return passive

        passive = accepted()
        passive.call("establish")
        passive.expect(rdma.Event.ESTABLISHED)
        passive.call("set_cm_timeout", timeout=16, retries=1)
        passive.call("disconnect")
        includes(passive.expect(rdma.Event.DISCONNECTED), status=-ETIMEDOUT)
        with parameters("rdma_cm", response_timeout=16, max_retries=1):
            accepted().expect(rdma.Event.UNREACHABLE)
        listener.call("set_cm_timeout", timeout=16, retries=1)
        accepted().expect(rdma.Event.UNREACHABLE)


if SOAK:

    def test_requests_are_forgotten(probe, peer):
        passive, req = scenes.req_rcvd(probe, peer)
        passive.call("rej")
        for seconds, reason in ((70, 28), (20, 8)):
            time.sleep(seconds)
            peer.sync()
            peer.resend(req)
            includes(peer.expect("rej"), reason=reason)


@ktap.soak_only
def test_nothing_leaked(*_):
    equal(leaks(), "")


if __name__ == "__main__":
    network.set_up(modules="cm_probe rdma_probe", devices=(A,))
    B.sh(f"ip addr add {SECOND_ADDRESS}/24 dev {B.link}")
    ktap.main(globals(), stage)
