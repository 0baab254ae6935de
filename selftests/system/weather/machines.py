# SPDX-License-Identifier: GPL-2.0
"""The hosts of the scenes in one guest: each scene has its own switch, subnet, links and devices.

All clients share one namespace and all servers another, because ib_core gives each device
3,000 files of sysfs in every namespace.
"""

import os
import re
import select
import signal
import socket
import struct
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from ipaddress import IPv6Address
from itertools import cycle
from pathlib import Path

from lib import mad
from lib.network import Host, gid
from lib.peer import HEADERS, PORT, Message
from lib.system import NETLINK_RDMA, PATIENCE, PROGRAMS, sh, wait_until

ACTOR = f"{PROGRAMS}/actor"
NAMESPACES = {"client": "client", "server": "server", "bystander": None}
# The seconds between two changes of a neighbour; see nudge().
NUDGE = 0.25
KINDS = ("req", "rep", "dreq")
ROOT = Host("", "", "", "")
PIPES = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0)
ETH_P_ALL, TWIN_VLAN = 3, 7
# From rdma_netlink.h.
NEWLINK, REQUEST_AND_ACK, DEV_NAME, NDEV_NAME, LINK_TYPE = 5123, 5, 2, 51, 65


class Ip:
    """An ip that stays and takes lines, since starting one is slow under emulation."""

    def __init__(self, namespace: str | None) -> None:
        self.lock = threading.Lock()
        with replace(ROOT, namespace=namespace).entered():
            self.process = subprocess.Popen(["ip", "-force", "-batch", "-"], **PIPES)

    def __call__(self, script: str) -> None:
        """It does not say when it is done, but complains of a word that it does not know."""
        with self.lock:
            self.process.stdin.write(f"{script}\nfinished\n".encode())
            said = b""
            while not re.search(rb"finished.*\nCommand failed.*\n", said):
                said += (more := os.read(self.process.stdout.fileno(), 4096))
                if not more:
                    break
        if not more or said.count(b"Command failed") > 1:
            raise RuntimeError(f"{script}\n{said.decode()}")


ip_of = cache(Ip)


def ip(host: Host, script: str) -> None:
    ip_of(host.namespace)(script)


def add_device(host: Host) -> None:
    """As Host.add_device, but without starting a program."""
    body = b""
    for kind, text in ((DEV_NAME, host.device), (LINK_TYPE, "rxe"), (NDEV_NAME, host.link)):
        body += struct.pack("HH16s", 20, kind, text.encode())
    with host.entered(), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_RDMA) as netlink:
        netlink.send(struct.pack("IHHII", 16 + len(body), NEWLINK, REQUEST_AND_ACK, 0, 0) + body)
        if status := struct.unpack_from("i", netlink.recv(4096), 16)[0]:
            raise OSError(-status, f"cannot add {host.device}")


def nudge() -> None:
    """ib_core misses an ARP reply that comes at once, but looks again when any neighbour changes.

    So scenes would help each other by chance. This helps all alike.
    """
    own_ip = Ip(None)
    for last in cycle((1, 2)):
        own_ip(f"neigh replace 10.255.0.1 lladdr 02:00:00:00:00:0{last} dev anchor")
        time.sleep(NUDGE)


def set_up() -> None:
    # libibverbs would load every provider into each actor.
    sh("modprobe -a rdma_rxe rdma_ucm bridge veth; find /etc/libibverbs.d -type f ! -name rxe.driver -delete")
    # The console is slow, and links chatter. Warnings still show.
    Path("/proc/sys/kernel/printk").write_text("5")
    Path("/proc/sys/net/core/netdev_unregister_timeout_secs").write_text(str(int(PATIENCE)))
    settings = {"ipv4/conf/all/arp_ignore": 1, "ipv6/conf/default/accept_dad": 0, "ipv6/conf/default/accept_ra": 0}
    for family in ("ipv4", "ipv6"):
        for level in "123":
            Path(f"/proc/sys/net/{family}/neigh/default/gc_thresh{level}").write_text("8192")
    sh("ip netns add client; ip netns add server")
    for role, namespace in NAMESPACES.items():
        host = Host(f"anchor_{role[0]}", "anchor", "", "", namespace)
        with host.entered():
            for name, value in settings.items():
                Path("/proc/sys/net", name).write_text(str(value))
        # rxe's UDP socket serves a whole namespace, and goes with its last device.
        ip(host, "link set lo up\nlink add anchor up type veth")
        add_device(host)
    threading.Thread(target=nudge, daemon=True).start()


