# SPDX-License-Identifier: GPL-2.0
"""An id on host A, with a scripted peer at the other end."""

import socket
import struct

from lib.network import A, B
from lib.rdma import PORT, PS_TCP
from lib.ucma import NAMES


def request(peer, port=PORT, **fields):
    """Sends a REQ with the header of rdma_cm."""
    ends = (bytes(12) + socket.inet_aton(host.ip) for host in (B, A))
    return peer.request(PS_TCP << 16 | port, data=struct.pack("!BBH16s16s", 0, 0x40, 999, *ends), **fields)


def accepted(listener, peer, **fields):
    """Returns the id and its REP."""
    request(peer, **fields)
    passive = listener.file.next_request()
    passive.accept()
    return passive, peer.expect("rep")


def connecting(file, peer):
    """Returns the id and its REQ."""
    active = file.routed()
    active.call("CONNECT", **active.offer())
    return active, peer.expect("req")


def kinds(file):
    return [NAMES[event["event"]] for event in file.drain()]
