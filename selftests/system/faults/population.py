# SPDX-License-Identifier: GPL-2.0
"""Ids in every state at once. The *victims* are on host B, siw and the second adapter; their peers survive."""

import os
from contextlib import ExitStack
from dataclasses import dataclass

from lib import hca
from lib.apm import LapState
from lib.apm import address as ib_address
from lib.channel import Handle
from lib.ktap import equal
from lib.network import A, B
from lib.probe import Event, State
from lib.rdma import PS_TCP, UD, End, address
from lib.rdma import Event as RdmaEvent
from lib.rdma_scenes import SILENT

from .consumers import Exchange, IbProbe, RoceProbe, UcmFile
from .hosts import SIW, Rdma, new_port

# What the peer hears when the active end is destroyed, and when the passive one is.
SCRIPTS = {
    "req": (Event.REJ, Event.REJ),
    "req <mra": (Event.REJ, Event.REJ),
    "req <rep": (Event.REJ, Event.REJ),
    "req <rep mra": (Event.REJ, Event.REJ),
    "req <rep rtu": (Event.DREQ, Event.DREQ),
    "req <rep rtu dreq": (None, Event.DREP),
    "req <rep rtu dreq <drep": (None, None),
    "sidr_req": (None, Event.SIDR_REP),
}
LAP_SCRIPTS = {f"req <rep rtu {rest}": (Event.DREQ, Event.DREQ) for rest in ("", "lap", "lap <mra", "lap <apr")}
STAGES = {
    "requested": RdmaEvent.REJECTED,
    "accepted": RdmaEvent.REJECTED,
    "established": RdmaEvent.DISCONNECTED,
    "disconnected": None,
    "rejected": None,
}


@dataclass
class Victim:
    end: Handle
    scene: str
    survivor: Handle | None = None
    farewell: int | None = None

    def check_farewell(self):
        """An MRA that answered a repeat may come first."""
        if self.farewell is not None:
            while (kind := self.survivor.next_event()["type"]) != self.farewell:
                assert self.survivor.kinds(kind) is Event.MRA, f"{self.scene}: {self.survivor.kinds(kind).name}"


def exchanges(victim, survivor, scripts):
    listeners = {consumer: consumer.listen() for consumer in (victim, survivor)}
    victims = [Victim(victim.create(), "idle"), Victim(listeners[victim], "listening")]
    for script, (from_active, from_passive) in scripts.items():
        out = Exchange(victim, listeners[survivor], script)
        back = Exchange(survivor, listeners[victim], script)
        victims.append(Victim(out.active, f"active after {script}", out.passive, from_active))
        victims.append(Victim(back.passive, f"passive after {script}", back.active, from_passive))
    return victims


class Population(ExitStack):
    """`ib` has the victims of ib_cm and ucm, `rdma` those of rdma_cm, and `iwarp` those that have an iw_cm id too."""

    def __init__(self, *, adapters):
        super().__init__()
        self.ib, self.rdma, self.iwarp, self.victim_files, self.survivor_files = [], [], [], [], []
        self.callback(lambda: [self.close_file(file) for file in [*self.victim_files, *self.survivor_files]])
        try:
            self.add_ib_cm(adapters)
            self.add_rdma_cm(adapters)
        except BaseException:
            self.close()
            raise

    def close_file(self, file):
        (self.victim_files if file in self.victim_files else self.survivor_files).remove(file)
        os.close(file.fd)

    def pit(self, victim, peer, scripts):
        self.victim_files.append(victim)
        self.survivor_files.append(survivor := UcmFile(peer))
        self.ib += (victims := exchanges(victim, survivor, scripts))
        return victims

    def add_ib_cm(self, adapters):
        in_kernel = self.pit(RoceProbe(B), A, SCRIPTS)
        equal({it.end.call("show")["state"] for it in in_kernel}, set(State))
        self.pit(UcmFile(B), A, SCRIPTS)
        if adapters:
            in_kernel = self.pit(IbProbe(hca.B1), hca.A1, LAP_SCRIPTS)
            equal({it.end.call("show")["lap_state"] for it in in_kernel}, set(LapState))
            self.pit(UcmFile(hca.B1), hca.A1, LAP_SCRIPTS)

    def add_rdma_cm(self, adapters):
        probe = self.rdma_probe = Rdma()
        self.victim_files.append(probe)
        for stage, farewell in STAGES.items():
            active, passive = probe.connection(B, A, stage)
            self.rdma.append(Victim(active, f"active, {stage}", passive, farewell))
            active, passive = probe.connection(A, B, stage)
            self.rdma.append(Victim(passive, f"passive, {stage}", active, farewell))
            if stage != "accepted":
                self.iwarp += [Victim(end, stage) for end in probe.connection(SIW, SIW, stage)]
        self.rdma.append(Victim(probe.connection(B, A, "requested", **UD)[0], "asking for a QP"))
        self.rdma.append(Victim(probe.connection(A, B, "requested", **UD)[1], "asked for a QP"))

        there = address(A.ip, new_port())
        lonely = {
            "idle": probe.create(B),
            "bound": probe.bound(B, address(B.ip)),
            "listening everywhere": probe.listen(A, address("0.0.0.0", new_port())),
            "resolved": probe.resolved(there, B),
            "routed": probe.routed(there, B),
            "member": probe.bound(B, address(B.ip), **UD),
            "seeking": probe.create(B),
        }
        lonely["member"].call("join", addr=address("239.1.2.3"))
        lonely["member"].expect(RdmaEvent.MULTICAST_JOIN)
        lonely["seeking"].call("resolve_addr", src=address(B.ip), dst=address(SILENT, 1), timeout_ms=600_000)
        if adapters:
            lonely |= unanswered_queries(probe)
        self.rdma += [Victim(end, scene) for scene, end in lonely.items()]

    def rdma_ends(self, on=None):
        """Returns all that the probe has, or those on some devices. Newest first, as iWARP needs it."""
        ends = [End(self.rdma_probe, index) for index in range(self.rdma_probe.create().index, 0, -1)]
        shown = [(end, self.rdma_probe.attempt("show", id=end.index)) for end in ends]
        return [end for end, it in shown if it["ret"] == 0 and (on is None or it["device"].decode() in on)]


def unanswered_queries(probe):
    here = ib_address(hca.B1, PS_TCP << 16)
    for_path, for_service = probe.resolved(ib_address(hca.A1, PS_TCP << 16 | 1), source=here), probe.bound(A, here)
    with hca.Switch() as switch:
        for kind, end, command in (
            ("path_record", for_path, "resolve_route"),
            ("service_record", for_service, "resolve_ib_service"),
        ):
            switch.drop(kind)
            end.call(command, timeout_ms=600_000, service=1)
            assert switch.expect("sa").lost
    return {"asking for a path": for_path, "asking for a service": for_service}
