# SPDX-License-Identifier: GPL-2.0
"""No event is lost, and unread ones do not pile up."""

import time
from errno import ENOENT, ENOMEM
from pathlib import Path

from lib import ucma
from lib.ktap import equal, includes
from lib.network import A, B
from lib.peer import Peer
from lib.rdma import PS_TCP
from lib.system import TWINS, failing_allocations, failing_under, text_range, wait_until
from lib.ucm_scenes import SPARE

from .scenes import accepted, connecting, kinds, request


def refusals():
    """Returns how many requests have met a full backlog, and how many no memory."""
    return [int(Path(f"/proc/sys/net/rdma_ucm/refused_{it}").read_text()) for it in ("backlog_full", "no_memory")]


def without_memory():
    """Fails every allocation of all our modules."""
    first, *_, end = sorted(at for module in (*TWINS, "rust_rdma") for at in text_range(module))
    return failing_under(first, end, frames=12)


def test_events_need_no_memory():
    with Peer() as peer, ucma.File() as server, ucma.File() as client:
        listener = server.listen(A)
        (passive, rep), (_, refused_rep) = accepted(listener, peer), accepted(listener, peer)
        (_, req), (_, refused_req) = connecting(client, peer), connecting(client, peer)
        with without_memory() as failures:
            equal(server.errno("CREATE_ID", ps=PS_TCP), ENOMEM)
            peer.answer(rep, "rtu")
            includes(server.expect("ESTABLISHED"), id=passive.number)
            peer.answer(rep, "dreq", qpn=rep["qpn"])
            includes(server.expect("DISCONNECTED"), id=passive.number)
            peer.answer(refused_rep, "rej", subject=1, reason=28, data=b"s" * 148)
            includes(server.expect("REJECTED"), status=28, data=b"s" * 148 + bytes(108))
            answer = peer.accept(req, data=b"y" * 196)
            includes(client.expect("CONNECT_RESPONSE"), data=b"y" * 196 + bytes(60))
            peer.answer(refused_req, "rej", reason=28, data=b"n" * 148)
            includes(client.expect("REJECTED"), status=28, data=b"n" * 148 + bytes(108))
            # This alone has no room for its data.
            peer.answer(req, "rej", local_id=answer["local_id"], subject=2, reason=28, data=b"late")
            includes(client.expect("REJECTED"), status=28, data_len=0)
            assert failures()


def test_device_removal_needs_no_memory():
    with ucma.File() as file:
        file.bound(SPARE)
        with failing_allocations("rdma_ucm"):
            SPARE.remove_device()
            file.expect("DEVICE_REMOVAL")
        SPARE.add_device()


def test_unread_notices_are_not_repeated():
    def move_the_peer(last):
        A.pin_neighbour(B.ip, f"02:00:00:00:00:{last:02}")
        time.sleep(0.3)

    with ucma.File() as file:
        end = file.routed()
        for last in (1, 2):
            move_the_peer(last)
            end.post()
        wait_until(file.poll, "an event")
        equal(kinds(file), ["UNREACHABLE", "USER", "USER"])
        move_the_peer(3)
        file.expect("UNREACHABLE")
    A.pin_neighbour(B.ip, B.mac)


def test_no_memory_is_counted_apart_from_a_full_backlog():
    with Peer() as peer, ucma.File() as file:
        file.listen(A, backlog=1)
        full, starved = refusals()
        with failing_allocations("rdma_ucm"), A.counting("rx_dropped/no_memory"):
            dropped = request(peer)
        equal(refusals(), [full, starved + 1])
        peer.expect_nothing()
        peer.resend(dropped)
        with A.counting("rx_dropped/backlog_full"):
            dropped = request(peer)
        equal(refusals(), [full + 1, starved + 1])
        file.next_request()
        peer.resend(dropped)
        file.next_request()


def test_numbers_are_not_reused():
    with ucma.File() as file:
        (stale := file.create()).call("DESTROY_ID")
        assert 0 < stale.number < file.create().number
        equal(stale.errno("QUERY"), ENOENT)
