# SPDX-License-Identifier: GPL-2.0
"""The consumer's side: handlers, destroy, contexts, and each difference from the C module."""

import time
from errno import EBUSY, EINVAL, EIO, EISCONN, ENOMEM
from pathlib import Path

from lib import ktap, network, scenes
from lib.ktap import equal, includes
from lib.network import A, B, gid
from lib.peer import Peer
from lib.probe import PATH_MIG, QP_RTS, Event, Id, State
from lib.scenes import A_TO_B, SERVICE, WINDOW
from lib.system import failing_allocations, leaks, sh, text_range, wait_until

SECOND_ADDRESS = "10.0.0.3"
HOLD_MS = 1500


def kinds(messages):
    return [message["kind"] for message in messages]


def test_handler_error_rejects_the_request(probe, peer):
    listener = probe.listen(SERVICE)
    listener.call("set", errno=EIO, on_events=1 << Event.REQ)
    req = peer.request(SERVICE)
    includes(peer.expect("rej"), reason=28, remote_id=req["local_id"])


def test_handler_enomem_lets_the_peer_retry(probe, peer):
    listener = probe.listen(SERVICE)
    listener.call("set", errno=ENOMEM, on_events=1 << Event.REQ)
    req = peer.request(SERVICE)
    listener.expect(Event.REQ)
    listener.call("set", on_events=0)
    wait_until(lambda: peer.resend(req) or listener.pending(), "the repeated REQ")
    listener.next_request().call("rep")
    equal(kinds(peer.sync()), ["rep"])


def test_no_event_follows_a_handler_error(probe, peer):
    passive, rep = scenes.rep_sent(probe, peer)
    passive.call("set", errno=EIO, on_events=1 << Event.RTU, hold_ms=HOLD_MS)
    peer.answer(rep, "rtu")
    scenes.disconnect(peer, rep)
    passive.expect(Event.RTU)
    peer.expect("drep")
    equal(passive.pending(), [])


def test_destroy_waits_for_the_handler(probe, peer):
    passive, rep = scenes.rep_sent(probe, peer)
    passive.call("set", hold_ms=HOLD_MS)
    peer.answer(rep, "rtu")
    scenes.disconnect(peer, rep)
    passive.expect(Event.RTU)
    passive.call("destroy")
    events = 1 + len(passive.pending(wait=0))
    equal(probe.held_handlers_returned, events)
    equal(1 + len(passive.pending(wait=0.5)), events)


def test_listener_destroy_waits_and_rejects_what_is_queued(probe, peer):
    listener = probe.listen(SERVICE)
    listener.call("set", hold_ms=HOLD_MS)
    for _ in range(8):
        peer.request(SERVICE)
    listener.expect(Event.REQ)
    peer.expect_nothing()
    listener.call("destroy")
    announced = 1 + len(listener.pending(wait=0))
    equal(probe.held_handlers_returned, announced)
    equal([message["reason"] for message in peer.sync()], [28] * (8 - announced))


def test_request_is_announced_before_its_rejection(probe, peer):
    listener = probe.listen(SERVICE)
    listener.call("set", hold_ms=300)
    peer.request(SERVICE)
    req = peer.request(SERVICE)
    peer.withdraw(req)
    listener.expect(Event.REQ)
    includes(listener.next_request().expect(Event.REJ), reason=4)


def test_request_comes_after_the_earlier_events_of_its_peer(probe, peer):
    """But a handler that is stuck does not keep it waiting for good."""
    for hold_ms in (300, 4 * HOLD_MS):
        old, rtu = scenes.connected(probe, peer)
        listener = probe.listen(SERVICE)
        old.call("set", hold_ms=hold_ms)
        scenes.disconnect(peer, rtu)
        peer.request(SERVICE)
        listener.expect(Event.REQ)
        equal(probe.held_handlers_returned, 1)
        listener.call("destroy")


def test_sidr_information_arrives(probe, peer):
    listener = probe.listen(SERVICE)
    peer.send("sidr_req", local_id=5, service=SERVICE)
    listener.next_request(Event.SIDR_REQ).call("sidr_rep", info=b"try there")
    includes(peer.expect("sidr_rep"), info_len=9, info=b"try there")


