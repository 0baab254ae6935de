# SPDX-License-Identifier: GPL-2.0
"""Calls ib_cm's exports through the cm_probe module."""

from enum import IntEnum

from .channel import Channel, Fields, Handle
from .network import A, Host, gid

State = IntEnum(
    "State",
    "IDLE LISTEN REQ_SENT REQ_RCVD MRA_REQ_SENT MRA_REQ_RCVD REP_SENT REP_RCVD MRA_REP_SENT MRA_REP_RCVD "
    "ESTABLISHED DREQ_SENT DREQ_RCVD TIMEWAIT SIDR_REQ_SENT SIDR_REQ_RCVD",
    start=0,
)
Event = IntEnum(
    "Event",
    "REQ_ERROR REQ REP_ERROR REP RTU USER_ESTABLISHED DREQ_ERROR DREQ DREP TIMEWAIT_EXIT MRA REJ "
    "LAP_ERROR LAP APR SIDR_REQ_ERROR SIDR_REQ SIDR_REP",
    start=0,
)
QP_RC, QP_UC, QP_UD, QP_XRC_INI, QP_XRC_TGT = 2, 3, 4, 9, 10
QP_INIT, QP_RTR, QP_RTS = 1, 2, 3
PATH_MIG = 6


def path(source: str, destination: str) -> Fields:
    return {"sgid": gid(source), "dgid": gid(destination)}


class Probe(Channel):
    def __init__(self) -> None:
        super().__init__("cm_probe")

    @property
    def held_handlers_returned(self) -> int:
        return len(self.others["returning"])

    def create(self, host: Host = A, **args: int) -> "Id":
        return Id(self, self.call("create", dev=host.device, **args)["id"])

    def listen(self, service: int, host: Host = A) -> "Id":
        listener = self.create(host)
        listener.call("listen", service=service)
        return listener


class Id(Handle[Probe]):
    kinds = Event

    @property
    def state(self) -> State:
        return State(self.call("show")["state"])

    def next_request(self, kind: Event = Event.REQ) -> "Id":
        return Id(self.probe, self.expect(kind)["id"])
