# SPDX-License-Identifier: GPL-2.0
"""Calls rdma_cm's exports through the rdma_probe module."""

import os
import socket
import struct
from enum import IntEnum
from functools import cache
from typing import Any

from .channel import Channel, Fields, Handle
from .network import A, B, Host

Event = IntEnum(
    "Event",
    "ADDR_RESOLVED ADDR_ERROR ROUTE_RESOLVED ROUTE_ERROR CONNECT_REQUEST CONNECT_RESPONSE CONNECT_ERROR UNREACHABLE "
    "REJECTED ESTABLISHED DISCONNECTED DEVICE_REMOVAL MULTICAST_JOIN MULTICAST_ERROR ADDR_CHANGE TIMEWAIT_EXIT "
    "ADDRINFO_RESOLVED ADDRINFO_ERROR",
    start=0,
)
QpState = IntEnum("QpState", "RESET INIT RTR RTS SQD SQE ERR", start=0)
PS_IPOIB, PS_TCP, PS_UDP, PS_IB = 0x002, 0x106, 0x111, 0x13F
UD = {"ps": PS_UDP, "qp_type": 4}
AF_IB = 27
NODE_IB_CA, NODE_RNIC = 1, 4
COMM_EST = 4
PORT = 7000
# Made-up QP numbers start here, far from those of the devices.
MADE_UP_QPN = 0x800000
# As an ACK timeout, it keeps TIMEWAIT_EXIT away for more than a minute.
LONG_TIMEWAIT = 25


def mask(*events: Event) -> int:
    return sum(1 << event for event in events)


def address(ip: str, port: int = 0, *, scope: int = 0, flow: int = 0) -> bytes:
    """Returns a struct sockaddr_in or sockaddr_in6."""
    if ":" not in ip:
        return struct.pack("H", socket.AF_INET) + port.to_bytes(2) + socket.inet_aton(ip) + bytes(8)
    head = struct.pack("H", socket.AF_INET6) + port.to_bytes(2) + flow.to_bytes(4)
    return head + socket.inet_pton(socket.AF_INET6, ip) + struct.pack("I", scope)


def ib_address(gid: str, service: int = 0, *, service_mask: int = 2**64 - 1, pkey: int = 0xFFFF) -> bytes:
    """Returns a struct sockaddr_ib."""
    raw = socket.inet_pton(socket.AF_INET6, gid)
    return struct.pack("H", AF_IB) + struct.pack("!HI16sQQQ", pkey, 0, raw, service, service_mask, 0)


def port_offset(sockaddr: bytes) -> int:
    return 30 if sockaddr[0] == AF_IB else 2


def port_of(sockaddr: bytes) -> int:
    return int.from_bytes(sockaddr[port_offset(sockaddr) :][:2]) if sockaddr else 0


@cache
def namespace_fd(name: str | None) -> int:
    return os.open(f"/run/netns/{name}" if name else "/proc/self/ns/net", os.O_RDONLY)


def let_go_of_namespace(host: Host) -> None:
    """It is kept open from its first id on, and so would outlast its deletion."""
    os.close(namespace_fd(host.namespace))
    namespace_fd.cache_clear()


class RdmaProbe(Channel):
    def __init__(self) -> None:
        super().__init__("rdma_probe")

    def create(self, host: Host = A, **args: Any) -> "End":
        return End(self, self.call("create", **{"netns": namespace_fd(host.namespace)} | args)["id"])

    def bound(self, host: Host = A, at: bytes | None = None, **args: Any) -> "End":
        end = self.create(host, **args)
        end.call("bind", addr=at or address(host.ip, PORT))
        return end

    def listen(self, host: Host = B, at: bytes | None = None, **args: Any) -> "End":
        listener = self.bound(host, at, **args)
        listener.call("listen")
        return listener

    def resolved(self, to: bytes | None = None, host: Host = A, source: bytes | None = None, **args: Any) -> "End":
        end = self.create(host, **args)
        end.errno("set_ack_timeout", value=LONG_TIMEWAIT)
        end.resolve_addr(to or address(B.ip, PORT), source)
        return end

    def routed(self, to: bytes | None = None, host: Host = A, source: bytes | None = None, **args: Any) -> "End":
        end = self.resolved(to, host, source, **args)
        end.resolve_route()
        return end


class End(Handle[RdmaProbe]):
    kinds = Event
    has_qp = False
    request: Fields

    def resolve_addr(self, to: bytes, source: bytes | None = None) -> None:
        self.call("resolve_addr", dst=to, **({"src": source} if source else {}))
        self.expect(Event.ADDR_RESOLVED)

    def resolve_route(self) -> None:
        self.call("resolve_route")
        self.expect(Event.ROUTE_RESOLVED)

    def with_qp(self, **args: int) -> "End":
        self.qp_num = self.call("create_qp", **args)["qp_num"]
        self.has_qp = not args.get("own")
        return self

    def _offer(self, args: Fields) -> Fields:
        return {"qp_num": getattr(self, "qp_num", MADE_UP_QPN + self.index)} | args

    def connect(self, listener: "End", **args: Any) -> "End":
        """Returns the passive end, whose `request` is the event."""
        self.call("connect", **self._offer(args))
        return listener.next_request()

    def next_request(self) -> "End":
        event = self.expect(Event.CONNECT_REQUEST)
        passive = End(self.probe, event["id"])
        passive.request = event
        return passive

    def accept(self, **args: Any) -> None:
        self.call("accept", **self._offer(args))

    def finish(self, passive: "End") -> tuple[Fields, Fields]:
        """Completes an accepted connection, and returns the events that tell each end."""
        event = self.expect(Event.ESTABLISHED if self.has_qp else Event.CONNECT_RESPONSE)
        if not self.has_qp:
            self.call("accept", bare=1)
        return event, passive.expect(Event.ESTABLISHED)

    def join(self, listener: "End") -> "End":
        """Connects all the way and returns the passive end, which has a QP if this one has."""
        passive = self.connect(listener)
        (passive.with_qp() if self.has_qp else passive).accept()
        self.finish(passive)
        return passive

    def move_qp(self, *states: QpState) -> None:
        """Does what a consumer must do for a QP of its own."""
        for state in states:
            self.call("init_qp_attr", state=int(state), apply=1)

    def completions(self, count: int = 1) -> list[Fields]:
        """Waits for successful completions of this end's QP, and consumes them."""
        everyones = self.probe.others["completion"]
        while len(own := [it for it in everyones if it["id"] == self.index]) < count:
            if not self.probe.read(self.probe.patience):
                raise TimeoutError(f"{len(own)} of {count} completions came")
        for completion in own[:count]:
            assert completion["status"] == 0, completion
            everyones.remove(completion)
        return own[:count]
