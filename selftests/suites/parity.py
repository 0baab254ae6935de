# SPDX-License-Identifier: GPL-2.0
"""Every call and every message, in every state, on our module and on the C one.

Errnos, states, events, QP attributes and the bytes on the wire must be equal, apart from ids.
"""

from itertools import zip_longest
from pathlib import Path

from lib import ktap, network, scenes
from lib.network import A, B, gid
from lib.peer import GUID, Peer
from lib.probe import QP_INIT, QP_RTR, QP_RTS, QP_UC, QP_UD, QP_XRC_INI, Event, Probe, State, path
from lib.scenes import A_TO_B, QPN, SERVICE
from lib.system import stock_cm

PEER_ID = 0x1000
OFFER = dict(qpn=QPN, psn=0xABCDEF, responder_resources=3, initiator_depth=5, flow_control=1, rnr_retry_count=6, srq=1)
ECE = dict(vendor_id=0x15B3C7, attr_mod=0x89ABCDEF)
PATH = dict(flow_label=0x12345, traffic_class=0x60, hop_limit=33, sl=3, mtu=4, rate=7, packet_life=23)
REQ = A_TO_B | OFFER | ECE | PATH | dict(service=SERVICE, retry_count=4, remote_timeout=24, local_timeout=19)
PEER_REQ = dict(
    qkey=0x55, psn=0x123456, responder_resources=2, initiator_depth=9, flow_control=1, retry_count=5,
    rnr_retry_count=3, srq=1, flow_label=0x54321, traffic_class=0x20, sl=2, rate=6, remote_timeout=18,
    data=b"q" * 92, **ECE,
)  # fmt: skip
PEER_REP = dict(
    qkey=0x66, qpn=0x4321, xrc_qpn=0x8765, psn=0x654321, responder_resources=7, initiator_depth=1, ack_delay=23,
    failover_accepted=2, flow_control=1, rnr_retry_count=4, srq=1, vendor_high=1, vendor_middle=2, vendor_low=3,
    attr_mod=0x13572468, guid=GUID, data=b"p" * 196,
)  # fmt: skip

CALLS = {
    "listen": ("listen", dict(service=SERVICE + 1)),
    "req": ("req", REQ | dict(data=b"r" * 92)),
    "rep": ("rep", OFFER | ECE | dict(failover_accepted=1, data=b"s" * 196)),
    "rtu": ("rtu", dict(data=b"t" * 224)),
    "rej": ("rej", dict(reason=27, info=b"i" * 72, data=b"j" * 148)),
    "dreq": ("dreq", dict(data=b"u" * 220)),
    "drep": ("drep", dict(data=b"v" * 224)),
    "mra": ("mra", {}),
    "notify": ("notify", {}),
    "sidr_req": ("sidr_req", A_TO_B | dict(service=SERVICE, timeout_ms=600_000, data=b"w" * 216)),
    "sidr_rep": ("sidr_rep", ECE | dict(qpn=QPN, qkey=9, status=4, info=b"i" * 72, data=b"x" * 136)),
    "destroy": ("destroy", {}),
}
MESSAGES = {
    "mra of req": ("mra", dict(subject=0, service_timeout=25, data=b"m" * 222)),
    "mra of rep": ("mra", dict(subject=1, service_timeout=25)),
    "rej of req": ("rej", dict(subject=0, reason=28, info_len=3, info=b"why", data=b"j" * 148)),
    "rej of rep": ("rej", dict(subject=1, reason=28)),
    "stale rej": ("rej", dict(subject=2, reason=10)),
    "timeout rej": ("rej", dict(subject=2, reason=4, info_len=8, info=GUID.to_bytes(8))),
    "rep": ("rep", PEER_REP),
    "rtu": ("rtu", dict(data=b"t" * 224)),
    "dreq": ("dreq", dict(qpn=QPN, tid=0x99, data=b"u" * 220)),
    "dreq for another qp": ("dreq", dict(qpn=QPN + 1)),
    "drep": ("drep", dict(data=b"v" * 224)),
    "sidr_rep": ("sidr_rep", dict(status=0, qpn=5, qkey=6, info_len=2, info=b"ok", data=b"x" * 136)),
}

