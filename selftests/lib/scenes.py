# SPDX-License-Identifier: GPL-2.0
"""Brings an id on host A into a state, with a scripted peer at the other end."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .network import A, B
from .peer import GUID, Message, Peer
from .probe import Event, Id, Probe, State, path

SERVICE = 0x1234
QPN = 0x77
WINDOW = 128
A_TO_B = path(A.ip, B.ip)
# For how many seconds ib_cm keeps the address handles and spare buffers of a peer.
STOCK_LIFETIME = 1.0


def let_stock_lapse() -> None:
    """Afterwards the next send to any peer must allocate."""
    time.sleep(STOCK_LIFETIME + 0.5)


def while_stocked[T](attempt: Callable[[], T]) -> T:
    """Returns the result of an attempt that was over before the stock of its first send could lapse."""
    for _ in range(10):
        let_stock_lapse()
        started = time.monotonic()
        result = attempt()
        if time.monotonic() - started < 0.9 * STOCK_LIFETIME:
            return result
    raise TimeoutError("the guest is too slow: no attempt was over while the stock lasted")


def req_sent(probe: Probe, peer: Peer, **args: Any) -> tuple[Id, Message]:
    """Returns the id and its REQ, which by default is resent, like any timewait ends, after minutes."""
    active = probe.create()
    usual = {"service": SERVICE, "qpn": QPN, "remote_timeout": 24, "packet_life": 23}
    active.call("req", **path(peer.target, peer.address) | usual | args)
    return active, peer.expect("req")


def rep_rcvd(probe: Probe, peer: Peer, **args: Any) -> tuple[Id, Message]:
    """Returns the id and the peer's REP."""
    active, req = req_sent(probe, peer, **args)
    rep = peer.accept(req)
    active.expect(Event.REP)
    return active, rep


def connected(probe: Probe, peer: Peer, **args: Any) -> tuple[Id, Message]:
    """Returns the active id and its RTU."""
    active, _ = rep_rcvd(probe, peer, **args)
    active.call("rtu")
    return active, peer.expect("rtu")


def shake_hands(active: Id, listener: Id) -> Id:
    """Establishes the request that `active` has sent to a listener of ours, and returns the passive id."""
    passive = listener.next_request()
    passive.call("rep")
    active.expect(Event.REP)
    active.call("rtu")
    passive.expect(Event.RTU)
    return passive


def req_rcvd(probe: Probe, peer: Peer, **fields: Any) -> tuple[Id, Message]:
    """Returns the id and the peer's REQ. The listener is gone."""
    listener = probe.listen(SERVICE)
    req = peer.request(SERVICE, **fields)
    passive = listener.next_request()
    listener.call("destroy")
    return passive, req


def rep_sent(probe: Probe, peer: Peer, **fields: Any) -> tuple[Id, Message]:
    """Returns the id and its REP."""
    passive, _ = req_rcvd(probe, peer, **fields)
    passive.call("rep", qpn=QPN)
    return passive, peer.expect("rep")


def disconnect(peer: Peer, last: Message, **fields: Any) -> Message:
    """Sends a DREQ to the id that sent `last`."""
    return peer.answer(last, "dreq", **{"qpn": QPN} | fields)


# The moves from a new id to each state of an exchange; ">" marks a message from the peer.
WAYS = {
    State.REQ_SENT: "req",
    State.MRA_REQ_RCVD: "req >mra",
    State.REP_RCVD: "req >rep",
    State.MRA_REP_SENT: "req >rep mra",
    State.REQ_RCVD: ">req",
    State.MRA_REQ_SENT: ">req mra",
    State.REP_SENT: ">req rep",
    State.MRA_REP_RCVD: ">req rep >mra",
    State.ESTABLISHED: ">req rep >rtu",
    State.DREQ_SENT: "req >rep rtu dreq",
    State.DREQ_RCVD: ">req rep >rtu >dreq",
    State.TIMEWAIT: ">req rep >rtu >dreq drep",
    State.SIDR_REQ_SENT: "sidr_req",
    State.SIDR_REQ_RCVD: ">sidr_req",
}


def in_every_state(probe: Probe, peer: Peer) -> dict[State, tuple[Id, Message]]:
    """Returns an id in each state, where it stays for minutes, and its ids as `Peer.answer` takes them."""
    listener = probe.listen(SERVICE)
    terms = {"qpn": QPN, "service": SERVICE, "remote_timeout": 26, "packet_life": 25, "timeout_ms": 600_000}
    terms_and_path = terms | path(peer.target, peer.address)
    ends = {}
    for state, way in WAYS.items():
        first, *rest = way.split()
        number = next(peer.numbers)
        if first == ">req":
            peer.request(SERVICE, local_id=number, qpn=number, local_timeout=26, ack_timeout=26)
        elif first == ">sidr_req":
            peer.send("sidr_req", local_id=number, service=SERVICE)
        if first[0] == ">":
            end = listener.next_request(Event[first[1:].upper()])
        else:
            (end := probe.create()).call(first, **terms_and_path)
        ids = {"tid": number, "local_id": end.call("show")["local_id"], "remote_id": number}
        fields: dict[str, Message] = {
            "mra": {"subject": first == ">req", "service_timeout": 26},
            "rep": {"qpn": number, "guid": GUID},
            "dreq": {"qpn": QPN},
        }
        for move in rest:
            if move[0] == ">":
                peer.answer(ids, move[1:], **fields.get(move[1:], {}))
                end.expect(Event[move[1:].upper()])
            else:
                end.call(move, qpn=QPN)
        ends[state] = end, ids
    listener.call("destroy")
    peer.sync()
    return ends


@contextmanager
def stage() -> Iterator[tuple[Probe, Peer]]:
    """Yields both ends, and afterwards answers the DREQs that would be resent into the next test."""
    with Peer() as peer:
        try:
            with Probe() as probe:
                yield probe, peer
        finally:
            peer.confirm_disconnects()