@dataclass(frozen=True)
class Subnet:
    number: int
    ipv6: bool

    def address(self, last: int, ipv6: bool | None = None) -> str:
        if self.ipv6 if ipv6 is None else ipv6:
            return f"fd01:{self.number:x}::{last:x}"
        return f"10.{1 + self.number // 256}.{self.number % 256}.{last}"

    def with_prefix(self, last: int) -> str:
        return f"{self.address(last)}/{64 if self.ipv6 else 24}"

    def host(self, role: str, spare: bool = False) -> Host:
        last = 1 + list(NAMESPACES).index(role) + 100 * spare
        name = f"{role[0]}{self.number}{'x' * spare}"
        return Host(f"rxe_{name}", name, self.address(last, False), self.address(last, True), NAMESPACES[role])


class Switch:
    """With `cabled`, a VLAN joins it to its twin in the other guest."""

    def __init__(self, subnet: Subnet, cabled: bool) -> None:
        self.number = number = subnet.number
        name, trunk = f"switch{number}", f"trunk{number}"
        script = [f"link add {name} group {number} type bridge mcast_snooping 0"]
        if cabled:
            script += [f"link add link eth0 name {trunk} group {number} master {name} type vlan id {number}"]
        script += [f"link set {link} {it}" for link in [name] + [trunk] * cabled for it in ("addrgenmode none", "up")]
        ip(ROOT, "\n".join(script))

    def close(self) -> None:
        """Takes the links of its hosts with it."""
        subprocess.run(["ip", "link", "del", "group", str(self.number)], check=True)


