# SPDX-License-Identifier: GPL-2.0
"""A peer for siw on a plain TCP socket: just enough of MPA revision 2 to set up a connection."""

import socket
import struct

_REQUEST, _REPLY = b"MPA ID Req Frame", b"MPA ID Rep Frame"
_HEADER = struct.Struct("!16sHH")
_ENHANCED_REVISION_2 = 0x1002
_REJECTED = 0x2000
_PEER_TO_PEER = _READY_BY_WRITE = 0x8000


def _frame(key: bytes, data: bytes, ird: int = 1, ord: int = 1) -> bytes:
    return _HEADER.pack(key, _ENHANCED_REVISION_2, 4 + len(data)) + struct.pack("!HH", ird, ord) + data


def request(data: bytes, *, speaks_first: bool = False) -> bytes:
    """With `speaks_first`, the connection stands only once we have sent a first message."""
    return _frame(_REQUEST, data, 1 | _PEER_TO_PEER, 1 | _READY_BY_WRITE) if speaks_first else _frame(_REQUEST, data)


def reply(data: bytes) -> bytes:
    return _frame(_REPLY, data)


def short_rejection(length: int) -> bytes:
    """Has fewer bytes of private data than the four that revision 2 begins with."""
    return _HEADER.pack(_REPLY, _ENHANCED_REVISION_2 | _REJECTED, length) + bytes(length)


def rejection(data: bytes) -> bytes:
    return short_rejection(4 + len(data))[: _HEADER.size + 4] + data


def receive(stream: socket.socket) -> bytes | None:
    """Returns the private data of the next frame, or None if we are rejected or hung up on."""

    def exactly(length: int) -> bytes:
        data = b""
        while len(data) < length:
            if not (part := stream.recv(length - len(data))):
                raise ConnectionResetError
            data += part
        return data

    try:
        _, flags, length = _HEADER.unpack(exactly(_HEADER.size))
        return None if flags & _REJECTED else exactly(length)[4:]
    except ConnectionResetError:
        return None
