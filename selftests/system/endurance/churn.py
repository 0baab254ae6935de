# SPDX-License-Identifier: GPL-2.0
"""A kernel consumer that connects, answers, disconnects and destroys at random, and checks its events.

It also removes the flaky device, since the probe cannot take a call on an id that is going.
"""

import time
from dataclasses import dataclass, field

from lib.rdma import MADE_UP_QPN, PORT, End, Event, RdmaProbe, address, mask

from .run import flaky_turn

MAX_ACTIVE = 8
# Well above the 74 s after which a silent peer is given up on.
OUTCOME_WITHIN = 180
FAILURES = (Event.ADDR_ERROR, Event.ROUTE_ERROR, Event.UNREACHABLE, Event.REJECTED, Event.CONNECT_ERROR)
BEHAVIOUR = dict(terse=1, destroy_on=mask(Event.DEVICE_REMOVAL))


@dataclass
class Life:
    end: End
    active: bool
    events: list = field(default_factory=list)
    # What is to be done, and when.
    plan: tuple | None = None
    # Since when a call has been waiting for its event.
    owed_since: float | None = None


class Churn:
    def __init__(self, run, rng, probe):
        self.run, self.rng, self.probe = run, rng, probe
        self.lives = {}
        self.listener = probe.listen(at=address("0.0.0.0", PORT), host=run.steady, **BEHAVIOUR)

    def call(self, life, command, awaits=True, **args):
        """Any call may fail, since the peer or the device may have gone."""
        if command in ("connect", "accept") and not args:
            args = dict(qp_num=MADE_UP_QPN + life.end.index)
        if life.end.errno(command, **args):
            self.destroy(life)
        elif awaits:
            life.owed_since = time.monotonic()

    def destroy(self, life):
        life.end.errno("destroy")
        self.probe.events.pop(life.end.index, None)
        del self.lives[life.end.index]

    def later(self, life, mean, *choices):
        life.plan = time.monotonic() + self.rng.expovariate(1 / mean), self.rng.choice(choices)

    def begin(self):
        far = self.rng.choice((self.run.far_steady, self.run.far_flaky))
        end = self.probe.create(**BEHAVIOUR)
        life = self.lives[end.index] = Life(end, active=True)
        self.call(life, "resolve_addr", dst=address(far.ip, PORT))

    def hear(self, life, event):
        before, life.owed_since = list(life.events), None
        life.events.append(event)
        assert event not in before or event == Event.UNREACHABLE, life
        assert event != Event.ESTABLISHED or Event.DISCONNECTED not in before, life
        if event == Event.ADDR_RESOLVED:
            self.call(life, "resolve_route")
        elif event == Event.ROUTE_RESOLVED:
            self.call(life, "connect")
            if self.rng.randrange(8) == 0:
                self.later(life, 0.2, "destroy")
        elif event == Event.CONNECT_REQUEST:
            self.later(life, self.rng.choice((0.05, 0.05, 2)), *["accept"] * 6, "reject", "destroy")
        elif event == Event.CONNECT_RESPONSE:
            self.later(life, 0.1, *["confirm"] * 6, "reject", "destroy")
        elif event == Event.ESTABLISHED:
            self.established(life)
        elif event == Event.DISCONNECTED:
            self.run.count("disconnected")
            self.later(life, 0.2, "answer", "answer", "destroy")
        elif event in (*FAILURES, Event.DEVICE_REMOVAL):
            self.run.count(event.name.lower().replace("_", " "))
            self.destroy(life)

    def established(self, life):
        self.run.count("established")
        self.later(life, 4, "disconnect", "disconnect", "destroy")

    def act(self, life, action):
        if action == "confirm":
            self.established(life)
            self.call(life, "accept", awaits=False, bare=1)
        elif action in ("accept", "disconnect"):
            self.call(life, action)
        else:
            if action != "destroy":
                life.end.errno("reject" if action == "reject" else "disconnect")
            self.destroy(life)

    def step(self):
        self.probe.read(0.05)
        for request in self.probe.events.pop(self.listener.index, ()):
            self.probe.events[request["id"]].appendleft(request)
            self.lives[request["id"]] = Life(End(self.probe, request["id"]), active=False)
        for index, life in list(self.lives.items()):
            while index in self.lives and self.probe.events.get(index):
                self.hear(life, Event(life.end.next_event()["type"]))
            if index not in self.lives:
                continue
            assert not life.owed_since or time.monotonic() < life.owed_since + OUTCOME_WITHIN, f"no event: {life}"
            if life.plan and life.plan[0] < time.monotonic():
                (_, action), life.plan = life.plan, None
                self.act(life, action)


def work(run, rng):
    with RdmaProbe() as probe:
        churn = Churn(run, rng, probe)
        removal = time.monotonic() + rng.uniform(20, 60)
        while run.goes_on():
            if sum(life.active for life in churn.lives.values()) < MAX_ACTIVE:
                churn.begin()
            churn.step()
            if time.monotonic() > removal:
                with flaky_turn() as ours:
                    if ours:
                        with run.flaky.without_device():
                            run.count("devices removed")
                            churn.step()
                        removal = time.monotonic() + rng.uniform(20, 120)
        # What was begun must come to an end by itself.
        while any(life.owed_since for life in churn.lives.values()):
            churn.step()