# The moves from a new id to each state; ">" marks a message from the peer.
ACTIVE = ["req", ">rep"]
PASSIVE = [">req", "rep"]
WAYS = {
    "idle": [],
    "listen": ["listen"],
    "req_sent": ["req"],
    "mra_req_rcvd": ["req", ">mra of req"],
    "rep_rcvd": ACTIVE,
    "mra_rep_sent": [*ACTIVE, "mra"],
    "established, active": [*ACTIVE, "rtu"],
    "req_rcvd": [">req"],
    "mra_req_sent": [">req", "mra"],
    "rep_sent": PASSIVE,
    "mra_rep_rcvd": [*PASSIVE, ">mra of rep"],
    "established, passive": [*PASSIVE, ">rtu"],
    "dreq_sent": [*ACTIVE, "rtu", "dreq"],
    "dreq_rcvd": [*PASSIVE, ">rtu", ">dreq"],
    "timewait": [*PASSIVE, ">rtu", ">dreq", "drep"],
    "sidr_req_sent": ["sidr_req"],
    "sidr_req_rcvd": [">sidr_req"],
}

# Each is in Documentation/differences.rst.
CALL_DIFFERENCES = {("listen", "sidr_req")}
MESSAGE_DIFFERENCES = {
    (state, ">rep") for state in ("idle", "listen", "sidr_req_sent", "sidr_req_rcvd", "established, passive")
}
# The C module goes on resending after this call, and its destroy then blocks until it gives up.
NOT_RUN = {(state, "rej") for state in ("req_sent", "mra_req_rcvd", "rep_sent", "mra_rep_rcvd")}


class Play:
    """Makes moves on one id, and writes down all that comes of them."""

    def __init__(self, probe, peer):
        self.probe, self.peer = probe, peer
        self.id = probe.create()
        self.shown = self.id.call("show")
        self.request = None
        self.transcript = []

    def move(self, name, **changes):
        if name in (">req", ">sidr_req"):
            self.receive_request(name[1:], changes)
        elif name[0] == ">":
            kind, fields = MESSAGES[name[1:]]
            ids = dict(tid=0x42, remote_id=self.shown["local_id"])
            if kind != "sidr_rep":
                ids["local_id"] = PEER_ID
            self.peer.send(kind, **ids | fields | changes)
        else:
            command, args = CALLS[name]
            self.transcript.append(self.id.errno(command, **args | changes))
        self.transcript += map(self.anonymous, self.peer.sync())
        if name != "destroy":
            self.observe(raises_event=name[0] == ">" or name == "notify")

    def receive_request(self, kind, changes):
        if self.request:
            return self.peer.resend(self.request)
        listener = self.probe.listen(SERVICE)
        if kind == "req":
            self.request = self.peer.request(SERVICE, **dict(local_id=PEER_ID, tid=0x42) | PEER_REQ | changes)
        else:
            self.request = self.peer.send(
                kind, local_id=PEER_ID, tid=0x42, service=SERVICE, pkey=0xFFFF, data=b"w" * 216
            )
        if changes.get("alt_slid") or "dgid" in changes:
            return None
        event = listener.next_event()
        self.id.index = event["id"]
        self.shown = self.id.call("show")
        self.note(event)

    def observe(self, raises_event):
        before, self.shown = self.shown, self.id.call("show")
        if raises_event and self.shown["state"] != before["state"]:
            self.note(self.id.next_event())
        self.transcript.append(self.shown | dict(local_id="ours", unexpected=self.id.pending(wait=0)))

    def note(self, event):
        self.transcript.append({key: value for key, value in event.items() if key not in ("id", "listener")})

    def anonymous(self, message):
        ours = {key: "ours" for key in ("local_id",) if message.get(key) == self.shown["local_id"]}
        return message | ours | ({"tid": "ours"} if message["tid"] > 0xFFFF else {})

    def query_qp(self):
        for state in (QP_INIT, QP_RTR, QP_RTS, 0):
            self.transcript.append(self.probe.attempt("qp_attr", id=self.id.index, state=state))


