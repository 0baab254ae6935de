# SPDX-License-Identifier: GPL-2.0
"""Connections with two paths between the software adapters, made through the apm_probe module."""

import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, Self

from . import rdma
from .channel import Channel, Fields, Handle
from .hca import A1, A2, B1, B2, Port, Switch, path
from .ktap import equal, includes
from .probe import QP_INIT, QP_RTR, QP_RTS, Event
from .system import SOAK, wait_until
from .ucm_abi import pack, unpack

RdmaEvent = IntEnum(  # type: ignore[misc]
    "RdmaEvent", {it.name: it.value for it in rdma.Event} | {"ALT_PATH_LOADED": 0x100, "ALT_PATH_ERROR": 0x101}
)
LOADED, NOT_LOADED = RdmaEvent(0x100), RdmaEvent(0x101)
LapState = IntEnum("LapState", "UNINIT IDLE SENT RCVD MRA_SENT MRA_RCVD", start=0)
Migration = IntEnum("Migration", "MIGRATED REARM ARMED", start=0)
MASK_AV, MASK_ALT_PATH, MASK_PATH_MIG_STATE = 1 << 7, 1 << 14, 1 << 18
RETRY_EXC_ERR, RESP_TIMEOUT_ERR = 12, 20
SERVICE = rdma.PS_IB << 16 | rdma.PORT
PRIMARY, ALTERNATE = path(A1, B1), path(A2, B2)
# A message is given up after about four seconds.
IMPATIENT = {"cm_timeout": 17, "cm_retries": 7}
ROUNDS = 1000 if SOAK else 100
PATHS = ("path", "alternate")


def address(port: Port, service: int = SERVICE) -> bytes:
    return rdma.ib_address(socket.inet_ntop(socket.AF_INET6, port.gid), service)


def rearming(source: Port, destination: Port, **changes: int) -> Fields:
    """Returns the attributes that arm a QP with the usual path between two ports."""
    where = {"alt_port_num": source.number, "alt_pkey_index": source.pkey_index, "alt_dlid": destination.lid}
    return where | {"alt_timeout": PRIMARY["packet_life_time"] + 1} | changes


class Probe(Channel):
    """Takes and gives paths as the fields of a struct ib_user_path_rec."""

    def __init__(self) -> None:
        super().__init__("apm_probe")

    def attempt(self, command: str, **args: Any) -> Fields:
        packed = {key: pack("ib_user_path_rec", args[key]) for key in PATHS if args.get(key)}
        return super().attempt(command, **{key: args[key] for key in args if key not in PATHS} | packed)

    def file(self, kind: str, fields: Fields) -> None:
        super().file(kind, fields | {key: unpack("ib_user_path_rec", fields[key]) for key in PATHS if key in fields})


class End(Handle[Probe]):
    def with_qp(self, **args: int) -> Self:
        self.call("create_qp", **args)
        return self

    def move_qp(self, *states: int) -> None:
        for state in states:
            self.call("qp_attr", state=state, apply=1)

    def flow(self, **awaited: int) -> Fields:
        """Returns the counts of the QP, with which nothing may have gone wrong."""
        counts = self.call("await", **awaited)
        includes(counts, status=0, out_of_sequence=0, notify_errno=0, calls_outside_hardirq=0)
        return counts


class IbEnd(End):
    kinds = Event

    @classmethod
    def on(cls, probe: Probe, port: Port) -> Self:
        return cls(probe, probe.call("create_ib", dev=port.device)["id"])

    @property
    def lap_state(self) -> LapState:
        return LapState(self.call("show")["lap_state"])


class RdmaEnd(End):
    kinds = RdmaEvent

    @classmethod
    def new(cls, probe: Probe) -> Self:
        return cls(probe, probe.call("create_rdma")["id"])

    @classmethod
    def listening(cls, probe: Probe) -> Self:
        listener = cls.new(probe)
        listener.call("listen", addr=address(B1))
        return listener

    @classmethod
    def querying(cls, probe: Probe, source: Port = A1, destination: Port = B1) -> Self:
        end = cls.new(probe)
        end.call("resolve_addr", src=address(source, SERVICE - rdma.PORT), dst=address(destination))
        end.expect(rdma.Event.ADDR_RESOLVED)
        # For a moment after a port has come up, ib_sa has no address for the administrator.
        wait_until(lambda: end.errno("resolve_route") != errno.EAGAIN, "the subnet administrator")
        return end

    @classmethod
    def routed(cls, probe: Probe) -> Self:
        end = cls.querying(probe)
        end.expect(rdma.Event.ROUTE_RESOLVED)
        return end

    def next_request(self) -> "RdmaEnd":
        return RdmaEnd(self.probe, self.expect(rdma.Event.CONNECT_REQUEST)["id"])


