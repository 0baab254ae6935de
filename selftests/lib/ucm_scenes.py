# SPDX-License-Identifier: GPL-2.0
"""Brings a ucm handle on host A into a state, with a scripted peer at the other end."""

import os
import traceback
from collections.abc import Callable
from typing import Any

from .network import A, B, Host
from .peer import Message, Peer
from .system import sh
from .ucm import Event, File, path
from .ucm_abi import Fields

SERVICE = 0x1234
QPN = 0x77
A_TO_B = path(A.ip, B.ip)
REQ: Fields = {"service_id": SERVICE, "qpn": QPN, "qp_type": 2, "primary_path": A_TO_B, "max_cm_retries": 15}
SIDR_REQ: Fields = {"service_id": SERVICE, "timeout_ms": 600_000, "path": A_TO_B}
# A second device beside A, which leads nowhere.
SPARE = Host("rxe9", "d0", "10.0.9.1", "fd09::1")


def req_sent(file: File, peer: Peer, uid: int = 0, **fields: Any) -> tuple[int, Message]:
    active = file.create(uid)
    file.call("SEND_REQ", id=active, **REQ | fields)
    return active, peer.expect("req")


def rep_rcvd(file: File, peer: Peer, **fields: Any) -> tuple[int, Message]:
    """Returns the handle and the peer's REP."""
    active, req = req_sent(file, peer, **fields)
    rep = peer.accept(req)
    file.expect(Event.REP)
    return active, rep


def connected(file: File, peer: Peer, **fields: Any) -> tuple[int, Message]:
    """Returns the active handle and its RTU."""
    active, _ = rep_rcvd(file, peer, **fields)
    file.call("SEND_RTU", id=active)
    return active, peer.expect("rtu")


def req_rcvd(file: File, peer: Peer, **fields: Any) -> tuple[int, Message]:
    """Returns the handle and the peer's REQ. The listener is gone."""
    listener = file.listen(SERVICE)
    req = peer.request(SERVICE, **fields)
    passive = file.expect(Event.REQ)["id"]
    file.destroy(listener)
    return passive, req


def rep_sent(file: File, peer: Peer, **fields: Any) -> tuple[int, Message]:
    passive, _ = req_rcvd(file, peer, **fields)
    file.call("SEND_REP", id=passive, qpn=QPN)
    return passive, peer.expect("rep")


def sidr_request(peer: Peer, **fields: Any) -> Message:
    number = next(peer.numbers)
    return peer.send("sidr_req", tid=number, local_id=number, service=SERVICE, pkey=0xFFFF, **fields)


def reload(parameters: str = "") -> None:
    """At unload, the module warns of any handle that is left."""
    sh(f"rmmod ib_ucm; modprobe ib_ucm {parameters}")


def in_child(check: Callable[[], None]) -> None:
    """Runs `check` in a forked process."""
    child = os.fork()
    if not child:
        try:
            check()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0, "the check in the child failed"
