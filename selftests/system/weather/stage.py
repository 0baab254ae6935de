# SPDX-License-Identifier: GPL-2.0
"""Plays one scene. The public methods of Stage are the steps that its script can have."""

import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from lib.system import PATIENCE

from .blows import BLOWS, Blow
from .causes import Causes, recorded
from .changes import CHANGES
from .machines import NAMESPACES, Machine, Subnet, Switch
from .scenes import ENDS, Scene

# Makes an object in the guest that has some stack.
type Maker = Callable[..., Any]
type Tally = Counter[str]

TRACE = bool(os.environ.get("TRACE"))
PORT, BYSTANDER_PORT, LAST_PORT = 7000, 7100, 7200
# A QP number that is in use would look stale, so each actor of a host has its own.
FIRST_QP = {"program": 1 << 20, "client": 2 << 20, "server": 3 << 20, "last": 4 << 20}
# Windows let only some ids get as far as a step that is held. At least these do.
VANGUARD = 16

new_subnet = count(1).__next__
# Making devices takes much CPU, which the scenes that are playing need more. So each guest sets up one at a time.
stagehands: dict[Maker, threading.Lock] = {}


@dataclass(frozen=True)
class Pace:
    """In seconds."""

    # How long a state lasts before the blow: enough for a resend, and so for an MRA.
    dwell: float
    # A spell that every id should outlast.
    passing: float
    # One that no unanswered message does. For hundreds of ids it is twice that, as they share a window.
    lasting: float
    # How long the end of that may go unnoticed: an id that has had an MRA resends once in 69 s.
    aftermath: float


DEFAULT_TIMEOUTS = Pace(dwell=6, passing=12, lasting=90, aftermath=80)
SHORT_TIMEOUTS = Pace(dwell=1, passing=2, lasting=24, aftermath=10)
# This rdma_cm.response_timeout gives up after 21 s instead of 74.
SHORT_RESPONSE_TIMEOUT = 18


@dataclass
class Outcome:
    # What became of the ids of each end. One that was killed has no entry.
    ids: dict[str, Tally] = field(default_factory=dict)
    # What became of the calls between each end and the bystander, both ways.
    bystander: dict[str, Tally] = field(default_factory=dict)
    # What became of a new connection between the ends, once all had cleared up.
    afterwards: Tally = field(default_factory=Counter)
    # The messages that each host has resent, by kind.
    resends: dict[str, Tally] = field(default_factory=dict)
    # The seconds that each pair of connections took, with the change between them.
    spans: list[float] = field(default_factory=list)
    # From the first blow to the end of the script.
    seconds: float = 0
    # What rdma-cm has recorded in this guest.
    causes: Causes = field(default_factory=dict)


class End:
    def __init__(self, role: str, subnet: Subnet, machine: Machine) -> None:
        self.role, self.subnet, self.machine = role, subnet, machine
        self.address = subnet.address(1 + list(NAMESPACES).index(role))
        self.mac = subnet.host(role).mac
        # Whether its program is alive and not stopped.
        self.answers = False

    def start(self, *commands: str) -> None:
        self.machine.start("program", FIRST_QP["program"])
        self.answers = True
        self.tell(*commands)
        self.tally()

    def tell(self, *commands: str) -> None:
        self.machine.tell("program", *commands)

    def tally(self, actor: str = "program") -> Tally:
        return Counter(self.machine.tally(actor))

    def pin(self, other: "End") -> None:
        self.machine.ip(f"neigh replace {other.address} lladdr {other.mac} dev LINK nud permanent")

    def forget(self, other: "End") -> None:
        self.machine.ip(f"neigh flush to {other.address} dev LINK nud all")


def watch(look: Callable[[], list[Tally]], done: Callable[[list[Tally]], bool], quiet: float) -> bool:
    """Waits until the tallies are `done`, unless they stay as they are for `quiet` seconds."""
    seen, changed, pause = None, 0.0, 0.1
    while not done(tallies := look()):
        if tallies != seen:
            seen, changed = tallies, time.monotonic()
        elif time.monotonic() > changed + quiet:
            return False
        time.sleep(pause := min(2, 1.5 * pause))
    return True


