# SPDX-License-Identifier: GPL-2.0
"""Two hosts on the stock IPoIB over soft_hca, and a recorder that knows their addresses."""

import re
import socket
from pathlib import Path

from lib.cables import empty_cables
from lib.network import Host
from lib.system import sh, wait_until

from ..rdma_parity.recorder import Play as RdmaPlay

FIRST_MLID = 0xC000

NEAR = Host("hca0", "ib0", "10.1.0.1", "fd10::1")
FAR = Host("hca1", "ib2", "10.1.0.2", "fd10::2", namespace="b")
# In the partition 0x8001. It is the first in the table of a second port, whose own interface is so in it.
NEAR_CHILD = Host("hca0", "ib0.8001", "10.2.0.1", "fd20::1")
FAR_CHILD = Host("hca1", "ib2.8001", "10.2.0.2", "fd20::2", namespace="b")
OTHER_PORT = Host("hca1", "ib3", "10.2.0.3", "fd20::3", namespace="c")
HOSTS = NEAR, FAR, NEAR_CHILD, FAR_CHILD, OTHER_PORT


def exchange(sender, receiver, data=b"there", ipv6=False):
    """Returns what arrives of a UDP datagram within a second."""
    family, ip = (socket.AF_INET6, receiver.ip6) if ipv6 else (socket.AF_INET, receiver.ip)
    with sender.entered():
        out = socket.socket(family, socket.SOCK_DGRAM)
    with receiver.entered():
        into = socket.socket(family, socket.SOCK_DGRAM)
    with out, into:
        into.bind((ip, 0))
        into.settimeout(1)
        try:
            out.sendto(data, into.getsockname())
            return into.recv(1 << 16)
        except OSError:
            return None


def await_links():
    """Makes every neighbour known, as ib_core misses an answer that comes at once. Returns the MADs sent."""
    for ends in (NEAR, FAR), (NEAR_CHILD, FAR_CHILD), (NEAR_CHILD, OTHER_PORT):
        for ipv6 in False, True:
            for way in ends, ends[::-1]:
                wait_until(lambda way=way, ipv6=ipv6: exchange(*way, ipv6=ipv6), f"IP between {way}")
    return empty_cables()


def set_up():
    """The interfaces go with ib_ipoib, and that with ib_cm."""
    if Path(f"/sys/class/net/{FAR.link}").exists():
        for child in NEAR_CHILD, FAR_CHILD:
            sh(f"ip link add link {child.link.split('.')[0]} name {child.link} type ipoib pkey 0x8001")
        for host in HOSTS:
            if host.namespace:
                sh(f"ip link set {host.link} netns {host.namespace}")
            host.sh(
                f"sysctl -q net/ipv6/conf/{host.link}/accept_dad=0 net/ipv6/conf/{host.link}/router_solicitations=0"
            )
            host.bring_up()
        await_links()


def index_of(host):
    with host.entered():
        return socket.if_nametoindex(host.link)


class Play(RdmaPlay):
    def __init__(self):
        set_up()
        super().__init__()

    def attempt(self, command, **args):
        result = super().attempt(command, **args)
        if command in ("resolve_addr", "join", "leave"):
            self.mads += empty_cables()
            self.read(0)
        return result

    def members(self, mgid):
        """Notes and returns the join states of the four ports, as the subnet administrator has them."""
        self.settle()
        found = re.search(rf"{mgid.hex()} (\w+)", Path("/sys/kernel/debug/soft_hca/groups").read_text())
        self.note("members", states := list(bytes.fromhex(found[1])) if found else None)
        return states

    def transcript(self):
        # Two namespaces may use one number.
        self.interfaces = {index_of(host): host.link for host in HOSTS}
        return super().transcript()

    def _anonymous(self, fields):
        result = super()._anonymous(fields)
        for key, value in fields.items():
            if key.endswith("dev_addr") and any(value[1:4]):
                result[key] = f"{value[:1].hex()} IPoIB's QP {value[4:].hex()}"
            elif key == "bound_dev_if":
                result[key] = self.interfaces.get(value, value)
            elif key == "ah_dlid" and value >= FIRST_MLID:
                result[key] = "an MLID"
        return result
