# SPDX-License-Identifier: GPL-2.0
"""Every command in every state. A scene goes on for as long as its commands fail."""

from lib import ucma
from lib.differences import because
from lib.network import B
from lib.rdma import COMM_EST, PORT, address
from lib.system import loaded_cm
from lib.ucma import option

from .lives import ASKED, GRANTED, Life, look, new_port

EARLY = "idle bound listening resolved routed"
GROUP = address("239.1.2.3")


def commands(life, end):
    """Those that leave the state alone come first."""
    elsewhere = address(life.host.ip, new_port())
    return {
        "tos": ("SET_OPTION", option(ucma.TOS, b"\x20")),
        "reuse": ("SET_OPTION", option(ucma.REUSEADDR, b"\1\0\0\0")),
        "no reuse": ("SET_OPTION", option(ucma.REUSEADDR, bytes(4))),
        "family": ("SET_OPTION", option(ucma.AFONLY, b"\0\1\0\0")),
        "ack timeout": ("SET_OPTION", option(ucma.ACK_TIMEOUT, b"\x1a")),
        "written": ("WRITE_CM_EVENT", dict(event=ucma.EVENTS["INTERNAL"], status=-5, argument=2**64 - 2)),
        "get option": ("GET_OPTION", {}),
        "join": ("JOIN_MCAST", dict(uid=end.uid, addr=GROUP, join_flags=1)),
        "join ip": ("JOIN_IP_MCAST", dict(uid=end.uid, addr=GROUP)),
        "migrate": ("MIGRATE_ID", dict(fd=end.file.fd)),
        "other notice": ("NOTIFY", dict(event=0)),
        "bind": ("BIND", dict(addr=elsewhere)),
        "bind ip": ("BIND_IP", dict(addr=elsewhere)),
        "resolve": ("RESOLVE_ADDR", dict(dst=life.target, timeout=1000)),
        "resolve ip": ("RESOLVE_IP", dict(dst=address(life.host.ip, PORT), timeout=1000)),
        "service": ("RESOLVE_IB_SERVICE", dict(service=77, flags=1)),
        "route": ("RESOLVE_ROUTE", dict(timeout=1000)),
        "path": ("SET_OPTION", option(ucma.IB_PATH, life.path)),
        "listen": ("LISTEN", {}),
        "connect": ("CONNECT", end.offer(**ASKED)),
        "establish": ("NOTIFY", dict(event=COMM_EST)),
        "disconnect": ("DISCONNECT", {}),
        "reject": ("REJECT", dict(data=b"no")),
        "accept": ("ACCEPT", end.offer(**GRANTED)),
        "confirm": ("ACCEPT", {}),
        "destroy": ("DESTROY_ID", {}),
    }


def is_avoided(state, name):
    is_sending = state in ("connecting", "accepted") and name in ("reject", "accept", "confirm")
    return is_sending and because("ib-reject-stops-resends", loaded_cm() == "c")


def play_all(stage, on, states, **kind):
    for state in states.split():
        played = 0
        while played is not None:
            with stage(state, played, on=on) as play:
                first, played = played, None
                life = Life(play, on, **kind)
                end = life.until(state)
                if not first:
                    look(end)
                table = list(commands(life, end).items())
                harmless = [name for name, _ in table].index("bind")
                for index, (name, (command, fields)) in list(enumerate(table))[first:]:
                    if is_avoided(state, name):
                        continue
                    errno = end.errno(command, step=name, **fields)
                    play.drain()
                    # An accept that fails rejects.
                    if index >= harmless and (not errno or command == "ACCEPT" and state not in EARLY):
                        end.attempt("QUERY_ROUTE")
                        played = index + 1 if index + 1 < len(table) else None
                        break


def test_states_on_roce(stage):
    play_all(stage, "rxe", f"{EARLY} connecting requested accepted answered established serving told disconnected")


def test_states_of_datagrams(stage):
    play_all(stage, "rxe", f"{EARLY} connecting requested established serving", datagrams=True)


def test_states_on_iwarp(stage):
    """A disconnect or a destroy of the end that connects would wait for the other."""
    play_all(stage, "siw", f"{EARLY} requested established serving disconnected")


def test_states_on_infiniband(stage):
    play_all(stage, "hca", "bound resolved routed requested established")


def test_states_without_a_device(stage):
    with stage("a wildcard listener") as play:
        life = Life(play, "rxe")
        end = life.server.listen(B, address("0.0.0.0", PORT))
        look(end)
        for name, (command, fields) in commands(life, end).items():
            end.attempt(command, step=name, **fields)
    with stage("the device is removed") as play:
        life = Life(play, "rxe")
        passive = life.until("serving")
        unread = life.client.routed(life.target)
        unread.call("CONNECT", **unread.offer())
        member = life.server.bound(B, address(B.ip), uid=4, ps=0x111, qp_type=4)
        group = member.call("JOIN_MCAST", uid=4, addr=GROUP)["id"]
        with B.without_device():
            play.settle()
            late = life.server.next_request()
            play.drain()
            life.server.attempt("LEAVE_MCAST", id=group)
            for end in (life.listener, passive, late, member):
                look(end)
                end.attempt("QUERY", option=9)
                for name, (command, fields) in commands(life, end).items():
                    end.attempt(command, step=name, **fields)
