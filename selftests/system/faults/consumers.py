# SPDX-License-Identifier: GPL-2.0
"""The three consumers of ib_cm behind one interface, so that one script serves them all."""

import select
from collections import defaultdict, deque
from functools import cache
from itertools import count

from lib import apm, hca, probe, ucm
from lib.caller import Caller
from lib.channel import Channel, Handle
from lib.network import A, B, Host
from lib.probe import QP_RC, Event

# For services and QPs, so that a late message of one scene means nothing in the next.
numbers = count(0x1000)
# As a timeout or a packet's life, it outlasts any test. Early resends still make up for a loss.
LONG = 25
ROCE_PEERS = {A: B, B: A}
IB_PEERS = {hca.A1: hca.B1, hca.B1: hca.A1}


class End(Handle):
    kinds = Event

    def send(self, kind, **args):
        self.call(kind, **self.probe.terms(kind, **args))

    def expect(self, kind):
        """An early resend can draw an MRA at any time."""
        while (event := self.next_event())["type"] != kind:
            assert event["type"] == Event.MRA, f"expected {kind.name}, got {Event(event['type']).name}: {event}"
        return event

    def next_request(self, kind=Event.REQ):
        return End(self.probe, self.expect(kind)["id"])


class Consumer(Channel):
    """It is on a host or a port, and knows the paths to the opposite one."""

    # Otherwise an MRA answers only a repeated message.
    sends_mra_at_once = True

    def create(self):
        return End(self, self.call("create", dev=self.place.device)["id"])

    def listen(self):
        listener = self.create()
        listener.service = next(numbers)
        listener.call("listen", service=listener.service)
        return listener


class RoceProbe(Consumer):
    sends_mra_at_once = False

    def __init__(self, place):
        super().__init__("cm_probe")
        self.place = place

    def terms(self, kind, service=0, timeout=LONG, retries=15):
        way = probe.path(self.place.ip, ROCE_PEERS[self.place].ip) | dict(service=service, cm_retries=retries)
        return {
            "req": way | dict(qpn=next(numbers), remote_timeout=timeout, local_timeout=timeout, packet_life=LONG),
            "rep": dict(qpn=next(numbers)),
            "sidr_req": way | dict(timeout_ms=milliseconds(timeout)),
        }.get(kind, {})


class IbProbe(apm.Probe, Consumer):
    def __init__(self, place):
        super().__init__()
        self.place = place

    def create(self):
        return End(self, self.call("create_ib", dev=self.place.device)["id"])

    def terms(self, kind, service=0, timeout=LONG, retries=15, **way):
        primary, alternate = ib_paths(self.place, timeout, **way)
        return {
            "req": dict(service=service, path=primary, alternate=alternate, cm_timeout=timeout, cm_retries=retries),
            "lap": dict(alternate=alternate),
            "mra": dict(service_timeout=timeout),
        }.get(kind, {})


class UcmFile(Consumer):
    """It has one listener at most."""

    COMMANDS = {"create": "CREATE_ID", "destroy": "DESTROY_ID", "show": "ATTR_ID", "qp_attr": "INIT_QP_ATTR"}
    COMMANDS |= {name: name.upper() for name in ("listen", "notify", "event", "query")}

    def __init__(self, place, interface=ucm.Ioctl):
        self.place, self.listener, self.events = place, None, defaultdict(deque)
        with (host := place if place in ROCE_PEERS else Host(place.device, "", "", "")).entered():
            self.ucm = interface(caller(), host)
        self.fd = self.ucm.fd

    def attempt(self, command, dev=None, **args):
        if command == "listen":
            self.listener, args["service_id"] = args["id"], args.pop("service")
        try:
            return self.ucm.call(self.COMMANDS.get(command, f"SEND_{command.upper()}"), **args) | {"ret": 0}
        except OSError as error:
            return {"ret": -error.errno}

    def read(self, timeout):
        if not select.select([self.fd], [], [], timeout)[0]:
            return False
        event = self.call("event")
        event["type"] = event.get("event", 0)
        self.events[self.listener if event["type"] in (Event.REQ, Event.SIDR_REQ) else event["id"]].append(event)
        return True

    def terms(self, kind, service=0, timeout=LONG, retries=15, **way):
        if kind not in ("req", "sidr_req", "lap"):
            return {"rep": dict(qpn=next(numbers)), "mra": dict(service_timeout=timeout)}.get(kind, {})
        if self.place in IB_PEERS:
            primary, alternate = ib_paths(self.place, timeout, **way)
        else:
            primary, alternate = ucm.path(self.place.ip, ROCE_PEERS[self.place].ip, packet_life_time=LONG, **way), None
        request = dict(service_id=service, max_cm_retries=retries)
        timing = dict(remote_cm_response_timeout=timeout, local_cm_response_timeout=timeout)
        paths = dict(primary_path=primary) | (dict(alternate_path=alternate) if alternate else {})
        return {
            "req": request | timing | paths | dict(qpn=next(numbers), qp_type=QP_RC),
            "sidr_req": request | dict(path=primary, timeout_ms=milliseconds(timeout)),
            "lap": dict(path=alternate),
        }[kind]


caller = cache(Caller)


def milliseconds(timeout):
    return 4096 * 2**timeout // 10**6


def ib_paths(port, timeout, **way):
    life = dict(packet_life_time=LONG) if timeout == LONG else {}
    return hca.path(port, IB_PEERS[port], **life, **way), hca.path(port.sibling, IB_PEERS[port].sibling, **life)


class Exchange:
    """Two ids after a script such as "req <rep rtu", in which "<" marks what the passive end sends."""

    def __init__(self, client, listener, script, **timing):
        opening, _, rest = script.partition(" ")
        self.active, self.timing = client.create(), timing
        self.active.send(opening, service=listener.service, **timing)
        self.passive = listener.next_request(Event[opening.upper()])
        self.play(rest)

    def play(self, script):
        for word in script.split():
            sender, receiver = (self.passive, self.active) if word[0] == "<" else (self.active, self.passive)
            sender.send(kind := word.lstrip("<"), **self.timing)
            if kind != "mra" or sender.probe.sends_mra_at_once:
                receiver.expect(Event[kind.upper()])
        return self