class Pair[E: End]:
    """An established connection from A1 to B1. Its other path is between the other two ports."""

    def __init__(self, active: E, passive: E) -> None:
        self.ends = self.active, self.passive = active, passive
        self.ports = A1, B1
        self.migrations = 0

    def spare_path(self, side: int) -> Fields:
        return path(self.ports[side].sibling, self.ports[1 - side].sibling)

    def start(self) -> Self:
        for end in self.ends:
            end.call("receive")
            end.call("send")
        return self

    def await_armed(self) -> None:
        """A QP is armed once it has heard that its peer is ready too."""
        for end in self.ends:
            end.flow(more=2)
            includes(end.call("query_qp"), path_mig_state=Migration.ARMED)

    def fail_over(self, side: int = 0) -> Port:
        """Pulls one of the cables in use, and returns its port once messages flow again."""
        pulled = self.ports[side]
        pulled.pull()
        self.migrations += 1
        self.ports = self.ports[0].sibling, self.ports[1].sibling
        for end, port in zip(self.ends, self.ports, strict=True):
            includes(end.flow(migrations=self.migrations, more=2), migrations=self.migrations)
            includes(end.call("query_qp"), port_num=port.number, path_mig_state=Migration.MIGRATED)
        return pulled

    def stop(self) -> int:
        """Returns how many messages were sent, each of which must have arrived once."""
        for end in self.ends:
            end.call("send", on=0)
            end.flow()
        active, passive = (end.flow() for end in self.ends)
        equal((active["sent"], passive["sent"]), (passive["received"], active["received"]))
        return int(active["sent"] + passive["sent"])


class IbPair(Pair[IbEnd]):
    def __init__(self, probe: Probe, *, qps: bool = False, **req: Any) -> None:
        listener, active = IbEnd.on(probe, B1), IbEnd.on(probe, A1)
        listener.call("listen", service=SERVICE)
        if qps:
            active.with_qp()
        # In one direction, the sequence numbers wrap around early on.
        active.call("req", **{"service": SERVICE, "path": PRIMARY, "alternate": ALTERNATE, "psn": 0xFFFFFC} | req)
        self.request = listener.expect(Event.REQ)
        passive = IbEnd(probe, self.request["id"])
        if qps:
            passive.with_qp()
        passive.call("rep", psn=77)
        active.expect(Event.REP)
        for end in (active, passive) if qps else ():
            end.move_qp(QP_INIT, QP_RTR, QP_RTS)
        active.call("rtu")
        passive.expect(Event.RTU)
        listener.call("destroy")
        super().__init__(active, passive)

    def rearm(self, side: int = 0) -> None:
        asking, asked = self.ends[side], self.ends[1 - side]
        asking.call("lap", alternate=self.spare_path(side))
        asked.expect(Event.LAP)
        asked.move_qp(QP_RTS)
        asked.call("apr")
        includes(asking.expect(Event.APR), status=0)
        asking.move_qp(QP_RTS)
        self.await_armed()

    def disconnect(self) -> None:
        self.active.call("dreq")
        self.passive.expect(Event.DREQ)
        self.passive.call("drep")
        self.active.expect(Event.DREP)


class RdmaPair(Pair[RdmaEnd]):
    """rdma_cm manages both QPs. With `migrating`, there are two paths and both ends hear of new ones."""

    def __init__(self, probe: Probe, *, migrating: bool = True, alternate: Fields = ALTERNATE) -> None:
        listener, active = RdmaEnd.listening(probe), RdmaEnd.routed(probe)
        if migrating:
            listener.call("set_alt_path")
            active.call("set_alt_path", alternate=alternate)
        active.with_qp(managed=1).call("connect")
        passive = listener.next_request()
        passive.with_qp(managed=1).call("accept")
        for end in (active, passive):
            end.expect(rdma.Event.ESTABLISHED)
        listener.call("destroy")
        super().__init__(active, passive)

    def rearm(self, side: int = 0) -> None:
        self.ends[side].call("set_alt_path", alternate=self.spare_path(side))
        for end in self.ends:
            includes(end.expect(LOADED), status=0)
        self.await_armed()

    def disconnect(self) -> None:
        self.active.call("disconnect")
        self.passive.expect(rdma.Event.DISCONNECTED)
        self.passive.call("disconnect")
        self.active.expect(rdma.Event.DISCONNECTED)


@contextmanager
def stage() -> Iterator[tuple[Probe, Switch]]:
    """The fabric is repaired before the ids go, so that their last messages get through."""
    with Probe() as probe, Switch() as switch:
        yield probe, switch
