# SPDX-License-Identifier: GPL-2.0
"""Two hosts, of which the near one is ours, and what can happen to them."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from lib.ktap import equal, includes
from lib.network import Host
from lib.rdma import PORT, End, Event, RdmaProbe, address, mask
from lib.rdma_scenes import carry_on
from lib.system import sh, wait_until

# A time of silence, in seconds, that a test can wait for. Probes then come four times in it.
SHORT = 6
# One that outlasts the making of a device, and still has them come often.
LONG = 20
# What an owner must do for its device to go.
YIELDING = {"destroy_on": mask(Event.DEVICE_REMOVAL)}

type Case = Callable[..., None]


@dataclass(frozen=True)
class Stage:
    near: Host
    far: Host
    here: RdmaProbe
    there: RdmaProbe
    is_far_ours: bool = True
    ipv6: bool = False

    def families(self) -> tuple["Stage", "Stage"]:
        return replace(self, ipv6=False), replace(self, ipv6=True)

    def ip(self, host: Host) -> str:
        return host.ip6 if self.ipv6 else host.ip

    def at(self, host: Host, port: int = PORT) -> bytes:
        return address(self.ip(host), port)

    def probe(self, host: Host) -> RdmaProbe:
        return self.here if host == self.near else self.there

    def other(self, host: Host) -> Host:
        return self.far if host == self.near else self.near

    def listener(self, host: Host, port: int = PORT) -> End:
        return self.probe(host).listen(host, self.at(host, port), **YIELDING)

    def client(self, host: Host, port: int = PORT) -> End:
        """Returns an id of `host` that has its route to the other."""
        return self.probe(host).routed(self.at(self.other(host), port), host, self.at(host, 0), **YIELDING)

    def connection(self, *, outgoing: bool = True, seconds: int | None = None, qps: bool = False) -> tuple[End, End]:
        """Returns the near end, which lets its peer be silent for `seconds`, and the far end."""
        client = self.near if outgoing else self.far
        listener, active = self.listener(self.other(client)), self.client(client)
        if seconds is not None:
            (active if outgoing else listener).call("set_peer_timeout", value=seconds)
        _, passive = carry_on(active, listener, "established", qps=qps)
        listener.call("destroy")
        return (active, passive) if outgoing else (passive, active)

    def remove_address(self, host: Host, link: str = "") -> None:
        host.sh(f"ip addr del {self.ip(host)}/{64 if self.ipv6 else 24} dev {link or host.link}")

    def add_address(self, host: Host, link: str = "") -> None:
        host.sh(f"ip addr replace {self.ip(host)}/{'64 nodad' if self.ipv6 else 24} dev {link or host.link}")

    def await_gid(self, host: Host) -> None:
        """The RDMA core learns of an address a moment after the network stack."""
        end = self.probe(host).create(host)
        wait_until(lambda: end.errno("bind", addr=self.at(host, 0)) == 0, "the GID")
        end.call("destroy")

    def repair(self) -> None:
        for host in self.near, self.far:
            host.sh(f"ip link set {host.link} up mtu 1500")
            for it in self.families():
                it.add_address(host)
        for host in self.near, self.far:
            for it in self.families():
                it.await_gid(host)
                host.pin_neighbour(it.ip(self.other(host)), self.other(host).mac)

    def forget_neighbours(self) -> None:
        for host in self.near, self.far:
            for it in self.families():
                host.sh(f"ip neigh del {it.ip(self.other(host))} dev {host.link}")

    @contextmanager
    def dead(self, host: Host) -> Iterator[None]:
        """Has `host` take and send no datagram of RoCE, and answer no search for its test addresses."""
        searches = f"arp daddr ip {host.ip} drop; icmpv6 type nd-neighbor-solicit icmpv6 taddr {host.ip6} drop"
        hook = f"device {host.link} priority 0; udp dport 4791 drop"
        host.sh(f"""nft 'table netdev dead {{ chain in {{ type filter hook ingress {hook}; {searches}; }}
            chain out {{ type filter hook egress {hook}; }}; }}'""")
        try:
            yield
        finally:
            host.sh("nft delete table netdev dead")

    def restart(self, host: Host) -> None:
        """Makes its device anew, and lets no goodbye out."""
        with self.other(host).losing(100, surely=False):
            host.remove_device()
        host.add_device()


def both_families(test: Case) -> Case:
    """Marks a test that is run over IPv4 and over IPv6."""
    test.__dict__["both_families"] = True
    return test


def ours_only(test: Case) -> Case:
    """Marks a test that needs our stack at the far end too, or only a near one."""
    test.__dict__["far"] = "rust"
    return test


def c_only(test: Case) -> Case:
    test.__dict__["far"] = "c"
    return test


def cases(suite: Mapping[str, Any], far: str) -> dict[str, Case]:
    def over(test: Case, ipv6: bool, stage: Stage) -> None:
        test(stage.families()[ipv6])

    found: dict[str, Case] = {}
    for name, test in suite.items():
        if not name.startswith("test_") or getattr(test, "far", far) != far:
            continue
        if hasattr(test, "both_families"):
            found |= {f"{name}_over_ipv{6 if ipv6 else 4}": partial(over, test, ipv6) for ipv6 in (False, True)}
        else:
            found[name] = test
    return found


def ends_with(end: End, errno: int = 0) -> None:
    includes(end.expect(Event.DISCONNECTED), status=-errno)


def stay_quiet(*ends: End, seconds: float = 0.2) -> None:
    time.sleep(seconds)
    equal([end.pending(0) for end in ends], [[] for _ in ends])


@contextmanager
def sysctl(name: str, value: int) -> Iterator[None]:
    before = sh(f"cat /proc/sys/{name}").strip()
    sh(f"echo {value} >/proc/sys/{name}")
    try:
        yield
    finally:
        sh(f"echo {before} >/proc/sys/{name}")