def play(*moves):
    """A move is a name, or a name and changes to its arguments."""
    with scenes.stage() as (probe, peer):
        scene = Play(probe, peer)
        for move in moves:
            name, changes = (move, {}) if isinstance(move, str) else move
            scene.query_qp() if name == "qp" else scene.move(name, **changes)
        return scene.transcript


def compare(cases, differences=frozenset()):
    ours = {name: run() for name, run in cases.items()}
    with stock_cm():
        theirs = {name: run() for name, run in cases.items()}
    differing = {name for name in cases if ours[name] != theirs[name]}
    for name in sorted(differing - differences, key=str)[:8]:
        mine, stock = next((a, b) for a, b in zip_longest(ours[name], theirs[name]) if a != b)
        if isinstance(mine, dict) and isinstance(stock, dict) and mine.keys() == stock.keys():
            mine, stock = ({key: it[key] for key in it if mine[key] != stock[key]} for it in (mine, stock))
        print(f"# {name}:\n#   ours: {mine}\n#   C:    {stock}")
    ktap.equal(differing, set(differences))
    print(f"# {len(cases)} cases")


def plays(cases):
    return {name: lambda moves=moves: play(*moves) for name, moves in cases.items()}


def test_calls_in_every_state():
    cases = {(state, call): [*way, call] for state, way in WAYS.items() for call in [*CALLS, "qp"]}
    compare(plays({name: moves for name, moves in cases.items() if name not in NOT_RUN}), CALL_DIFFERENCES)


def test_messages_in_every_state():
    cases = {(state, f">{kind}"): [*way, f">{kind}"] for state, way in WAYS.items() for kind in MESSAGES}
    cases |= {(state, "repeat"): [*way, way[0]] for state, way in WAYS.items() if way[:1] in ([">req"], [">sidr_req"])}
    # Its listener is still there and would take the request as a new one.
    del cases["timewait", "repeat"]
    compare(plays(cases), MESSAGE_DIFFERENCES)


def test_transports_and_paths():
    active = {
        "uc": dict(qp_type=QP_UC),
        "xrc": dict(qp_type=QP_XRC_INI),
        "one hop": dict(hop_limit=1),
        "no reads": dict(responder_resources=0, initiator_depth=0),
        "source found by gid": dict(find_source=1),
        "alternate path": dict(alt_dgid=gid("10.0.0.3")),
    }
    passive = {
        "uc": dict(transport=1),
        "xrc": dict(transport=3, extended_transport=1),
        "no reads": dict(responder_resources=0, initiator_depth=0),
        "no ack timeout": dict(ack_timeout=0),
        "limited member": dict(pkey=0x7FFF),
    }
    cases = {("active", name): [("req", it), "qp", ">rep", "qp", "rtu", "destroy"] for name, it in active.items()}
    cases |= {("passive", name): [(">req", it), "qp", "rep", ">rtu", "qp", "destroy"] for name, it in passive.items()}
    cases["refused", "alternate path"] = [(">req", dict(alt_slid=1, alt_sgid=gid(B.ip), alt_dgid=gid(A.ip)))]
    cases["refused", "mixed families"] = [(">req", dict(dgid=gid(A.ip6)))]
    compare(plays(cases))


