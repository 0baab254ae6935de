# SPDX-License-Identifier: GPL-2.0
"""The fabrics of the suite: rxe between A and B, siw in B's namespace, and the software adapters."""

import socket
import struct
from contextlib import contextmanager, nullcontext
from itertools import count

from lib import network
from lib.ktap import equal
from lib.network import A, B, Host
from lib.rdma import PORT, Event, RdmaProbe
from lib.rdma_scenes import connection
from lib.system import TWINS, sh

# It talks to itself, and only for a caller that has entered it.
SIW = Host("siw1", "w1", "10.0.2.1", "fd02::1", namespace=B.namespace, driver="siw")
PROBES = "cm_probe rdma_probe apm_probe iw_consumer"
OURS = ("ib_ucm", *TWINS)
# A listener's, where it can be set.
BOUND = 64

# A socket of siw may still hold an earlier one.
new_port = count(PORT).__next__


class Rdma(RdmaProbe):
    """Its active ends are on `client`."""

    client = A

    def create(self, host=A, **args):
        return super().create(host, **{"terse": 1} | args)

    def routed(self, to, host=None, source=None, **args):
        return super().routed(to, host or self.client, source, **args)

    def nearby(self, to, host=A):
        """Returns a routed id whose path adds next to nothing to its timeouts and its timewait."""
        (end := self.create(host)).call("set_ack_timeout", value=10)
        end.resolve_addr(to)
        end.resolve_route()
        return end

    def connection(self, client, server, stage, **how):
        """On siw, and once it is established, each end has a QP."""
        self.client, qps = client, server == SIW or stage == "established"
        with SIW.entered() if server == SIW else nullcontext():
            active, passive = connection(self, stage, host=server, qps=qps, port=new_port(), **how)
        self.client = A
        if stage == "accepted":
            active.expect(Event.CONNECT_RESPONSE)
        return active, passive


def set_up():
    network.set_up(modules="siw")
    network.pin_neighbours()
    SIW.sh(f"ip link add {SIW.link} address {SIW.mac} type dummy")
    SIW.bring_up()
    SIW.add_device()


@contextmanager
def without_address(host):
    """Speaks netlink itself, so that the block begins at once."""
    new_address, delete_address, request_with_ack, local = 20, 21, 5, 2

    def change(kind):
        link.send(struct.pack("IHHII", 16 + len(body), kind, request_with_ack, 0, 0) + body)
        equal(struct.unpack_from("i", link.recv(256), 16), (0,))

    with host.entered():
        link, index = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW), socket.if_nametoindex(host.link)
    body = struct.pack("BBxxIHH4s", socket.AF_INET, 24, index, 8, local, socket.inet_aton(host.ip))
    with link:
        change(delete_address)
        try:
            yield
        finally:
            change(new_address)


def load():
    sh(f"modprobe ib_ucm max_requests={BOUND}; modprobe -a {PROBES} rdma_ucm iw_provider soft_hca")


def unload():
    """Each of ours warns of an id that is left, except for iw_cm, which would wait for it."""
    sh(f"rmmod {PROBES} {' '.join(OURS)}")


def check_service():
    """No id of rdma_cm is left, and new ones connect."""
    equal(B.sh("rdma resource show cm_id") + sh("rdma resource show cm_id"), "")
    with Rdma() as probe:
        probe.connection(A, B, "established")
        probe.connection(SIW, SIW, "established")
