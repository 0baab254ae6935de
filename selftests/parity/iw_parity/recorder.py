# SPDX-License-Identifier: GPL-2.0
"""Writes down what iw_cm returns, what it reports to the consumer, and what it asks of the provider."""

from collections import defaultdict

from lib import exports
from lib.iwarp import Call, Consumer, Event, Provider
from lib.play import EPHEMERAL, Recorder, idle

SIW, SCRIPTED = "siw0", "iwt0"
EXPORTS = {
    "create": "iw_create_cm_id",
    "destroy": "iw_destroy_cm_id",
    "qp_attr": "iw_cm_init_qp_attr",
    "reject_msg": "iwcm_reject_msg",
} | {it: f"iw_cm_{it}" for it in ("listen", "connect", "accept", "reject", "disconnect")}


def _result(run, command, **fields):
    try:
        return run(command, **fields)
    except OSError as error:
        return -error.errno


def _anonymous(report):
    ends = {key: it for key in ("local", "remote") if (it := getattr(report, key))}
    return vars(report) | {key: (host, "ephemeral") for key, (host, port) in ends.items() if port >= EPHEMERAL}


class Play(Recorder):
    """Ids and the provider's endpoints are numbers. A call returns only once the guest is idle again."""

    def __init__(self, on):
        super().__init__()
        self.device = on
        self.provider, self.consumer = Provider(), Consumer()
        self.references = self.provider.run("qp_references")
        self.told = defaultdict(list)
        self.unclaimed = defaultdict(list)
        self.ids = []
        self.qps = {}
        self.endpoint = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # Newest first, because destroying an id that connects waits for the passive end's answer.
        for index in reversed(self.ids):
            self.consumer.run("destroy", object=index)
            idle()
        self.consumer.close()
        self.provider.close()

    def call(self, index, command, **fields):
        """Returns the result, or a negative errno."""
        result = _result(self.consumer.run, command, object=index, **fields)
        if command in EXPORTS:
            self.cases.add(exports.case(EXPORTS[command], self.device, result))
        self.steps.append((f"{command} on id {index}", {"ret": result}))
        self.settle()
        return result

    def create(self):
        self.ids.append(self.call(0, "create", data=self.device.encode()))
        return self.ids[-1]

    def qp(self, index):
        """Returns the number of a QP for the id."""
        if index not in self.qps:
            self.qps[index] = self.consumer.run("create_qp", object=index) if self.device == SIW else index
        return self.qps[index]

    def upcall(self, endpoint, event, **fields):
        result = _result(self.provider.run, "raise", object=endpoint, number=event, **fields)
        self.steps.append((f"provider raises {event.name}", {"ret": result}))
        self.settle()

    def settle(self):
        idle()
        for call in self.provider.pending(0):
            self.steps.append((f"provider's {Call(call.what).name}", vars(call)))
            self.endpoint = call.object or self.endpoint
        self.provider.reports.clear()
        self._file_events()

    def _file_events(self):
        for event in self.consumer.pending(0):
            self.told[event.object].append(event)
            self.unclaimed[event.object].append(event)
            if event.what == Event.REQUEST:
                self.ids.append(event.number)
        self.consumer.reports.clear()

    def expect(self, index, kind):
        while not self.unclaimed[index]:
            assert self.consumer.read(10), f"no {kind.name} came"
            self._file_events()
        event = self.unclaimed[index].pop(0)
        assert event.what == kind, event
        return event

    def transcript(self):
        """Events are in order for each id, but not among ids."""
        self.settle()
        self.note("references to QPs", self.provider.run("qp_references") - self.references)
        told = (event for _, events in sorted(self.told.items()) for event in events)
        return self.steps + [(f"report {it.what} on id {it.object}", _anonymous(it)) for it in told]