def test_bad_parameters():
    limits = dict(req=92, rep=196, rtu=224, rej=148, dreq=220, drep=224, sidr_req=216, sidr_rep=136)
    ways = dict(
        req=[], rep=[">req"], rtu=ACTIVE, rej=[">req"], dreq=[*ACTIVE, "rtu"], sidr_req=[], sidr_rep=[">sidr_req"]
    )
    # The C module leaks the data of a DREP that it refuses.
    cases = {call: [*way, (call, dict(data=b"!" * (limits[call] + 1)))] for call, way in ways.items()}
    cases |= {f"{call} info": [*ways[call], (call, dict(info=b"!" * 73))] for call in ("rej", "sidr_rep")}
    for name, changes in {
        "datagram qp": dict(qp_type=QP_UD),
        "unknown pkey": dict(pkey=0x8123),
        "foreign source": path("10.9.9.9", B.ip),
        "alternate with another mtu": dict(alt_dgid=gid("10.0.0.3"), alt_mtu=1),
    }.items():
        cases[name] = [("req", changes)]
    cases["reserved service id"] = [("listen", dict(service=0x0200000000000005))]
    cases["other notification"] = [*PASSIVE, ("notify", dict(event=0))]
    compare(plays(cases))


def listeners():
    with Probe() as probe:
        taken = probe.listen(SERVICE)
        assigned = [probe.listen(0x02 << 56).call("show")["service"] for _ in range(2)]
        first, second = (probe.create(shared=SERVICE + 1) for _ in range(2))
        results = [
            assigned[1] - assigned[0],
            assigned[0] >> 56,
            first.call("show")["local_id"] == second.call("show")["local_id"],
            probe.create().errno("listen", service=SERVICE),
            probe.create().errno("listen", service=SERVICE + 1),
            probe.attempt("create", dev=A.device, shared=SERVICE),
            probe.attempt("create", dev=A.device, shared=SERVICE + 1, other=1),
            probe.attempt("create", dev=A.device, shared=0x0200000000000005),
        ]
        for listener in (taken, first, second):
            listener.call("destroy")
            results += [probe.create().errno("listen", service=service) for service in (SERVICE, SERVICE + 1)]
        return results


def unserved():
    with Peer() as peer:
        peer.request(SERVICE)
        peer.send("sidr_req", local_id=7, tid=8, service=SERVICE)
        peer.send("dreq", local_id=9, remote_id=10, tid=11)
        return peer.sync()


def reject_messages():
    with Probe() as probe:
        return [probe.call("reject_msg", reason=reason) for reason in (*range(40), 0x10001, 0xFFFFFFFF)]


def counter_files():
    return [sorted(name for name in A.counters() if not name.startswith("rx_dropped/"))]


def timeouts():
    """What is sent and reported when nobody answers, at two retries."""
    results = []
    with scenes.stage() as (probe, peer):
        quick = dict(remote_timeout=14, packet_life=10, cm_retries=2)
        resolver = probe.create()
        resolver.call("sidr_req", **A_TO_B, timeout_ms=50, cm_retries=2)
        results += [resolver.next_event() | dict(id=0), len(peer.sync())]
        for start in (
            lambda: scenes.req_sent(probe, peer, **quick),
            lambda: scenes.rep_sent(probe, peer, local_timeout=14, cm_retries=2),
        ):
            waiting, _ = start()
            results += [waiting.next_event() | dict(id=0), waiting.state, len(peer.sync())]
        # The peer's REQ sets the patience for a DREQ too, and for a REP that must not run out.
        # In the C module, the end of a short timewait can overtake the DREQ's error.
        passive, _ = scenes.req_rcvd(probe, peer, local_timeout=19, cm_retries=2, ack_timeout=19)
        passive.call("rep")
        passive.call("notify")
        # The C module drops this event if the DREQ comes first.
        passive.expect(Event.USER_ESTABLISHED)
        passive.call("dreq")
        results += [passive.next_event() | dict(id=0) for _ in range(2)]
        results += [passive.state, [message["kind"] for message in peer.sync()].count("dreq")]
    ktap.equal(results[-2:], [State.IDLE, 3])
    ktap.equal(results[-3]["type"], Event.TIMEWAIT_EXIT)
    return results


def test_the_rest():
    compare({case.__name__: case for case in (listeners, unserved, reject_messages, counter_files, timeouts)})


if __name__ == "__main__":
    network.set_up(modules="cm_probe", devices=(A,))
    # The C module keeps messages in order only on one CPU, and Peer.sync relies on order.
    Path("/sys/devices/virtual/workqueue/cpumask").write_text("1")
    ktap.main(globals())
