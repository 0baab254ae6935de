# SPDX-License-Identifier: GPL-2.0
"""Writes down what ib_cm returns, reports and sends, with a scripted peer on either fabric."""

import socket
import time
from collections import deque
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import count

from lib import exports, network
from lib.hca import A1, SM_LID, Sighting, Switch
from lib.peer import Peer
from lib.play import Recorder, idle
from lib.probe import QP_INIT, QP_RTR, QP_RTS, Event, Id, Probe, path
from lib.scenes import SERVICE
from lib.system import PATIENCE

from .moves import CALLS, MESSAGES, PEER_ID, PEER_REQ

EXPORTS = {
    "create": "ib_create_cm_id",
    "destroy": "ib_destroy_cm_id",
    "listen": "ib_cm_listen",
    "mra": "ib_prepare_cm_mra",
    "notify": "ib_cm_notify",
    "qp_attr": "ib_cm_init_qp_attr",
    "reject_msg": "ibcm_reject_msg",
} | {it: f"ib_send_cm_{it}" for it in ("req", "rep", "rtu", "rej", "dreq", "drep", "sidr_req", "sidr_rep")}
FABRICS = RXE, HCA = "rxe", "hca"


class SwitchPeer(Peer):
    """Has the LID of soft_hca's subnet administrator, where no other manager answers."""

    address = "fe80::200:0:0:100"
    target = socket.inet_ntop(socket.AF_INET6, A1.gid)
    switch = staticmethod(cache(Switch))

    def __init__(self):
        self.serial, self.numbers = next(self.serials), count(0x1000)
        self.undo, self.log, self.inbox = ExitStack(), [], deque()
        self.port = A1

    def __exit__(self, *_):
        self.undo.close()

    def send_bytes(self, datagram):
        self.switch().replay(Sighting(SM_LID, self.port.lid, False, datagram))

    def request(self, service, **fields):
        return super().request(service, **dict(slid=SM_LID, dlid=A1.lid, subnet_local=1, hop_limit=0) | fields)

    def receive(self, timeout=PATIENCE):
        deadline = time.monotonic() + timeout
        while not self.inbox:
            if time.monotonic() > deadline:
                raise TimeoutError("no message came")
            time.sleep(0.003)
            self.inbox += (seen for seen in self.switch().take() if seen.kind != "sa")
        seen = self.inbox.popleft()
        self.log.append(seen.fields | {"route": seen.route})
        return self.log[-1]


class Play(Recorder, Probe):
    """Most scenes make moves on one id. Steps are named after the move that they follow."""

    patience = 20.0

    def __init__(self, fabric, peer):
        super().__init__()
        self.peer, self.host = peer, A1 if fabric == HCA else network.A
        self.path = path(peer.target, peer.address) | (dict(slid=A1.lid, dlid=SM_LID) if fabric == HCA else {})
        self.doing, self.request, self.told, self.local_ids = "start", None, [], []
        self.id = self.create()
        self.shown = self.id.call("show")

    def create(self, host=None, **args):
        return super().create(self.host, **args)

    def attempt(self, command, **args):
        result = super().attempt(command, **args)
        self.write(command, result)
        if export := "ib_cm_insert_listen" if "shared" in args else EXPORTS.get(command):
            self.cases.add(exports.case(export, self.host.device, result["ret"]))
        if command == "show" and result["local_id"] not in self.local_ids:
            self.local_ids.append(result["local_id"])
        return result

    def file(self, kind, fields):
        super().file(kind, fields)
        if kind == "event":
            self.told.append(fields)

    def write(self, what, fields):
        self.steps.append((f"{self.doing}: {what}", fields))

    def listen_to_the_wire(self):
        for message in self.peer.sync():
            self.write(f"sent {message['kind']}", message)

    def write_events(self):
        idle()
        self.id.pending(wait=0)
        for event in sorted(self.told, key=lambda it: it["id"]):
            self.write(Event(event["type"]).name, event)
        self.told.clear()

    def moves(self, *moves):
        """A move is a name, or a name and changes to its arguments."""
        for name, changes in ((it, {}) if isinstance(it, str) else it for it in moves):
            self.move(name, **changes)

    def move(self, name, **changes):
        """Returns whether the id has moved on."""
        self.doing = name
        if name == "qp":
            for state in (QP_INIT, QP_RTR, QP_RTS, 0):
                self.id.errno("qp_attr", state=state)
            return False
        if name[0] == ">":
            self._receive(name[1:], changes)
        else:
            command, args = CALLS[name]
            self.id.errno(command, **(self.path if name.endswith("req") else {}) | args | changes)
        self.listen_to_the_wire()
        before = self.shown
        self.write_events()
        if name == "destroy":
            return True
        self.shown = self.id.call("show")
        return any(before[key] != self.shown[key] for key in ("state", "lap_state"))

    def _receive(self, name, changes):
        ids = dict(tid=0x42, local_id=PEER_ID)
        if name not in ("req", "sidr_req"):
            kind, fields = MESSAGES.get(name, (name, {}))
            if kind == "sidr_rep":
                del ids["local_id"]
            self.peer.send(kind, remote_id=self.shown["local_id"], **ids | fields | changes)
        elif self.request:
            self.peer.resend(self.request)
        else:
            listener, refused = self.listen(SERVICE), changes.pop("refused", False)
            if name == "req":
                self.request = self.peer.request(SERVICE, **ids | PEER_REQ | changes)
            else:
                self.request = self.peer.send(name, **ids, service=SERVICE, pkey=0xFFFF, data=b"w" * 216)
            if not refused:
                self.id = Id(self, listener.next_event()["id"])

    def transcript(self):
        self.doing = "end"
        self.write_events()
        return [(what, self._anonymous(fields)) for what, fields in self.steps]

    def _anonymous(self, fields):
        # The probe's own numbers go on from scene to scene.
        fields = {key: value for key, value in fields.items() if key not in ("id", "listener")}
        if fields.get("local_id") in self.local_ids:
            fields["local_id"] = f"id {self.local_ids.index(fields['local_id'])}"
        return fields | ({"tid": "ours"} if fields.get("tid", 0) > 0xFFFF else {})


@contextmanager
def recorder(on):
    """Afterwards answers the DREQs that would be resent into the next scene."""
    with SwitchPeer() if on == HCA else Peer() as peer:
        with Play(on, peer) as play:
            yield play
        peer.confirm_disconnects()
