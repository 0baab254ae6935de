# SPDX-License-Identifier: GPL-2.0
"""What can change between two connections to one peer. The second must not get what was kept for the first.

Both stacks must meet the same demands. No connection ends, since a route is shared only while it is in use.
There is none for the P_Key: rxe has just one, for good.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING

from lib.ktap import equal, includes
from lib.scenes import let_stock_lapse
from lib.system import PATIENCE

if TYPE_CHECKING:
    from .stage import End

# One of them must be quick enough to meet the first connection's handle.
ROUNDS = 3
MTU_1024, MTU_2048 = 3, 4


def await_count(end: "End", actor: str, key: str, number: int) -> None:
    """It looks often, since the time counts."""
    deadline = time.monotonic() + PATIENCE
    while (tally := end.tally(actor))[key] < number and time.monotonic() < deadline:
        time.sleep(0.005)
    assert tally[key] == number, f"the {end.role}'s {actor} has not got {number} {key}, but {dict(tally)}"


class Change(ABC):
    def __init__(self, client: "End", server: "End", port: int) -> None:
        self.client, self.server, self.port = client, server, port
        self.both_ways = ((client, server), (server, client))
        self.source, self.target = "", server.address
        self.known: set[tuple[str, int]] = set()

    def prepare(self) -> None:
        for end, peer in self.both_ways:
            end.pin(peer)

    @abstractmethod
    def change_and_connect(self) -> None: ...

    def undo(self) -> None:  # noqa: B027
        """Not every change leaves something to undo."""

    def play(self) -> Iterator[float]:
        """Yields the seconds that each round has taken."""
        self.prepare()
        self.client.machine.overhear()
        for _ in range(ROUNDS):
            let_stock_lapse()
            started = time.monotonic()
            self.connect()
            self.change_and_connect()
            yield time.monotonic() - started
            self.undo()

    def connect(self, actor: str = "program", mac: str = "", ttls: tuple[int, int] = (64, 64), mtu: int = MTU_1024):
        """Requires this of its datagrams: the MAC that both ends send to, the hop limit of each, and the MTU."""
        before = [end.tally(actor)["established"] for end in (self.client, self.server)]
        self.client.machine.tell(actor, f"connect {self.target} {self.port} 1 {self.source}")
        for end, number in zip((self.client, self.server), before, strict=True):
            await_count(end, actor, "established", number + 1)
        messages = [it for it in self.client.machine.overhear() if (it["kind"], it["local_id"]) not in self.known]
        self.known |= {(it["kind"], it["local_id"]) for it in messages}
        there = {"mac": mac or self.server.mac, "ttl": ttls[0]}
        wanted = {"req": there | {"hop_limit": ttls[0], "mtu": mtu}, "rtu": there}
        wanted["rep"] = {"mac": mac or self.client.mac, "ttl": ttls[1]}
        # An early resend can draw an MRA.
        equal({it["kind"] for it in messages} - {"mra"}, set(wanted))
        for message in messages:
            includes(message, **wanted.get(message["kind"], {}))


class ChangedMac(Change):
    """rxe takes the MAC on the wire from the neighbour table. What shows the one that an id has is
    that rdma_cm tells it when the table gets another.
    """

    MAC, TOLD = "06:00:00:00:00:01", "!UNREACHABLE:-110"

    def prepare(self) -> None:
        super().prepare()
        self.client.tell("hold destroy")
        self.told = 0
        for end in (self.client, self.server):
            end.machine.take_any_mac()

    def one_more_is_told(self) -> None:
        self.told += 1
        await_count(self.client, "program", self.TOLD, self.told)

    def change_and_connect(self) -> None:
        for end, peer in self.both_ways:
            end.machine.ip(f"neigh replace {peer.address} lladdr {self.MAC} dev LINK nud permanent")
        self.one_more_is_told()
        self.connect(mac=self.MAC)

    def undo(self) -> None:
        super().prepare()
        self.one_more_is_told()


class ChangedRoute(Change):
    """First only the hop limits change, and then a gateway comes between the ends."""

    GATEWAY_MAC = "06:00:00:00:00:02"

    def prepare(self) -> None:
        super().prepare()
        self.gateway = self.client.subnet.address(200)
        for end in (self.client, self.server):
            end.machine.take_any_mac()
            end.machine.ip(f"neigh replace {self.gateway} lladdr {self.GATEWAY_MAC} dev LINK nud permanent")

    def change_and_connect(self) -> None:
        for via, mac, ttls in (("", "", (9, 11)), (f"via {self.gateway}", self.GATEWAY_MAC, (13, 15))):
            for (end, peer), ttl in zip(self.both_ways, ttls, strict=True):
                end.machine.ip(f"route replace {peer.address} {via} dev LINK hoplimit {ttl}")
            self.connect(mac=mac, ttls=ttls)

    def undo(self) -> None:
        for end, peer in self.both_ways:
            end.machine.ip(f"route del {peer.address} dev LINK")


class ChangedGid(Change):
    """Each end's address is removed and added again. Nothing can be sent from the former GID entry."""

    # They are second addresses, since a link's neighbours go with its last.
    LASTS = (8, 9)

    def prepare(self) -> None:
        self.source, self.target = addresses = [self.client.subnet.address(it) for it in self.LASTS]
        for (end, peer), last, other in zip(self.both_ways, self.LASTS, reversed(addresses), strict=True):
            end.machine.add_address(last)
            end.machine.ip(f"neigh replace {other} lladdr {peer.mac} dev LINK nud permanent")
        self.server.start(f"listen {self.target} {self.port} 1 16")

    def change_and_connect(self) -> None:
        for end, last in zip((self.client, self.server), self.LASTS, strict=True):
            end.machine.renew_address(last)
        self.connect()


class ChangedMtu(Change):
    def change_and_connect(self) -> None:
        self.client.machine.ip("link set LINK mtu 2200")
        self.connect(mtu=MTU_2048)

    def undo(self) -> None:
        self.client.machine.ip("link set LINK mtu 1500")


class ChangedNamespace(Change):
    """The second connection has the same adapters, addresses, MACs, hop limits and port, in other namespaces."""

    def prepare(self) -> None:
        super().prepare()
        for end, peer in self.both_ways:
            end.machine.add_twin(peer.address, peer.mac)
            end.machine.start("twin", 5 << 20)
        self.client.machine.tell("twin", "hold hang_up")
        self.server.machine.tell("twin", f"listen {self.target} {self.port} 1 16")
        self.server.tally("twin")

    def change_and_connect(self) -> None:
        self.connect("twin")
        equal(self.server.tally("twin")["requests"], self.server.tally()["requests"])


CHANGES = {
    "changed_mac": ChangedMac,
    "changed_route": ChangedRoute,
    "changed_gid": ChangedGid,
    "changed_mtu": ChangedMtu,
    "changed_namespace": ChangedNamespace,
}