def test_shared_listener_lasts_until_its_last_user(probe, peer):
    first, second = (probe.create(shared=SERVICE) for _ in range(2))
    first.call("destroy")
    peer.request(SERVICE)
    Id(probe, 0).expect(Event.REQ)
    second.call("destroy")
    peer.request(SERVICE)
    includes(peer.expect("rej"), reason=8)


def test_calls_with_interrupts_off(probe, peer):
    listener = probe.create()
    listener.call("listen", service=SERVICE, atomic=1)
    for calls in (["mra", "rep", "notify", "qp_attr", "dreq"], ["rej"]):
        peer.request(SERVICE)
        passive = listener.next_request()
        for call in calls:
            passive.call(call, atomic=1)
    equal(kinds(peer.sync()), ["rep", "dreq", "rej"])


def test_redirected_cm_qp(probe, peer):
    active = probe.create()
    active.call("set", cm_qpn=0x4242)
    active.call("req", **A_TO_B, remote_timeout=16)
    equal([peer.expect("req")["to_qp"] for _ in range(2)], [0x4242] * 2)


def test_ipv6(probe, _):
    with Peer(B.ip6) as peer:
        active, rtu = scenes.connected(probe, peer)
        passive, rep = scenes.rep_sent(probe, peer)
        for end, last in (active, rtu), (passive, rep):
            scenes.disconnect(peer, last)
            end.expect(Event.DREQ)


def test_id_can_connect_again(probe, peer):
    active, rtu = scenes.connected(probe, peer, packet_life=8)
    active.call("dreq")
    peer.answer(peer.expect("dreq"), "drep")
    active.expect(Event.DREP)
    active.expect(Event.TIMEWAIT_EXIT)
    active.call("req", **A_TO_B)
    assert peer.accept(peer.expect("req"))["local_id"] != rtu["remote_id"]
    active.expect(Event.REP)


def test_refused_call_changes_nothing(probe, _):
    listener = probe.listen(SERVICE)
    before = listener.call("show")
    equal(listener.errno("sidr_req", service=SERVICE + 1, **A_TO_B), EINVAL)
    equal(listener.call("show"), before)


def test_undelivered_events_limit_reuse(probe, peer):
    active = probe.create()
    active.call("set", hold_ms=5 * HOLD_MS)
    for _ in range(5):
        active.call("req", **A_TO_B)
        peer.answer(peer.expect("req"), "rej", reason=28)
        wait_until(lambda: active.state == State.IDLE, "the REJ")
    active.call("set", hold_ms=0)
    equal(active.errno("req", **A_TO_B), EBUSY)
    for _ in range(5):
        active.expect(Event.REJ)
    active.call("req", **A_TO_B)


def test_notify_then_dreq_gives_both_events(probe, peer):
    passive, rep = scenes.rep_sent(probe, peer)
    # An MRA's handler keeps the events behind it waiting until the connection has ended.
    passive.call("set", hold_ms=HOLD_MS)
    peer.answer(rep, "mra", subject=1, service_timeout=24)
    passive.expect(Event.MRA)
    passive.call("set", hold_ms=0)
    includes(passive.call("notify", irq=1), in_hardirq=1)
    equal(passive.errno("notify", irq=1), EISCONN)
    peer.answer(rep, "rtu")
    scenes.disconnect(peer, rep)
    passive.expect(Event.USER_ESTABLISHED)
    passive.expect(Event.DREQ)
    equal(passive.errno("notify", irq=1), EINVAL)
    equal(passive.pending(), [])


def test_migration_from_hard_irq(probe, peer):
    active, _ = scenes.connected(probe, peer, alt_dgid=gid(SECOND_ADDRESS))
    with failing_allocations("ib_cm") as failures:
        includes(active.call("notify", event=PATH_MIG, irq=1), in_hardirq=1)
        equal(failures(), 0)
    includes(active.call("show"), lap_state=1)
    equal(active.errno("notify", event=PATH_MIG, irq=1), EINVAL)
    equal(active.errno("qp_attr", state=QP_RTS), EINVAL)
    with Peer(SECOND_ADDRESS) as alternate:
        active.call("dreq")
        alternate.answer(alternate.expect("dreq"), "drep")
    active.expect(Event.DREP)


