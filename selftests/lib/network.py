# SPDX-License-Identifier: GPL-2.0
"""Hosts inside one guest: network namespaces with soft RoCE, joined by a veth pair."""

import os
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .counters import CountingPort
from .mad import ATTRIBUTES, PROBER
from .system import sh, wait_until


def gid(address: str) -> bytes:
    """Returns the RoCE v2 GID of an IP address."""
    return socket.inet_pton(socket.AF_INET6, address if ":" in address else f"::ffff:{address}")


@dataclass(frozen=True)
class Host(CountingPort):
    device: str
    link: str
    ip: str
    ip6: str
    namespace: str | None = None
    driver: str = "rxe"

    def command(self, program: str) -> str:
        """Returns a command line that runs one program on this host."""
        return f"nsenter --net=/run/netns/{self.namespace} {program}" if self.namespace else program

    @property
    def sysfs(self) -> Path:
        return Path(f"/sys/class/infiniband/{self.device}/ports/1")

    @property
    def mac(self) -> str:
        return "02:00:" + socket.inet_aton(self.ip).hex(":")

    def sh(self, program: str) -> str:
        return sh(self.command(program))

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Makes the sockets of the block belong to this host."""
        own = "/proc/thread-self/ns/net"
        with open(own) as home, open(f"/run/netns/{self.namespace}" if self.namespace else own) as there:
            os.setns(there.fileno())
            try:
                yield
            finally:
                os.setns(home.fileno())

    def ip_batch(self, script: str) -> None:
        self.sh(f"ip -batch - <<END\n{script}\nEND")

    def pin_neighbour(self, ip: str, mac: str) -> None:
        self.sh(f"ip neigh replace {ip} lladdr {mac} dev {self.link} nud permanent")

    def bring_up(self) -> None:
        script = f"""link set lo up
            addr add {self.ip}/24 dev {self.link}
            addr add {self.ip6}/64 dev {self.link} nodad
            link set {self.link} up"""
        self.ip_batch(script)

    def add_device(self) -> None:
        self.sh(f"rdma link add {self.device} type {self.driver} netdev {self.link}")

    def remove_device(self) -> None:
        self.sh(f"rdma link del {self.device}")

    @contextmanager
    def without_device(self) -> Iterator[None]:
        self.remove_device()
        try:
            yield
        finally:
            self.add_device()

    def wait_for_listener(self) -> None:
        """Waits until a user of rdma_cm listens here."""
        wait_until(lambda: "LISTEN" in self.sh("rdma resource show cm_id"), "a listener")

    def dropping(self, kind: str, first: int = 999_999) -> AbstractContextManager[Callable[[], int]]:
        """Drops the first messages of one kind that come to this host."""
        # Bit 352 of a UDP datagram is the MAD's attribute id.
        return self._filtering(f"@th,352,16 {ATTRIBUTES[kind]} numgen inc mod 1000000 < {first}", kind)

    def dropping_goodbyes(self) -> AbstractContextManager[Callable[[], int]]:
        """Drops the DREQs that come to this host, but not the probes."""
        # Bit 416 is the sender's id.
        return self._filtering(f"@th,352,16 {ATTRIBUTES['dreq']} @th,416,32 != {PROBER}", "dreq")

    def dropping_message_ends(self) -> AbstractContextManager[Callable[[], int]]:
        """Drops the last packet of each SEND that has several, on any QP."""
        # Bit 64 is the opcode.
        return self._filtering("@th,64,8 2", "end of a message", qp="> 1")

    def losing(self, percent: int, surely: bool = True) -> AbstractContextManager[Callable[[], int]]:
        """Drops a share of the messages that come to this host, at random."""
        return self._filtering(f"numgen random mod 100 < {percent}" if percent < 100 else "", "message", surely)

    def delay_mpa_replies(self) -> None:
        """Makes TCP resend each one that comes to this host, unless bit 130 makes it a rejection.

        siw sends its reply before it takes over the socket, and never reads data that comes in between.
        Our iw_cm prevents that for a client on the same host.
        """
        ports, reply = "tcp sport . tcp dport", f"@ih,0,80 0x{b'MPA ID Rep'.hex()} @ih,130,1 0"
        seen = "set seen { type inet_service . inet_service; flags dynamic; }"
        rule = f"{reply} {ports} != @seen add @seen {{ {ports} }} drop"
        self.sh(f"nft 'table inet mpa {{ {seen}; chain in {{ type filter hook input priority 0; {rule}; }}; }}'")

    @contextmanager
    def _filtering(self, condition: str, kind: str, surely: bool = True, qp: str = "1") -> Iterator[Callable[[], int]]:
        """Yields a function that returns how many messages were dropped. With `surely`, one must be."""
        # Bit 104 is the destination QP.
        rule = f"udp dport 4791 @th,104,24 {qp} {condition}"
        self.sh(f"nft 'table inet loss {{ chain in {{ type filter hook input priority 0; {rule} counter drop; }}; }}'")

        def dropped() -> int:
            return sum(map(int, re.findall(r"packets (\d+)", self.sh("nft list table inet loss"))))

        try:
            yield dropped
            assert not surely or dropped(), f"no {kind} was dropped"
        finally:
            self.sh("nft delete table inet loss")


A = Host("rxe0", "a0", "10.0.0.1", "fd00::1")
B = Host("rxe1", "b0", "10.0.0.2", "fd00::2", namespace="b")
# It talks to itself, because siw makes its sockets in the namespace of whoever calls it.
W = Host("siw0", "w0", "10.0.1.1", "fd01::1", driver="siw")


def pin_neighbours() -> None:
    """Spares A and B a search. ib_core misses an ARP reply that comes at once, and waits for its timeout."""
    A.pin_neighbour(B.ip, B.mac)
    B.pin_neighbour(A.ip, A.mac)


@contextmanager
def behind_rxe() -> Iterator[str]:
    """Yields a prefix for programs that must not overtake rxe's workers.

    rxe completes a receive before it acknowledges it, and sends no ACK if the QP is disconnected
    in between. The sender of a program's last message then retries for ever, on any stack.
    """
    workers = Path("/sys/devices/virtual/workqueue/cpumask")
    before = workers.read_text()
    workers.write_text("1")
    try:
        yield "taskset 1 chrt --idle 0"
    finally:
        workers.write_text(before)


def set_up(*, modules: str, devices: tuple[Host, ...] = (A, B)) -> None:
    """Loads the modules, joins A and B, and gives some hosts an RDMA device."""
    sh(f"""modprobe -a rdma_rxe {modules}
        ip netns add {B.namespace}
        ip link add {A.link} address {A.mac} type veth peer name {B.link} address {B.mac} netns {B.namespace}""")
    A.bring_up()
    B.bring_up()
    if W in devices:
        sh(f"modprobe siw; ip link add {W.link} address {W.mac} type dummy")
        W.bring_up()
    for host in devices:
        host.add_device()
