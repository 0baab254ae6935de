# SPDX-License-Identifier: GPL-2.0
"""What can happen to one end. Each function strikes, yields, and then clears up if that can be done."""

import signal
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .stage import End

type Blow = Iterator[None]


def stopped(end: "End", _peer: "End") -> Blow:
    end.machine.send_signal("program", signal.SIGSTOP)
    end.answers = False
    yield
    end.machine.send_signal("program", signal.SIGCONT)
    end.answers = True


def slow(end: "End", _peer: "End", milliseconds: int = 50) -> Blow:
    end.tell(f"slow {milliseconds}")
    yield
    end.tell("slow 0")


def killed(end: "End", _peer: "End") -> Blow:
    end.machine.kill("program")
    end.answers = False
    yield


def silent(end: "End", peer: "End") -> Blow:
    """Its packets vanish both ways, as behind a router: no neighbour is missed."""
    end.machine.set_port("type bridge_slave locked on learning off flood off fdb_flush")
    end.pin(peer)
    peer.pin(end)
    yield
    end.machine.set_port("type bridge_slave locked off learning on flood on")


def no_arp(end: "End", peer: "End") -> Blow:
    """It can still send."""
    end.machine.deafen(1)
    end.pin(peer)
    peer.forget(end)
    yield
    end.machine.deafen(-1)


def no_route(end: "End", _peer: "End") -> Blow:
    """The one to the bystander stays."""
    route = f"{end.subnet.with_prefix(0)} dev LINK"
    end.machine.ip(f"route del {route}")
    yield
    end.machine.ip(f"route add {route}")


def address_removed(end: "End", _peer: "End") -> Blow:
    end.machine.remove_address()
    yield
    end.machine.add_address()


def address_readded(end: "End", _peer: "End") -> Blow:
    end.machine.remove_address()
    end.machine.add_address()
    yield


def address_moved(end: "End", _peer: "End") -> Blow:
    end.machine.fail_over()
    yield


def new_mac(end: "End", peer: "End") -> Blow:
    """The peer hears of it, as from a gratuitous ARP."""
    end.mac = "06" + end.mac[2:]
    end.machine.ip(f"link set LINK address {end.mac}")
    peer.pin(end)
    yield


def no_carrier(end: "End", _peer: "End") -> Blow:
    end.machine.set_port("down")
    yield
    end.machine.set_port("up")


def link_down(end: "End", _peer: "End") -> Blow:
    end.machine.ip("link set LINK down")
    yield
    end.machine.ip("link set LINK up")
    end.machine.add_address()


def new_device(end: "End", _peer: "End") -> Blow:
    end.machine.renew_device()
    yield


# These last for a time. The others are over at once.
SPELLS = (stopped, slow, silent, no_arp, no_route, address_removed, no_carrier, link_down)
BLOWS = {it.__name__: it for it in (*SPELLS, killed, address_readded, address_moved, new_mac, new_device)}
# The host that these strike must go on serving others.
HOST_SURVIVES = ("stopped", "slow", "killed", "no_route")