def test_migration_needs_an_alternate_path(probe, peer):
    active, _ = scenes.connected(probe, peer)
    equal(active.errno("notify", event=PATH_MIG), EINVAL)
    active.call("dreq")
    peer.expect("dreq")


def test_reject_stops_the_resends(probe, peer):
    active, _ = scenes.req_sent(probe, peer, remote_timeout=16, packet_life=8)
    active.call("rej")
    equal(kinds(peer.sync())[-1], "rej")
    time.sleep(1)
    peer.expect_nothing()


def test_destroyed_id_resends_its_dreq_until_answered(probe, peer):
    passive, _ = scenes.rep_sent(probe, peer, local_timeout=17)
    passive.call("notify")
    passive.call("destroy")
    wait_until(lambda: peer.sync() is None or kinds(peer.log).count("dreq") >= 3, "two resends")
    peer.confirm_disconnects()
    time.sleep(1.5)
    peer.expect_nothing()


def test_destroyed_id_gives_up_and_frees_the_peers_qp(probe, peer):
    # The REQ asks for hours of patience.
    passive, _ = scenes.rep_sent(probe, peer, qpn=5, local_timeout=31, cm_retries=1)
    passive.call("notify")
    passive.call("destroy")
    peer.expect("dreq")
    scenes.req_rcvd(probe, peer, qpn=5)
    peer.expect("dreq")
    time.sleep(6)
    peer.expect_nothing()


def test_destroyed_id_lets_go_of_a_removed_address(probe, peer):
    def index_of_spare():
        gids = Path(f"/sys/class/infiniband/{A.device}/ports/1/gids").iterdir()
        return [entry.name for entry in gids if int(entry.name) < 16 and entry.read_text().endswith("0a00:0007\n")]

    add, remove = (f"ip addr {verb} 10.0.0.7/24 dev {A.link}" for verb in ("add", "del"))
    sh(add)
    index = wait_until(index_of_spare, "the GID")
    active, _ = scenes.connected(probe, peer, sgid=gid("10.0.0.7"))
    waiting, _ = scenes.rep_rcvd(probe, peer, sgid=gid("10.0.0.7"))
    sh(remove)
    wait_until(lambda: not index_of_spare(), "the GID to go")
    active.call("destroy")
    equal(waiting.errno("rtu"), EINVAL)
    waiting.call("destroy")
    peer.expect_nothing()
    time.sleep(1)
    sh(add)
    equal(wait_until(index_of_spare, "the GID"), index)
    sh(remove)


def test_destroyed_id_answers_a_crossed_dreq(probe, peer):
    active, rtu = scenes.connected(probe, peer)
    active.call("destroy")
    peer.expect("dreq")
    scenes.disconnect(peer, rtu, tid=0x99)
    includes(peer.expect("drep"), tid=0x99, local_id=rtu["local_id"])


def test_window_is_per_peer(probe, peer):
    ids = [probe.create() for _ in range(WINDOW + 3)]
    for active in ids:
        active.call("req", **A_TO_B, remote_timeout=26)
    sent = peer.sync()
    equal(len(sent), WINDOW)

    with Peer(SECOND_ADDRESS) as other:
        scenes.req_sent(probe, other)
    scenes.rep_sent(probe, peer)

    ids[WINDOW].call("destroy")
    peer.expect("rej")
    peer.accept(sent[0])
    includes(peer.expect("req"), local_id=ids[WINDOW + 1].call("show")["local_id"])
    peer.answer(sent[1], "mra", subject=0, service_timeout=24)
    peer.expect_nothing()
    peer.answer(sent[1], "rej", reason=28)
    includes(peer.expect("req"), local_id=ids[WINDOW + 2].call("show")["local_id"])


def test_first_timeout_frees_a_slot(probe, peer):
    for _ in range(WINDOW + 1):
        probe.create().call("req", **A_TO_B, remote_timeout=20)
    seen = set()
    while len(seen) <= WINDOW:
        seen.add(peer.expect("req")["local_id"])
    assert not any(probe.events.values())


