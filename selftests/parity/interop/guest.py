# SPDX-License-Identifier: GPL-2.0
"""One of the two guests of interop.sh. Each plays both parts, with the very same calls."""

import socket
import struct
import sys
from dataclasses import replace

from lib import pair
from lib.ktap import equal, includes
from lib.probe import QP_RC, QP_UC, QP_XRC_INI, Event, Probe, State, path
from lib.system import finish, running, sh

from ..ib_parity.moves import ECE, OFFER, PATH

SERVICE = 0x1234
ETH_P_ALL, SO_RCVBUFFORCE = 3, 33


class Guest(pair.Guest):
    def request(self, probe, ipv6=False, **args):
        way = path(self.me.ip6, self.other.ip6) if ipv6 else path(self.me.ip, self.other.ip)
        active = probe.create(self.me)
        usual = dict(service=SERVICE, retry_count=4, remote_timeout=22, local_timeout=22, data=b"hello")
        active.call("req", **way | OFFER | ECE | PATH | usual | args)
        return active


def accept(passive):
    passive.call("rep", **OFFER | ECE, data=b"welcome")
    includes(passive.expect(Event.RTU), data=b"ready")


def confirm(active):
    includes(active.expect(Event.REP), data=b"welcome", remote_qpn=OFFER["qpn"])
    active.call("rtu", data=b"ready")


def hang_up(end):
    end.call("dreq", data=b"bye")
    includes(end.expect(Event.DREP), data=b"bye then")
    equal(end.state, State.TIMEWAIT)


def be_hung_up_on(end):
    includes(end.expect(Event.DREQ), data=b"bye")
    end.call("drep", data=b"bye then")
    equal(end.state, State.TIMEWAIT)


def client(guest, probe):
    guest.meet()
    for args in (dict(qp_type=QP_RC), dict(qp_type=QP_UC), dict(qp_type=QP_XRC_INI), dict(ipv6=True)):
        confirm(active := guest.request(probe, **args))
        hang_up(active)

    # The server is slow, and then the one to disconnect.
    active = guest.request(probe, remote_timeout=17, packet_life=17)
    active.expect(Event.MRA)
    guest.meet()
    confirm(active)
    includes(active.expect(Event.DREQ), data=b"bye")
    active.call("drep", data=b"bye then")

    includes(guest.request(probe).expect(Event.REJ), reason=28, info=b"why", data=b"no")
    includes(guest.request(probe, service=SERVICE + 1, vendor_id=0).expect(Event.REJ), reason=8)

    active = guest.request(probe)
    active.expect(Event.REP)
    active.call("rej", data=b"on second thoughts")

    active = guest.request(probe, qpn=0x99)
    guest.meet()
    active.call("destroy")

    resolver = probe.create(guest.me)
    resolver.call("sidr_req", **path(guest.me.ip, guest.other.ip), service=SERVICE, data=b"where")
    includes(resolver.expect(Event.SIDR_REP), qpn=5, qkey=6, data=b"here")


def server(guest, probe):
    listener = probe.listen(SERVICE, guest.me)
    guest.meet()
    for _ in range(4):
        accept(passive := listener.next_request())
        be_hung_up_on(passive)

    passive = listener.next_request()
    passive.call("mra")
    guest.meet()
    accept(passive)
    passive.call("dreq", data=b"bye")
    passive.expect(Event.DREP)

    listener.next_request().call("rej", info=b"why", data=b"no")

    passive = listener.next_request()
    passive.call("rep", **OFFER)
    includes(passive.expect(Event.REJ), data=b"on second thoughts")

    passive = listener.next_request()
    guest.meet()
    includes(passive.expect(Event.REJ), reason=4)

    # Here the C module sends only 16 bits of the vendor.
    ece = ECE | {"vendor_id": ECE["vendor_id"] & 0xFFFF}
    listener.next_request(Event.SIDR_REQ).call("sidr_rep", qpn=5, qkey=6, data=b"here", **ece)


def rping_client(guest):
    guest.meet()
    equal(sh(f"rping -c -a {guest.other.ip} -C 5 -V -v").count("ping data"), 5)


def rping_server(guest):
    with running(f"rping -s -a {guest.me.ip} -C 5 -V") as process:
        guest.me.wait_for_listener()
        guest.meet()
        finish(process)


def save(tap, name):
    """Writes what the packet socket has seen as a pcap file."""
    with open(name, "wb") as file:
        file.write(struct.pack("IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        try:
            while frame := tap.recv(65535, socket.MSG_DONTWAIT):
                file.write(struct.pack("IIII", 0, 0, len(frame), len(frame)) + frame)
        except BlockingIOError:
            pass


def main(cm):
    guest = Guest(cm, "siw cm_probe")
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_ALL))
    tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
    tap.bind((guest.me.link, ETH_P_ALL))
    order = 1 if cm == "rust" else -1
    for part in (client, server)[::order]:
        with Probe() as probe:
            part(guest, probe)
            guest.meet()
    guest.meet()
    if cm == "rust":
        save(tap, "/mnt/share/cm.pcap")
    for part in (rping_client, rping_server)[::order]:
        part(guest)
    guest.meet()
    guest.me.remove_device()
    replace(guest.me, device="siw0", driver="siw").add_device()
    guest.me.delay_mpa_replies()
    for part in (rping_client, rping_server)[::order]:
        part(guest)
    guest.meet()


if __name__ == "__main__":
    main(sys.argv[1])
