# SPDX-License-Identifier: GPL-2.0
"""Scenes that operators have met. Each has a short form, for our stack with its timeouts shortened."""

from dataclasses import replace

from .changes import CHANGES
from .scenes import ENDS, Scene


def deaf_client(seconds: int) -> Scene:
    """A server exits after its client has stopped answering ARP. What waits for ARP can stall rxe's QP1."""
    script = (("reach", "established"), ("strike", "client", "no_arp"), ("strike", "server", "killed"))
    script += (("wait", seconds), ("clear",), ("clear",))
    return Scene("deaf_client", script, ids=300, most_resends={"dreq": 600}, seconds=seconds)


def stopped_server(seconds: int) -> Scene:
    """Requests beyond the backlog get no MRA, so they must wait at the client."""
    script = (("strike", "server", "stopped"), ("connect",), ("wait", seconds), ("clear",), ("await_connects",))
    script += (("carry_on",), ("settle",))
    demands = dict(unharmed=ENDS, most_resends={"req": 1600}, seconds=seconds)
    return Scene("stopped_server", script, ids=400, backlog=128, **demands)


def busy_for(ids: int, milliseconds: int) -> float:
    """Under emulation an id also takes about 10 ms of work."""
    return ids * (milliseconds + 10) / 1000


def slow_server(ids: int, milliseconds: int, most_resends: int) -> Scene:
    script = (("strike", "server", "slow", milliseconds), ("connect",), ("await_connects",), ("clear",))
    script += (("carry_on",), ("settle",))
    demands = dict(unharmed=ENDS, most_resends={"req": most_resends}, seconds=busy_for(ids, milliseconds))
    return Scene("slow_server", script, ids=ids, backlog=128, **demands)


def mass_exit(ids: int, qps: bool, milliseconds: int) -> Scene:
    """A busy server hears of each connection's end, and about once."""
    script = (("reach", "established"), ("strike", "server", "slow", milliseconds), ("strike", "client", "killed"))
    script += (("settle", 30),)
    demands = dict(unharmed=("server",), most_resends={"dreq": ids // 4}, seconds=busy_for(ids, milliseconds))
    return Scene("mass_exit", script, ids=ids, qps=qps, alone=ids > 1000, **demands)


def exit_then_no_route(before: int, seconds: int) -> Scene:
    """rxe puts QP1 in error for a packet that has no route."""
    script = (("reach", "established"), ("strike", "server", "silent"), ("strike", "client", "killed"))
    script += (("wait", before), ("strike", "client", "no_route"), ("wait", seconds), *[("clear",)] * 3)
    return Scene("exit_then_no_route", script, ipv6=True)


def deaf_senders(seconds: int) -> Scene:
    """The server's search for each of six senders fails, which must not hold up the bystander's requests."""
    script = (("strike", "client", "no_arp"), ("connect_from_many", 6), ("wait", seconds), ("clear",))
    script += (("strike", "client", "killed"), ("strike", "server", "killed"))
    return Scene("deaf_senders", script, ids=120)


def failover() -> Scene:
    """The client's DREQ comes to the server's other adapter."""
    script = (("reach", "established"), ("strike", "server", "address_moved"), ("carry_on",), ("settle", 20))
    return Scene("failover", script, prompt=True, unharmed=ENDS)


def renumbered_client() -> Scene:
    """Its first request may look stale. That must end the old connection, so that the second is accepted."""
    script = (("reach", "established"), ("strike", "client", "silent"), ("strike", "client", "killed"))
    script += (("restart_client",), ("clear",), ("clear",), ("connect",), ("settle",))
    script += (("restart_program",), ("connect",), ("settle", 20))
    return Scene("renumbered_client", script, unharmed=("client",))


def with_c_server(scene: Scene) -> Scene:
    return replace(scene, name=f"{scene.name}_on_c", c_end="server")


def across(change: str, ipv6: bool = False) -> Scene:
    """It is played alone, since an event of any link voids all handles, and so would hide a stale one."""
    script = (("connect_across", change),)
    return Scene(change + "_ipv6" * ipv6, script, ipv6=ipv6, prompt=True, alone=True, watched=False)


REMEMBERED = [*map(across, CHANGES), across("changed_route", ipv6=True)]
FULL = [
    deaf_client(90),
    stopped_server(130),
    with_c_server(stopped_server(130)),
    # A C client resends about 3,000 times.
    slow_server(700, 200, 3500),
    with_c_server(slow_server(700, 200, 3500)),
    mass_exit(3000, True, 2),
    replace(mass_exit(50_000, False, 0), name="huge_exit"),
    exit_then_no_route(4, 10),
    replace(deaf_senders(60), alone=True),
    failover(),
    renumbered_client(),
    *REMEMBERED,
]
SHORT = [
    deaf_client(15),
    stopped_server(30),
    slow_server(400, 100, 1200),
    mass_exit(1000, False, 5),
    exit_then_no_route(1, 5),
    deaf_senders(20),
    failover(),
    renumbered_client(),
    *REMEMBERED,
]
