# SPDX-License-Identifier: GPL-2.0
"""Brings the ids of rdma_probe into a state."""

from typing import Any

from .network import A, B, Host, gid
from .rdma import PORT, End, Event, RdmaProbe, address

SILENT = "10.0.0.99"
LIFE = ("requested", "accepted", "established", "disconnected", "rejected")


def connection(
    probe: RdmaProbe, until: str, *, host: Host = B, qps: bool = False, port: int = PORT, **kind: Any
) -> tuple[End, End]:
    """Returns the active and the passive end of a connection to `host` that has come so far in LIFE.

    Without QPs, the active end of an accepted connection has not sent its RTU.
    """
    listener = probe.listen(host, address(host.ip, port), **kind)
    return carry_on(probe.routed(address(host.ip, port), **kind), listener, until, qps=qps)


def carry_on(active: End, listener: End, until: str, *, qps: bool = False) -> tuple[End, End]:
    """As `connection`, for an id that has its route."""
    passive = (active.with_qp() if qps else active).connect(listener)
    if qps:
        passive.with_qp()
    if until == "rejected":
        passive.call("reject")
        active.next_event()
    elif until != "requested":
        passive.accept()
    if until in ("established", "disconnected"):
        active.finish(passive)
    if until == "disconnected":
        hang_up(active, passive)
    return active, passive


def hang_up(first: End, second: End) -> None:
    first.call("disconnect")
    second.expect(Event.DISCONNECTED)
    second.call("disconnect")
    first.expect(Event.DISCONNECTED)


def querying(probe: RdmaProbe) -> End:
    """Returns an id that looks for a host that does not exist."""
    end = probe.create()
    end.call("resolve_addr", src=address(A.ip), dst=address(SILENT, PORT))
    return end


def header(source: str = B.ip, target: str = A.ip, version: int = 0, ip_version: int = 4) -> bytes:
    """Returns the private data of a request from port 6000 that says hello."""
    ends = (gid(ip) if ":" in ip else bytes(12) + gid(ip)[12:] for ip in (source, target))
    return bytes([version, ip_version << 4]) + (6000).to_bytes(2) + b"".join(ends) + b"hello"
