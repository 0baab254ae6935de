# SPDX-License-Identifier: GPL-2.0
"""The marks and the probes on the wire, against a scripted peer."""

import struct
from contextlib import contextmanager

from lib.ktap import equal, includes
from lib.mad import PROBER, REP_MARK, REQ_MARK
from lib.network import A, B
from lib.peer import GUID, Peer
from lib.probe import Event, Probe, path
from lib.system import parameters

from .stage import LONG, stay_quiet

SERVICE = 0x1234
COMPARE, AUDIT = 1, 2
ALL_BUCKETS = b"\xff" * 4


@contextmanager
def scripted():
    with B.without_device(), Peer() as peer:
        with Probe() as probe:
            yield peer, probe
        peer.confirm_disconnects()


def accepted(peer, probe, **req):
    """Returns our end of a connection that the peer has asked for, and our REP."""
    listener = probe.listen(SERVICE)
    peer.request(SERVICE, **req)
    end = listener.next_request()
    end.call("rep")
    rep = peer.expect("rep")
    peer.answer(rep, "rtu")
    end.expect(Event.RTU)
    listener.call("destroy")
    return end, rep


def answer(kind, body, guid=GUID):
    return b"rdma-cm!" + struct.pack("!BBxxQ", kind, len(body) // 8 if kind == AUDIT else 0, guid) + body


def until_audit(peer):
    """Says that the sums differ, and returns the probe that then names connections."""
    while (asked := peer.expect("dreq"))["data"][8] == COMPARE:
        peer.answer(asked, "drep", data=answer(COMPARE, ALL_BUCKETS))
    return asked


def test_only_a_marked_req_gets_a_marked_rep(_):
    with scripted() as (peer, probe):
        equal([accepted(peer, probe, mark=it)[1]["mark"] for it in (0, 0xFFFF, REP_MARK)], [0] * 3)
        equal(accepted(peer, probe, mark=REQ_MARK, mtu=3)[1]["mark"], REP_MARK | 3)


def test_probe_of_another_stack_names_no_connection(_):
    with scripted() as (peer, probe), parameters("ib_cm", peer_timeout=LONG):
        listener, end = probe.listen(SERVICE), probe.create()
        end.call("req", service=SERVICE, **path(A.ip, B.ip))
        req = peer.expect("req")
        # As a manager does that copies the header.
        rep = peer.accept(req, mark=req["mark"])
        end.expect(Event.REP)
        end.call("rtu")
        peer.expect("rtu")
        asked = peer.expect("dreq")
        includes(asked, local_id=PROBER, qpn=0, data=b"")
        assert asked["remote_id"] != rep["local_id"]
        pair = struct.pack("!II", req["local_id"], rep["local_id"])
        with A.counting("probes/answered"):
            peer.answer(asked, "drep", data=answer(COMPARE, ALL_BUCKETS))
        peer.answer(asked, "drep", data=answer(AUDIT, pair))
        peer.sync()
        stay_quiet(listener, end)


def test_only_the_peers_answer_to_the_present_probe_ends_a_connection(_):
    with scripted() as (peer, probe), Peer("10.0.0.77") as stranger, parameters("ib_cm", peer_timeout=LONG):
        end, rep = accepted(peer, probe, mark=REQ_MARK)
        pair = struct.pack("!II", rep["local_id"], rep["remote_id"])
        late = until_audit(peer)
        equal(late["data"].ljust(28, b"\0")[20:], pair)
        peer.answer(late, "drep", data=answer(AUDIT, b""))

        asked = until_audit(peer)
        with A.counting("rx_dropped/unknown_id", 3):
            peer.answer(late, "drep", data=answer(AUDIT, pair))
            peer.answer(asked, "drep", data=answer(AUDIT, pair), tid=asked["tid"] ^ 1 << 40)
            stranger.answer(asked, "drep", data=answer(AUDIT, pair))
        # Another adapter is not believed at once, and these ids are not a pair of ours.
        peer.answer(asked, "drep", data=answer(AUDIT, pair, GUID + 1))
        peer.answer(asked, "drep", data=answer(AUDIT, pair[:4] + b"else"))
        peer.sync()
        stay_quiet(end)

        peer.answer(until_audit(peer), "drep", data=answer(AUDIT, pair))
        includes(end.expect(Event.DREQ), data=b"")


def test_answer_names_what_we_do_not_have(_):
    with scripted() as (peer, probe):
        end, rep = accepted(peer, probe, mark=REQ_MARK)
        had, unknown = (struct.pack("!II", rep["remote_id"] + it, rep["local_id"]) for it in (0, 1))
        head = b"rdma-cm?" + bytes([AUDIT, 2, 0, 0]) + had
        peer.send("dreq", tid=7, local_id=PROBER, remote_id=5, data=head + had + unknown)
        told = peer.expect("drep")
        includes(told, tid=7, local_id=5, remote_id=PROBER)
        equal(told["data"], answer(AUDIT, unknown, rep["guid"]).rstrip(b"\0"))

        # What is malformed gets what any DREQ for no connection does.
        for kind, count in (AUDIT, 26), (AUDIT, 255), (0, 0), (3, 1):
            peer.send("dreq", tid=8, local_id=PROBER, remote_id=5, data=b"rdma-cm?" + bytes([kind, count, 0, 0]) + had)
            includes(peer.expect("drep"), tid=8, data=b"")
        stay_quiet(end)
