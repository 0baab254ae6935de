# SPDX-License-Identifier: GPL-2.0
"""Every call in every state."""

import re
from functools import partial

from lib.differences import because
from lib.hca import A1, A2, B2
from lib.network import A, B, W
from lib.play import over_our
from lib.probe import QP_RC, path
from lib.rdma import COMM_EST, LONG_TIMEWAIT, MADE_UP_QPN, NODE_IB_CA, NODE_RNIC, PORT, PS_TCP, PS_UDP, UD, address
from lib.rdma_scenes import LIFE, carry_on, connection, querying
from lib.system import SOAK, sh

from .infiniband import at, routed, slow_path, source

GROUP = address("239.1.2.3")
ECE = dict(vendor_id=0x15B3C7, attr_mod=5)
# Calls that move an id on, or a failure of which does.
MOVES = {
    "bind": ("bind", dict(addr=address(A.ip, 6001))),
    "listen": ("listen", {}),
    "resolve_addr": ("resolve_addr", dict(dst=address(B.ip, PORT))),
    "resolve_route": ("resolve_route", {}),
    "set_ib_path": ("set_ib_path", path(A.ip, B.ip)),
    "resolve_ib_service": ("resolve_ib_service", dict(service=1)),
    "join": ("join", dict(addr=GROUP)),
    "connect": ("connect", dict(qp_num=MADE_UP_QPN)),
    "connect locked": ("connect", dict(qp_num=MADE_UP_QPN, locked=1)),
    "connect ece": ("connect", dict(qp_num=MADE_UP_QPN, **ECE)),
    "notify": ("establish", dict(event=COMM_EST)),
    "reject": ("reject", dict(data=b"no")),
    "disconnect": ("disconnect", {}),
    "accept": ("accept", dict(qp_num=MADE_UP_QPN)),
    "accept bare": ("accept", dict(bare=1)),
    "destroy": ("destroy", {}),
}
if SOAK:
    MOVES |= {"accept ece": ("accept", dict(qp_num=MADE_UP_QPN, **ECE)), "create_qp": ("create_qp", {})}
INFINIBAND_MOVES = MOVES | {
    "bind": ("bind", dict(addr=at(A2))),
    "resolve_addr": ("resolve_addr", dict(dst=at(B2))),
    "set_ib_path": ("set_ib_path", slow_path(A1, B2)),
}
# Calls that leave it where it is.
QUESTIONS = [
    ("establish", dict(event=0)),
    ("leave", dict(addr=GROUP)),
    ("set_afonly", {}),
    ("set_reuseaddr", dict(value=1)),
    ("set_reuseaddr", dict(value=0)),
    ("set_ack_timeout", dict(value=25)),
    ("set_min_rnr_timer", dict(value=32)),
    ("restrict_node_type", {}),
    ("set_service_type", {}),
    ("service_id", dict(addr=GROUP)),
]
QUESTIONS_FOR_A_DEVICE = [
    *(("init_qp_attr", dict(state=state)) for state in (1, 2, 3, 6)),
    ("reject_msg", dict(value=28)),
    ("reject_data", dict(status=28)),
    ("iw_cm_id", {}),
]


def connections(stages, make=connection, **args):
    return {
        (until, name, *args): lambda play, until=until, end=end: make(play, until, **args)[end]
        for until in stages
        for end, name in enumerate(("active", "passive"))
    }


def ask(end, shown):
    for command, args in QUESTIONS + because("rdma-misuse", QUESTIONS_FOR_A_DEVICE if shown["device"] else []):
        end.errno(command, **args)
    if because("rdma-misuse", shown["qp_type"] == QP_RC):
        end.errno("set_min_rnr_timer", value=12)


def try_all(stage, states, runs=lambda state, call: True, moves=MOVES):
    """Brings an id into the state anew after a call has had an effect, or in a soak after each."""
    for state, reach in states.items():
        left = [call for call in moves if runs(state, call)]
        asked = False
        while left:
            with stage(state, left[0]) as play:
                end = reach(play)
                shown = end.call("show")
                if not asked:
                    ask(end, shown)
                asked = True
                while left:
                    command, args = moves[left.pop(0)]
                    if because("rdma-misuse", command == "join" and shown["has_qp"]):
                        continue
                    # An accept that fails rejects.
                    rejects = command == "accept" and shown["num_pri_alt_paths"] + len(shown.get("iw_src", ""))
                    if not end.errno(command, **args) or rejects or SOAK:
                        break
                end.errno("show")
                end.errno("query_qp")


def rejects_what_is_resent(state, call):
    waits = state[:2] in (("requested", "active"), ("accepted", "passive")) and "ps" not in state
    return waits and call.split()[0] in ("reject", "accept")


def stock_survives(state, call):
    return not rejects_what_is_resent(state, call)


def on_infiniband(play, until, qps=False, **kind):
    listener = play.listen(A, at(B2, kind.get("ps", PS_TCP) << 16 | PORT), **kind)
    return carry_on(routed(play, **kind), listener, until, qps=qps)


ROCE_LIVES = connections(LIFE) | connections(("requested", "established"), qps=True)
INFINIBAND_LIVES = connections(LIFE if SOAK else LIFE[:3], on_infiniband)
if SOAK:
    INFINIBAND_LIVES |= connections(("requested", "established"), on_infiniband, qps=True)
    INFINIBAND_LIVES |= connections(("requested", "accepted"), on_infiniband, **UD)


