# SPDX-License-Identifier: GPL-2.0
"""Calls ib_cm's exports through the cm_probe module."""

import os
import select
from collections import defaultdict, deque
from enum import IntEnum
from typing import Any, Self

from .network import A, Host, gid
from .system import PATIENCE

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

type Fields = dict[str, Any]


def _parse(words: list[str]) -> Fields:
    fields: Fields = {}
    for key, value in (word.split("=") for word in words):
        fields[key] = bytes.fromhex(value[1:]) if value[0] == "x" else int(value)
    if "data" in fields:
        fields["data"] = fields["data"].rstrip(b"\0")
    return fields


def path(source: str, destination: str) -> Fields:
    return {"sgid": gid(source), "dgid": gid(destination)}


class Probe:
    """Closing it destroys its ids."""

    def __init__(self) -> None:
        self.fd = os.open("/dev/cm_probe", os.O_RDWR)
        self.partial = ""
        self.result: Fields | None = None
        # A request is filed under its listener; under 0 if that is a shared one.
        self.events: defaultdict[int, deque[Fields]] = defaultdict(deque)
        self.held_handlers_returned = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)

    def read(self, timeout: float) -> bool:
        if not select.select([self.fd], [], [], timeout)[0]:
            return False
        *lines, self.partial = (self.partial + os.read(self.fd, 1 << 16).decode()).split("\n")
        for kind, *words in map(str.split, lines):
            fields = _parse(words)
            if kind == "result":
                self.result = fields
            elif kind == "event":
                self.events[fields.get("listener", fields["id"])].append(fields)
            else:
                self.held_handlers_returned += 1
        return True

    def attempt(self, command: str, **args: int | str | bytes) -> Fields:
        """Returns the result of a command, with its return value as "ret"."""
        words = [f"{key}={'x' + value.hex() if isinstance(value, bytes) else value}" for key, value in args.items()]
        self.result = None
        os.write(self.fd, " ".join([command, *words]).encode())
        while self.result is None:
            self.read(PATIENCE)
        return self.result

    def call(self, command: str, **args: int | str | bytes) -> Fields:
        result = self.attempt(command, **args)
        assert result["ret"] == 0, f"{command}: {os.strerror(-result['ret'])}"
        return result

    def create(self, host: Host = A, **args: int) -> "Id":
        return Id(self, self.call("create", dev=host.device, **args)["id"])

    def listen(self, service: int, host: Host = A) -> "Id":
        listener = self.create(host)
        listener.call("listen", service=service)
        return listener


class Id:
    def __init__(self, probe: Probe, index: int) -> None:
        self.probe = probe
        self.index = index

    def call(self, command: str, **args: int | str | bytes) -> Fields:
        return self.probe.call(command, id=self.index, **args)

    def errno(self, command: str, **args: int | str | bytes) -> int:
        return -int(self.probe.attempt(command, id=self.index, **args)["ret"])

    @property
    def state(self) -> State:
        return State(self.call("show")["state"])

    def next_event(self) -> Fields:
        queue = self.probe.events[self.index]
        while not queue:
            if not self.probe.read(PATIENCE):
                raise TimeoutError("no event came")
        return queue.popleft()

    def expect(self, kind: Event) -> Fields:
        """Returns the next event, which must be of this kind."""
        event = self.next_event()
        assert event["type"] == kind, f"expected {kind.name}, got {Event(event['type']).name}: {event}"
        return event

    def next_request(self, kind: Event = Event.REQ) -> "Id":
        return Id(self.probe, self.expect(kind)["id"])

    def pending(self, wait: float = 0.2) -> list[Event]:
        """Returns the events that have come, or do so shortly, and were not expected yet."""
        while self.probe.read(wait):
            pass
        return [Event(event["type"]) for event in self.probe.events[self.index]]