class Machine:
    """One host, with its adapters and the actors that run on it."""

    def __init__(self, subnet: Subnet, role: str) -> None:
        self.subnet, self.role = subnet, role
        self.adapters: list[Host] = []
        self.actors: dict[str, subprocess.Popen[bytes]] = {}
        self.deafness = 0
        self.tap: socket.socket | None = None
        self.twin: Host | None = None
        self.host = self.add_adapter()
        self.last = 1 + list(NAMESPACES).index(role)
        self.add_address()

    def add_adapter(self) -> Host:
        host = self.subnet.host(self.role, spare=bool(self.adapters))
        there = f"netns {host.namespace}" if host.namespace else ""
        peer = f"name {host.link} address {host.mac} {there}"
        script = f"""link add p{host.link} group {self.subnet.number} type veth peer {peer}
            link set p{host.link} addrgenmode none
            link set p{host.link} master switch{self.subnet.number} up"""
        ip(ROOT, script)
        ip(host, f"link set {host.link} up")
        add_device(host)
        self.adapters.append(host)
        return host

    def close(self) -> None:
        for name in list(self.actors):
            self.kill(name)
        if self.tap:
            self.tap.close()
        if self.twin:
            self.twin.remove_device()
            sh(f"ip -n {self.twin.namespace} link del {self.twin.link}; ip netns del {self.twin.namespace}")
        # If a device goes with its link, and slowly, rxe lets go of the namespace's socket twice.
        for adapter in self.adapters:
            adapter.remove_device()

    def ip(self, script: str) -> None:
        """LINK stands for the link that is in use."""
        ip(self.host, script.replace("LINK", self.host.link))

    def set_port(self, setting: str) -> None:
        """Changes the switch's end of that link."""
        ip(ROOT, f"link set p{self.host.link} {setting}")

    def deafen(self, change: int) -> None:
        """While the changes add up to more than zero, no question for its address reaches it."""
        self.deafness += change
        flood = "off" if self.deafness else "on"
        self.set_port(f"type bridge_slave bcast_flood {flood} mcast_flood {flood}")

    def _gids(self, last: int) -> Iterator[int]:
        wanted = IPv6Address(gid(self.subnet.address(last))).packed.hex(":", 2)
        for index in range(16):
            with suppress(OSError):
                if (self.host.sysfs / f"gids/{index}").read_text().strip() == wanted:
                    yield index

    def _has_gid(self, last: int) -> bool:
        return next(self._gids(last), None) is not None

    def add_address(self, last: int | None = None) -> None:
        last = last or self.last
        self.ip(f"addr replace {self.subnet.with_prefix(last)} dev LINK")
        wait_until(lambda: self._has_gid(last), "a GID")

    def remove_address(self) -> None:
        """Returns once those who resolve an address have had their chance to miss it."""
        self.ip(f"addr del {self.subnet.with_prefix(self.last)} dev LINK")
        wait_until(lambda: not self._has_gid(self.last), "a GID to go")
        time.sleep(4 * NUDGE)

    def renew_address(self, last: int) -> None:
        """Is as quick as it can be."""
        self.ip(f"addr del {self.subnet.with_prefix(last)} dev LINK")
        wait_until(lambda: not self._has_gid(last), "a GID to go")
        self.add_address(last)

    def take_any_mac(self) -> None:
        """So its peer can be given another MAC for it with no event of a link, which would void all handles."""
        chain = f"type filter hook ingress device {self.host.link} priority 0; meta pkttype other meta pkttype set host"
        self.host.sh(f"nft 'table netdev {self.host.link} {{ chain in {{ {chain}; }}; }}'")

    def add_twin(self, peer: str, peer_mac: str) -> None:
        """Gives a new namespace the same adapter, through a VLAN, and the same address."""
        name = f"{self.host.link}t"
        sh(f"ip netns add {name}")
        self.twin = twin = replace(self.host, device=f"anchor_{name}", link=name, namespace=name)
        self.ip(f"link add link LINK name {name} netns {name} type vlan id {TWIN_VLAN}")
        twin.ip_batch(f"""link add anchor up type veth
            link set {name} up
            addr add {self.subnet.with_prefix(self.last)} dev {name}
            neigh add {peer} lladdr {peer_mac} dev {name} nud permanent""")
        # For rxe's UDP socket.
        add_device(replace(twin, link="anchor"))
        wait_until(lambda: len(list(self._gids(self.last))) == 2, "the twin's GID")

    def overhear(self) -> list[Message]:
        """Returns the messages that have passed its link since the last call, with their "mac" and "ttl"."""
        if not self.tap:
            self.tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
            self.tap.bind((f"p{self.host.link}", ETH_P_ALL))
        ttl, udp = (21, 54) if self.subnet.ipv6 else (22, 34)
        start, messages = udp + 8 + len(HEADERS), []
        with suppress(BlockingIOError):
            while frame := self.tap.recv(2048):
                if len(frame) == start + mad.SIZE + 4 and int.from_bytes(frame[udp + 2 : udp + 4]) == PORT:
                    messages.append(mad.decode(frame[start:-4]) | {"mac": frame[:6].hex(":"), "ttl": frame[ttl]})
        return messages

    def renumber(self, last: int) -> None:
        self.remove_address()
        self.last = last
        self.add_address()

    def fail_over(self) -> None:
        """As under an active-backup bond, another adapter takes the address and the MAC."""
        spare = self.add_adapter()
        self.remove_address()
        self.set_port("nomaster")
        mac, self.host = self.host.mac, spare
        self.ip(f"link set LINK address {mac}")
        self.add_address()

    def renew_device(self) -> None:
        self.host.remove_device()
        add_device(self.host)
        wait_until(lambda: self._has_gid(self.last), "a GID")

    def resends(self) -> Counter[str]:
        return Counter({kind: sum(it.counter(f"tx_retries/{kind}") for it in self.adapters) for kind in KINDS})

    def start(self, name: str, first_qp: int) -> None:
        """The one named "twin" runs in the twin's namespace."""
        if name not in self.actors:
            with (self.twin if name == "twin" else self.host).entered():
                self.actors[name] = subprocess.Popen([ACTOR, str(first_qp)], **PIPES)
            self.tally(name)

    def tell(self, name: str, *commands: str) -> None:
        """One that is stopped obeys later, and one that was killed never."""
        if actor := self.actors.get(name):
            actor.stdin.write("".join(f"{it}\n" for it in commands).encode())

    def tally(self, name: str) -> dict[str, int]:
        output = self.actors[name].stdout
        with suppress(BrokenPipeError):
            self.tell(name, "tally")
        if not select.select([output], [], [], 3 * PATIENCE)[0]:
            raise TimeoutError(f"the {self.role}'s {name} is stuck in the kernel")
        if not (line := os.read(output.fileno(), 4096).decode()).startswith("open="):
            raise RuntimeError(f"the {self.role}'s {name} has ended: {line}")
        return {key: int(value) for key, value in (field.split("=") for field in line.split())}

    def send_signal(self, name: str, number: signal.Signals) -> None:
        self.actors[name].send_signal(number)

    def kill(self, name: str) -> None:
        if actor := self.actors.pop(name, None):
            actor.kill()
            actor.communicate(timeout=5 * PATIENCE)
