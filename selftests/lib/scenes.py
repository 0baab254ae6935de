# SPDX-License-Identifier: GPL-2.0
"""Brings an id on host A into a state, with a scripted peer at the other end."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .network import A, B
from .peer import Message, Peer
from .probe import Event, Id, Probe, path

SERVICE = 0x1234
QPN = 0x77
WINDOW = 128
A_TO_B = path(A.ip, B.ip)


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


@contextmanager
def stage() -> Iterator[tuple[Probe, Peer]]:
    """Yields both ends, and afterwards answers the DREQs that would be resent into the next test."""
    with Peer() as peer:
        try:
            with Probe() as probe:
                yield probe, peer
        finally:
            peer.confirm_disconnects()
