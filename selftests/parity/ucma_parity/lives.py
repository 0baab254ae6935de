# SPDX-License-Identifier: GPL-2.0
"""The life of a connection on each transport, stopped at any point."""

from itertools import count

from lib import ucma
from lib.hca import A1, B2
from lib.network import A, B, W
from lib.rdma import PS_IB, PS_TCP, UD, RdmaProbe, address

TERMS = dict(responder_resources=2, initiator_depth=3, flow_control=1, retry_count=5, rnr_retry_count=6, srq=1)
# Between native addresses, other first bytes would be taken for a header.
ASKED = TERMS | dict(data=b"\0\0may I?", vendor_id=0x123456, attr_mod=7)
GRANTED = TERMS | dict(data=b"you may", uid=3, vendor_id=0x123456, attr_mod=5)

# A socket of siw may still hold an earlier one.
new_port = count(7000).__next__


class Life:
    """Its `stages` each yield their name and the id that is then in that state."""

    def __init__(self, play, on, datagrams=False, ipv6=False):
        self.play, self.on, self.datagrams = play, on, datagrams
        self.kind = UD | ({"ps": PS_IB} if on == "hca" else {}) if datagrams else {}
        self.host, port = {"rxe": B, "siw": W, "hca": A}[on], new_port()
        if on == "hca":
            space = PS_IB if datagrams else PS_TCP
            self.source, self.target = A1.address(space << 16), B2.address(space << 16 | port)
            self.path = ucma.packed_path(A1.gid, B2.gid, A1.lid, B2.lid)
        else:
            self.source, self.target = b"", address(self.host.ip6 if ipv6 else self.host.ip, port)
            self.path = ucma.packed_path(bytes(16), bytes(16))
        self.probe = play.enter_context(RdmaProbe()) if on == "siw" else None
        # On siw the destroy of an id that connects waits for the other end, which so goes first.
        self.client, self.server = play.open(), play.open()
        if datagrams:
            self.server.datagram_uids.add(GRANTED["uid"])

    def qp(self):
        """siw needs a real one."""
        if not self.probe:
            return {}
        return {"qp_num": self.probe.bound(W, address(W.ip)).with_qp(own=1).qp_num, "data": b""}

    def until(self, wanted):
        return next(end for name, end in self.stages() if name == wanted)

    def stages(self):
        self.listener = listener = self.server.create(self.host, uid=2, **self.kind)
        yield "idle", listener
        listener.call("BIND", addr=self.target)
        yield "bound", listener
        listener.call("LISTEN")
        yield "listening", listener
        self.active = active = self.client.resolved(self.target, source=self.source, **self.kind)
        yield "resolved", active
        if self.on == "hca":
            active.set(ucma.IB_PATH, self.path)
        else:
            active.call("RESOLVE_ROUTE", timeout=10_000)
        self.client.expect("ROUTE_RESOLVED")
        yield "routed", active
        self.passive = passive = active.connect(listener, **self.qp() | ASKED)
        yield "connecting", active
        yield "requested", passive
        passive.accept(**self.qp() | GRANTED)
        if self.datagrams or self.on == "siw":
            self.client.expect("ESTABLISHED")
        else:
            self.client.expect("CONNECT_RESPONSE")
            yield "accepted", passive
            yield "answered", active
            active.call("ACCEPT")
        if not self.datagrams:
            self.server.expect("ESTABLISHED")
        yield "established", active
        yield "serving", passive
        if not self.datagrams:
            active.call("DISCONNECT")
            self.server.expect("DISCONNECTED")
            yield "told", passive
            passive.errno("DISCONNECT")
            self.client.expect("DISCONNECTED")
            yield "disconnected", active


def look(end):
    """Makes every query."""
    end.attempt("QUERY_ROUTE")
    for option in ucma.QUERIES:
        end.attempt("QUERY", option=option)
    for state in range(7):
        end.attempt("INIT_QP_ATTR", qp_state=state)
