# SPDX-License-Identifier: GPL-2.0
"""Listeners, messages for nobody, peers that never answer, and what needs no id."""

from pathlib import Path

from lib import scenes
from lib.ktap import equal
from lib.probe import Event, State
from lib.scenes import SERVICE

from .recorder import FABRICS

ASSIGNED = 0x02 << 56
VENDOR = 0x15B3C7


def test_listeners(stage):
    for fabric in FABRICS:
        with stage(on=fabric) as play:
            taken = play.listen(SERVICE)
            for _ in range(2):
                play.listen(ASSIGNED).call("show")
            first, second = (play.create(shared=SERVICE + 1) for _ in range(2))
            equal(first.call("show"), second.call("show"))
            for args in (dict(shared=SERVICE), dict(shared=SERVICE + 1, other=1), dict(shared=ASSIGNED + 5)):
                play.attempt("create", dev=play.host.device, **args)
            for listener in (None, taken, first, second):
                if listener:
                    listener.call("destroy")
                for service in (SERVICE, SERVICE + 1):
                    play.create().errno("listen", service=service)


def test_messages_for_nobody(stage):
    for fabric in FABRICS:
        with stage(on=fabric) as play:
            play.peer.request(SERVICE, vendor_id=VENDOR)
            play.peer.send("sidr_req", local_id=7, tid=8, service=SERVICE)
            play.peer.send("dreq", local_id=9, remote_id=10, tid=11)
            play.listen_to_the_wire()


def test_texts_and_files(stage):
    for fabric in FABRICS:
        with stage(on=fabric) as play:
            for reason in (*range(40), 0x10001, 0xFFFFFFFF):
                play.call("reject_msg", reason=reason)
            port = Path("/sys/class/infiniband", play.host.device, "ports/1")
            for group in sorted(port.glob("cm_*")):
                play.note(group.name, sorted(file.name for file in group.iterdir()))


def test_timeouts(stage):
    """What is sent and reported when nobody answers, at two retries."""
    for fabric in FABRICS:
        with stage(on=fabric) as play:
            peer = play.peer

            def count_resends(waiting, play=play, peer=peer):
                waiting.next_event()
                waiting.call("show")
                play.note("sent", [message["kind"] for message in peer.sync()])

            play.id.call("sidr_req", **play.path, timeout_ms=50, cm_retries=2)
            count_resends(play.id)
            count_resends(scenes.req_sent(play, peer, **play.path, remote_timeout=14, packet_life=10, cm_retries=2)[0])
            count_resends(scenes.rep_sent(play, peer, local_timeout=14, cm_retries=2)[0])
            # The peer's REQ sets the patience for a DREQ too, and for a REP that must not run out.
            # In the C module, the end of a short timewait can overtake the DREQ's error.
            passive, _ = scenes.req_rcvd(play, peer, local_timeout=19, cm_retries=2, ack_timeout=19)
            passive.call("rep", qpn=scenes.QPN)
            passive.call("notify")
            # The C module drops this event if the DREQ comes first.
            passive.expect(Event.USER_ESTABLISHED)
            passive.call("dreq")
            passive.expect(Event.DREQ_ERROR)
            passive.expect(Event.TIMEWAIT_EXIT)
            equal([passive.state, [message["kind"] for message in peer.sync()].count("dreq")], [State.IDLE, 3])