def all_over(tallies: list[Tally]) -> bool:
    return not any(it["open"] for it in tallies)


class Stage:
    def __init__(self, scene: Scene, makers: Mapping[str, Maker], pace: Pace) -> None:
        """`makers` has an entry for each end and for the bystander."""
        self.scene, self.makers, self.pace = scene, makers, pace
        self.subnet = Subnet(new_subnet(), scene.ipv6)
        self.ends: dict[str, End] = {}
        self.blows: list[Blow] = []
        self.resolving = False
        self.spans: list[float] = []
        # After so long without an event, none will come.
        self.quiet = pace.lasting * (1 if scene.ids == 1 else 2)

    def play(self) -> Outcome:
        with ExitStack() as props:
            with stagehands.setdefault(self.makers["bystander"], threading.Lock()):
                self._trace("set up")
                self._build(props)
            struck = None
            for step, *arguments in self.scene.script:
                self._trace(step, *arguments)
                struck = struck or (time.monotonic() if step == "strike" else None)
                getattr(self, step)(*arguments)
            self._trace("take stock")
            seconds = time.monotonic() - struck if struck else 0
            return replace(self._take_stock(), seconds=seconds)

    def _trace(self, *words: object) -> None:
        if TRACE:
            what = " ".join(map(str, words))
            sys.stderr.write(f"[{time.monotonic():7.1f}] {self.subnet.number} {self.scene.name}: {what}\n")

    def _build(self, props: ExitStack) -> None:
        guests = set(self.makers.values())
        for make in guests:
            props.callback(make(Switch, self.subnet, len(guests) > 1).close)
        for role, make in self.makers.items():
            self.ends[role] = End(role, self.subnet, make(Machine, self.subnet, role))
            props.callback(self.ends[role].machine.close)
        self.client, self.server, self.bystander = (self.ends[it] for it in NAMESPACES)
        qps = ["qps"] * self.scene.qps
        self.client.start("hold hang_up", *qps)
        self.server.start(f"listen {self.server.address} {PORT} {self.scene.ids} {self.scene.backlog}", *qps)
        for role in self.scene.surviving:
            self._befriend(self.ends[role])

    def _befriend(self, end: End) -> None:
        """Makes the bystander and `end` call each other. On both hosts, the actor has the name of that end."""
        port, name = BYSTANDER_PORT + ENDS.index(end.role), end.role
        end.machine.ip(f"route add {self.bystander.address} dev LINK")
        pairs = ((end, self.bystander), (self.bystander, end))
        for here, there in pairs:
            here.pin(there)
            here.machine.start(name, FIRST_QP[name])
            here.machine.tell(name, f"listen {here.address} {port} 1 0")
            here.tally(name)
        for here, there in pairs:
            here.machine.tell(name, f"call {there.address} {port}")

    def _tallies(self) -> list[Tally]:
        return [end.tally() for end in (self.client, self.server) if end.answers]

    def _expect(self, end: End, key: str, number: int) -> None:
        if not watch(lambda: [end.tally()], lambda it: it[0][key] >= number, PATIENCE):
            raise TimeoutError(f"the {end.role} has not got {number} {key}, but {dict(end.tally())}")

    def _take_stock(self) -> Outcome:
        outcome = Outcome(ids={role: self.ends[role].tally() for role in ENDS if self.ends[role].answers})
        outcome.spans = self.spans
        outcome.causes = recorded(self.subnet)
        for role in ENDS:
            # The C stack counts a message only when its exchange ends.
            self.ends[role].machine.kill("program")
        for role in self.scene.surviving:
            outcome.bystander[role] = self._part_from(self.ends[role])
        outcome.resends = {role: end.machine.resends() for role, end in self.ends.items()}
        outcome.afterwards = self._connect_anew()
        return outcome

    def _part_from(self, end: End) -> Tally:
        both = (end, self.bystander)
        for it in both:
            it.machine.tell(end.role, "rest")
        # A call is over, one way or the other, after its turns.
        watch(lambda: [it.tally(end.role) for it in both], all_over, self.pace.passing + self.pace.dwell + 5)
        calls = end.tally(end.role) + self.bystander.tally(end.role)
        for it in both:
            it.machine.kill(end.role)
        return calls

    def _connect_anew(self) -> Tally:
        place = f"{self.server.address} {LAST_PORT} 1"
        for end, command in ((self.server, f"listen {place} 0"), (self.client, f"connect {place}")):
            end.machine.start("last", FIRST_QP["last"])
            end.machine.tell("last", command)
            end.tally("last")
        watch(lambda: [self.client.tally("last")], all_over, 20)
        return self.client.tally("last")

    def connect(self, ids: int | None = None, source: str = "") -> None:
        self.client.tell(f"connect {self.server.address} {PORT} {ids or self.scene.ids} {source}")

    def reach(self, state: str) -> None:
        """Brings the ids to a state, and holds them there until `carry_on`."""
        ids, vanguard = self.scene.ids, min(self.scene.ids, VANGUARD)
        if state == "resolving":
            self.server.machine.deafen(1)
            self.resolving = True
        elif state == "connecting":
            self.server.tell("hold accept")
        elif state == "accepted":
            self.client.tell("hold establish")
        elif state != "established":
            self.server.tell("hold answer")
        self.server.tally()
        self.connect()
        if state == "resolving":
            self._expect(self.client, "open", ids)
        elif state == "connecting":
            self._expect(self.server, "requests", vanguard)
        elif state == "accepted":
            self._expect(self.client, "responses", ids)
        else:
            self._expect(self.server, "established", ids)
        if state in ("disconnecting", "destroyed"):
            self.client.tell("go" if state == "disconnecting" else "destroy")
            self._expect(self.server, "disconnected", vanguard)
        if state not in ("resolving", "established"):
            time.sleep(self.pace.dwell)

    def strike(self, role: str, blow: str, *arguments: int) -> None:
        end, peer = (self.client, self.server) if role == "client" else (self.server, self.client)
        self.blows.append(BLOWS[blow](end, peer, *arguments))
        next(self.blows[-1])

    def clear(self) -> None:
        """Ends the latest blow."""
        next(self.blows.pop(), None)

    def carry_on(self) -> None:
        """Lets each id go on to its end."""
        if self.resolving:
            self.server.machine.deafen(-1)
        self.server.tell("go")
        self.client.tell("go")

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)

    def spell(self, length: str) -> None:
        time.sleep(self.quiet if length == "lasting" else self.pace.passing)

    def aftermath(self) -> None:
        """After a lasting spell every timeout is over, and what is left needs one resend."""
        self.settle(self.pace.aftermath)

    def settle(self, quiet: float | None = None) -> None:
        """Waits until each id is over, or nothing happens any more."""
        # Two looks in a row, since one end may get new ids from the other in between.
        watch(lambda: self._tallies() + self._tallies(), all_over, quiet or self.quiet)

    def await_connects(self) -> None:
        """Waits until each id of the client is established or has failed."""
        watch(lambda: [self.client.tally()], lambda it: it[0]["open"] <= it[0]["established"], self.quiet)

    def connect_from_many(self, addresses: int) -> None:
        """To the server, each of these addresses is another host."""
        lasts = range(10, 10 + addresses)
        for last in lasts:
            self.client.machine.add_address(last)
        for last in lasts:
            self.connect(self.scene.ids // addresses, self.subnet.address(last))

    def connect_across(self, change: str) -> None:
        """Connects before and after a change, and requires that each connection has what holds at its time."""
        self.spans += CHANGES[change](self.client, self.server, PORT).play()

    def restart_client(self) -> None:
        """It comes back at another address, with the same GUID and QP numbers, and no memory."""
        self.client.machine.renew_device()
        self.client.machine.renumber(9)
        self.client.address = self.subnet.address(9)
        self.client.start()

    def restart_program(self) -> None:
        """The client's starts again with the same QP numbers."""
        self.client.machine.kill("program")
        self.client.start()
