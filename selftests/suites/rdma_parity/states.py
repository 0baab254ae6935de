# SPDX-License-Identifier: GPL-2.0
"""Every call in every state."""

import re

from lib.network import A, B, W
from lib.probe import path
from lib.rdma import COMM_EST, MADE_UP_QPN, PORT, UD, address
from lib.rdma_scenes import LIFE, connection, querying
from lib.system import sh

GROUP = address("239.1.2.3")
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
    "notify": ("establish", dict(event=COMM_EST)),
    "reject": ("reject", dict(data=b"no")),
    "disconnect": ("disconnect", {}),
    "accept": ("accept", dict(qp_num=MADE_UP_QPN)),
    "accept bare": ("accept", dict(bare=1)),
    "destroy": ("destroy", {}),
}
# Calls that leave it where it is.
QUESTIONS = [
    *(("init_qp_attr", dict(state=state)) for state in (1, 2, 3, 6)),
    ("establish", dict(event=0)),
    ("leave", dict(addr=GROUP)),
    ("set_afonly", {}),
    ("set_reuseaddr", dict(value=1)),
    ("set_reuseaddr", dict(value=0)),
    ("set_ack_timeout", dict(value=25)),
    ("set_min_rnr_timer", dict(value=32)),
    ("restrict_node_type", {}),
]


def connections(stages, **args):
    return {
        (until, name, *args): lambda play, until=until, end=end: connection(play, until, **args)[end]
        for until in stages
        for end, name in enumerate(("active", "passive"))
    }


def try_all(stage, states, not_run=lambda state, call: False):
    """Brings an id into the state anew only after a call has had an effect."""
    for state, reach in states.items():
        left = [call for call in MOVES if not not_run(state, call)]
        asked = False
        while left:
            with stage(state, left[0]) as play:
                end = reach(play)
                shown = end.call("show")
                for command, args in () if asked else QUESTIONS:
                    # The C module crashes if there is no device.
                    if shown["device"] or command != "init_qp_attr":
                        end.errno(command, **args)
                asked = True
                while left:
                    command, args = MOVES[left.pop(0)]
                    # It warns of a join with a QP.
                    if command == "join" and shown["has_qp"]:
                        continue
                    errno = end.errno(command, **args)
                    if not errno or (command == "accept" and shown["num_pri_alt_paths"] + len(shown.get("iw_src", ""))):
                        break
                end.errno("show")
                end.errno("query_qp")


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
    try_all(stage, states | connections(LIFE) | connections(("requested", "established"), qps=True))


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

    def not_run(state, call):
        """These wait for the answer to the request, or find no route from this device."""
        waits = state[:2] == ("requested", "active") and call.split()[0] in (
            "reject",
            "disconnect",
            "accept",
            "destroy",
        )
        return waits or (state, call) == ("bound", "resolve_addr")

    lives = connections(("requested", "established", "disconnected", "rejected"), host=W, qps=True)
    try_all(stage, states | lives, not_run)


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
