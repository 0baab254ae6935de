# SPDX-License-Identifier: GPL-2.0
"""Counts a connection's instructions on each stack among many connections, listeners and peers."""

from ipaddress import IPv4Address

from lib.network import A, B, Host

from . import lifetime
from .lifetime import RUNS, command, instructions
from .workload import record

PEERS = 1000
FIRST_PEER = IPv4Address("10.1.0.1")
# An address handle can name only the first 256 GIDs of a port.
DEVICES = 4


def add_peers() -> None:
    """Replaces A's device by several, and deals the addresses out among them."""
    B.sh(f"ip route add 10.0.0.0/8 dev {B.link}")
    for number in range(DEVICES):
        host = Host(f"rxe_peer{number}", f"peer{number}", str(FIRST_PEER + number), ip6="")
        addresses = [FIRST_PEER + it for it in range(number, PEERS, DEVICES)]
        host.sh(f"ip link add {host.link} link {A.link} address {host.mac} up type macvlan")
        host.ip_batch("\n".join(f"addr add {it}/8 dev {host.link}" for it in addresses))
        host.pin_neighbour(B.ip, B.mac)
        B.ip_batch("\n".join(f"neigh add {it} lladdr {host.mac} dev {B.link} nud permanent" for it in addresses))
        host.add_device()
    A.remove_device()


def from_peers(count: int) -> str:
    """Takes the middle ones: ib_core searches its GIDs in order, so they cost it what the average one does."""
    return command(1000, f"-s {FIRST_PEER + (PEERS - count) // 2} -a {count}")


def measure(cases: dict[str, tuple[str, int]]) -> None:
    """Takes the command of each figure, and its number of runs. The first also fills the caches."""
    warm_up, _ = next(iter(cases.values()))
    for stack in lifetime.each_stack():
        instructions(warm_up)
        for figure, (line, runs) in cases.items():
            for _ in range(runs):
                record(figure, stack, instructions(line))


def main() -> None:
    lifetime.set_up()
    measure(
        {
            "few": (command(1000), RUNS),
            "listeners": (command(1000, "-l 1000"), RUNS),
            "many": (command(100_000, "-w 1000"), 1),
        }
    )
    add_peers()
    measure({"few_peers": (from_peers(DEVICES), RUNS), "peers": (from_peers(PEERS), RUNS)})


if __name__ == "__main__":
    main()