def test_held_dreq_is_sent_when_the_peers_crosses_it(probe, peer):
    active, rtu = scenes.connected(probe, peer)
    for _ in range(WINDOW):
        probe.create().call("req", **A_TO_B, service=SERVICE, remote_timeout=26)
    active.call("dreq")
    equal(set(kinds(peer.sync())), {"req"})
    scenes.disconnect(peer, rtu)
    peer.expect("dreq")
    active.expect(Event.DREQ)


def test_request_without_memory_counts_as_lost(probe, peer):
    listener = probe.listen(SERVICE)
    with failing_allocations("ib_cm"), A.counting("rx_dropped/no_memory"):
        req = peer.request(SERVICE)
    peer.expect_nothing()
    equal(listener.pending(), [])
    peer.resend(req)
    listener.expect(Event.REQ)


def test_failed_send_changes_nothing(probe, peer):
    passive, _ = scenes.req_rcvd(probe, peer)
    active = probe.create()
    with failing_allocations("ib_cm"):
        equal(passive.errno("rep"), ENOMEM)
        equal(active.errno("req", **A_TO_B), ENOMEM)
    equal((passive.state, active.state), (State.REQ_RCVD, State.IDLE))
    passive.call("rep")
    active.call("req", **A_TO_B)
    equal(kinds(peer.sync()), ["rep", "req"])


def test_dreq_without_memory_counts_as_lost(probe, peer):
    active, _ = scenes.connected(probe, peer, remote_timeout=17, packet_life=8)
    scenes.let_stock_lapse()
    with failing_allocations("ib_cm") as failures:
        active.call("dreq")
        assert failures()
    peer.answer(peer.expect("dreq"), "drep")
    active.expect(Event.DREP)


def test_disconnect_from_a_warm_peer_needs_no_memory(probe, peer):
    # The first use reads the kernel's symbols, which takes seconds.
    text_range("ib_cm")

    def attempt():
        caller, _ = scenes.connected(probe, peer, qpn=next(peer.numbers))
        callee, rtu = scenes.connected(probe, peer)
        peer.sync()
        with failing_allocations("ib_cm") as failures:
            caller.call("dreq")
            if failures():
                # It is lost, and resent only after minutes.
                return failures()
            peer.answer(peer.expect("dreq"), "drep")
            caller.expect(Event.DREP)
            scenes.disconnect(peer, rtu)
            callee.expect(Event.DREQ)
            if not callee.errno("drep"):
                peer.expect("drep")
            equal((caller.state, callee.state), (State.TIMEWAIT, State.TIMEWAIT))
            return failures()

    equal(scenes.while_stocked(attempt), 0)


def test_events_need_no_memory(probe, peer):
    passive, rep = scenes.rep_sent(probe, peer, ack_timeout=8)
    silent, _ = scenes.req_sent(probe, peer, remote_timeout=20, packet_life=8, cm_retries=1)
    # The wait ends before the REQ is resent, which would stock the peer again.
    scenes.let_stock_lapse()
    with failing_allocations("ib_cm") as failures:
        peer.answer(rep, "rtu")
        scenes.disconnect(peer, rep)
        passive.expect(Event.RTU)
        passive.expect(Event.DREQ)
        equal(passive.errno("drep"), ENOMEM)
        passive.expect(Event.TIMEWAIT_EXIT)
        silent.expect(Event.REQ_ERROR)
        assert failures()


def test_counters(probe, peer):
    before = A.counters()
    active, rep = scenes.rep_rcvd(probe, peer)
    active.call("rtu")
    peer.resend(rep)
    peer.expect("rtu")
    peer.expect("rtu")
    expected = {"tx_msgs/req": 1, "rx_msgs/rep": 2, "rx_duplicates/rep": 1, "tx_msgs/rtu": 2, "tx_retries/rtu": 1}
    wait_until(lambda: A.counters() - before == expected, "the counters")


@ktap.soak_only
def test_nothing_leaked(*_):
    equal(leaks(), "")


if __name__ == "__main__":
    network.set_up(modules="cm_probe", devices=(A,))
    B.sh(f"ip addr add {SECOND_ADDRESS}/24 dev {B.link}")
    ktap.main(globals(), scenes.stage)