def test_calls_in_every_state_on_roce(stage):
    wildcard = address("0.0.0.0", 6000)
    states = {
        "idle": lambda play: play.create(),
        "bound": lambda play: play.bound(),
        "bound to all": lambda play: play.bound(A, wildcard),
        "listening": lambda play: play.listen(A),
        "listening to all": lambda play: play.listen(A, wildcard),
        "querying": querying,
        "resolved": lambda play: play.resolved(),
        "routed": lambda play: play.routed(),
    }
    try_all(stage, states | ROCE_LIVES, stock_survives)


def test_calls_in_every_state_on_infiniband(stage):
    states = {
        "bound": lambda play: play.bound(A, at(A1)),
        "listening": lambda play: play.listen(A, at(A1)),
        "resolved": lambda play: play.resolved(at(B2), source=source(A1)),
        "routed": routed,
    }
    try_all(stage, states | INFINIBAND_LIVES, stock_survives, INFINIBAND_MOVES)


@over_our("ib_cm", "ib-reject-stops-resends")
def test_rejecting_what_is_resent(stage):
    try_all(partial(stage, "rxe"), ROCE_LIVES, rejects_what_is_resent)
    try_all(partial(stage, "hca"), INFINIBAND_LIVES, rejects_what_is_resent, INFINIBAND_MOVES)


def test_calls_in_every_state_of_datagrams(stage):
    states = {
        "bound": lambda play: play.bound(**UD),
        "listening": lambda play: play.listen(A, **UD),
        "resolved": lambda play: play.resolved(**UD),
        "routed": lambda play: play.routed(**UD),
    }
    try_all(stage, states | connections(("requested", "accepted"), **UD))


def test_calls_in_every_state_on_iwarp(stage):
    states = {
        "bound": lambda play: play.bound(W),
        "listening": lambda play: play.listen(W),
        "resolved": lambda play: play.resolved(address(W.ip, PORT)),
        "routed": lambda play: play.routed(address(W.ip, PORT)),
    }

    def runs(state, call):
        """The others wait for the answer to the request."""
        waiting = ("reject", "disconnect", "accept", "destroy")
        return state[:2] != ("requested", "active") or call.split()[0] not in waiting

    lives = connections(("requested", "established", "disconnected", "rejected"), host=W, qps=True)
    try_all(stage, states | lives, runs, MOVES | {"resolve_addr": ("resolve_addr", dict(dst=address(W.ip, PORT)))})


def test_a_life_of_the_rarer_calls(stage):
    """Has the outcomes that the states above do not."""
    places = {"rxe": (B, address(B.ip, PORT)), "siw": (W, address(W.ip, PORT)), "hca": (A, at(B2))}
    for name, (host, place) in places.items():
        with stage(name) as play:
            listener, active = play.listen(host, place), play.create(user=1)
            active.call("restrict_node_type", value=NODE_RNIC if name == "siw" else NODE_IB_CA)
            active.call("set_ack_timeout", value=LONG_TIMEWAIT)
            if name == "hca":
                routed(play, active)
            else:
                active.resolve_addr(place)
                active.resolve_route()
            stranger = play.bound(A, source(B2))
            assert active.errno("create_qp", device_of=stranger.index)
            active.with_qp().call("destroy_qp")
            passive = active.with_qp().connect(listener, **ECE).with_qp()
            passive.accept(**ECE)
            active.finish(passive)
            assert passive.errno("accept", **ECE)
            if name == "siw":
                play.routed(place).with_qp().connect(listener, locked=1)
            datagrams = play.bound(host, source(B2, PS_UDP) if name == "hca" else place, **UD)
            assert datagrams.errno("set_ack_timeout", value=1)
            datagrams.errno("join", addr=GROUP)


def test_resource_show(stage):
    """Has an id in each state that ib_core can come upon."""
    with stage() as play:
        play.create()
        play.bound(A, address(A.ip6, 6000))
        play.bound(A, address("0.0.0.0", 6001))
        play.listen(A, address("0.0.0.0", 6002))
        play.listen(A, address("::", 6003), user=1, **UD)
        play.listen(A, address(A.ip, 6004), user=1)
        querying(play)
        play.resolved()
        play.resolved(address("127.0.0.1", PORT))
        play.routed(address(B.ip6, PORT))
        for port, until in enumerate(LIFE, PORT):
            connection(play, until, port=port, qps=port % 2)
        connection(play, "accepted", **UD)
        for port, until in enumerate(("established", "disconnected"), PORT + 10):
            connection(play, until, host=W, port=port, qps=True)
        output = sh("rdma resource show cm_id")
        assert {"LISTEN", "ADDR_QUERY", "ROUTE_RESOLVED", "CONNECT", "DISCONNECT"} <= set(output.split()), output
        output = re.sub(r"cm-idn \d+|(?<=:)[3-6]\d{4}\b", "N", output)
        output = re.sub(r"(?<=lqpn )\d+", lambda it: play.aliases.get(("qp", int(it[0])), it[0]), output)
        for line in sorted(output.splitlines()):
            play.note("line", line)
