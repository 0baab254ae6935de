# SPDX-License-Identifier: GPL-2.0
"""A scripted remote connection manager: RoCE v2 over a plain UDP socket on host B."""

import itertools
import socket
import struct
import sys
import zlib
from contextlib import ExitStack
from typing import Any, Self

from . import mad
from .network import A, B, gid
from .system import PATIENCE, loaded_cm, parameters

PORT = 4791
GUID = 0x1122334455667788
# A base and a datagram transport header, for a send from QP 1 to QP 1.
HEADERS = struct.pack("!BBHIIII", 0x64, 0, 0xFFFF, 1, 0, 0x80010000, 1)
MARKERS = 0xF0000000
IP_MTU_DISCOVER, IP_PMTUDISC_DO, IP_TRANSPARENT, SO_RCVBUFFORCE, UDP_NO_CHECK6_RX = 10, 2, 19, 33, 102

type Message = dict[str, Any]


class Peer:
    """Host B must have no RDMA device, which would own the port.

    A script is slow and expects each message once, so our ib_cm keeps to the fixed timing meanwhile.
    """

    serials = itertools.count(1)

    def __init__(self, address: str = B.ip) -> None:
        self.serial = next(self.serials)
        self.undo = ExitStack()
        self.address = address
        self.ipv6 = ":" in address
        self.target = A.ip6 if self.ipv6 else A.ip
        with B.entered():
            self.socket = socket.socket(socket.AF_INET6 if self.ipv6 else socket.AF_INET, socket.SOCK_DGRAM)
        # This makes the IPv4 id zero; the checksum of RoCE covers it.
        self.socket.setsockopt(socket.IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO)
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
        self.socket.setsockopt(socket.IPPROTO_UDP, UDP_NO_CHECK6_RX, 1)
        # With an address that B does not have, the peer can send but cannot be found.
        self.socket.setsockopt(socket.IPPROTO_IP, IP_TRANSPARENT, 1)
        self.socket.setsockopt(socket.IPPROTO_IP, socket.IP_RECVTOS, 1)
        if self.ipv6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVTCLASS, 1)
        self.socket.bind((address, PORT))
        self.numbers = itertools.count(0x1000)
        self.log: list[Message] = []
        # That in the IP header of the latest message.
        self.traffic_class = 0

    def __enter__(self) -> Self:
        if loaded_cm() == "rust":
            self.undo.enter_context(parameters("ib_cm", early_resend=0))
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()
        self.undo.close()

    def _icrc(self, payload: bytes) -> bytes:
        """Fields that may change on the way count as all ones."""
        length = 8 + len(payload) + 4
        source, target = gid(self.address), gid(self.target)
        if self.ipv6:
            ip = struct.pack("!IHBB", 0x6FFFFFFF, length, 17, 0xFF) + source + target
        else:
            ip = struct.pack("!BBHHHBBH", 0x45, 0xFF, 20 + length, 0, 0x4000, 0xFF, 17, 0xFFFF)
            ip += source[12:] + target[12:]
        udp = struct.pack("!HHHH", PORT, PORT, length, 0xFFFF)
        return struct.pack("<I", zlib.crc32(b"\xff" * 8 + ip + udp + payload[:4] + b"\xff" + payload[5:]))

    def packet(self, datagram: bytes) -> bytes:
        payload = HEADERS + datagram
        return payload + self._icrc(payload)

    def send_bytes(self, datagram: bytes) -> None:
        self.socket.sendto(self.packet(datagram), (self.target, PORT))

    def send(self, kind: str, **fields: Any) -> Message:
        datagram = mad.encode(kind, **fields)
        # In a reserved field, so that a request is no copy of an earlier peer's with the same ids.
        self.send_bytes(datagram[:18] + self.serial.to_bytes(2) + datagram[20:])
        return fields | {"kind": kind}

    def resend(self, message: Message) -> None:
        self.send(**message)

    def request(self, service: int, **fields: Any) -> Message:
        """Sends a sound REQ from a new id and QP."""
        number = next(self.numbers)
        sound: Message = {"tid": number, "local_id": number, "qpn": number, "guid": GUID, "service": service}
        sound |= {"sgid": gid(self.address), "dgid": gid(self.target), "slid": 0xFFFF, "dlid": 0xFFFF}
        sound |= {"pkey": 0xFFFF, "mtu": 3, "hop_limit": 64, "ack_timeout": 24}
        sound |= {"local_timeout": 24, "remote_timeout": 24, "cm_retries": 15}
        return self.send("req", **sound | fields)

    def accept(self, req: Message, **fields: Any) -> Message:
        number = next(self.numbers)
        return self.answer(req, "rep", **{"local_id": number, "qpn": number, "guid": GUID} | fields)

    def withdraw(self, req: Message) -> None:
        """Gives up on a REQ of our own."""
        self.send("rej", local_id=req["local_id"], subject=2, reason=4, info_len=8, info=GUID.to_bytes(8))

    def answer(self, message: Message, kind: str, **fields: Any) -> Message:
        """Sends a message with the ids of one that was received."""
        ids = {"tid": message["tid"], "remote_id": message["local_id"]}
        if kind != "sidr_rep":
            ids["local_id"] = message.get("remote_id", 0)
        return self.send(kind, **ids | fields)

    def receive(self, timeout: float = PATIENCE) -> Message:
        self.socket.settimeout(timeout)
        packet, ((_, _, traffic_class),), _, _ = self.socket.recvmsg(2048, socket.CMSG_SPACE(4))
        self.traffic_class = int.from_bytes(traffic_class, sys.byteorder)
        message = mad.decode(packet[len(HEADERS) : -4]) | {"to_qp": int.from_bytes(packet[5:8])}
        self.log.append(message)
        return message

    def expect(self, kind: str) -> Message:
        """Returns the next message, which must be of this kind."""
        message = self.receive()
        assert message["kind"] == kind, f"expected a {kind}, got {message}"
        return message

    def sync(self) -> list[Message]:
        """Waits until all that was sent has been dealt with, and returns what came meanwhile.

        A DREQ for no id is answered, and takes the slowest way through the manager.
        """
        marker = self.send("dreq", local_id=MARKERS + next(self.numbers))["local_id"]
        others = []
        while (message := self.receive()).get("remote_id") != marker:
            others.append(message)
        return others

    def expect_nothing(self) -> None:
        messages = self.sync()
        assert not messages, messages

    def confirm_disconnects(self) -> None:
        """Sends a DREP for every DREQ that has ever come."""
        self.sync()
        for message in self.log:
            if message["kind"] == "dreq":
                self.answer(message, "drep")
        self.sync()
