# SPDX-License-Identifier: GPL-2.0
"""One of the two guests of ucm_interop.sh."""

import sys

from lib import probe
from lib.caller import Caller
from lib.ktap import equal, includes
from lib.pair import Guest
from lib.system import sh
from lib.ucm import Event, Ioctl, Write, path
from parity.interop.guest import SERVICE

INTERFACES = (Ioctl, Write)
REQ = dict(service_id=SERVICE, qp_type=2, local_cm_response_timeout=22, max_cm_retries=15)


def client(guest):
    sh("modprobe ib_ucm")
    guest.meet()
    for qpn, interface in enumerate(INTERFACES, 10):
        with interface(Caller(), guest.me) as file:
            active = file.create()
            way = path(guest.me.ip, guest.other.ip)
            file.call("SEND_REQ", id=active, **REQ, qpn=qpn, primary_path=way, data=b"hello")
            includes(file.expect(Event.REP), remote_qpn=qpn + 10, data=b"welcome".ljust(196, b"\0"))
            file.call("SEND_RTU", id=active, data=b"ready")
            guest.meet()
            file.call("SEND_DREQ", id=active, data=b"bye")
            equal(file.expect(Event.DREP)["data"].rstrip(b"\0"), b"farewell")


def server(guest):
    with probe.Probe() as kernel:
        listener = kernel.listen(SERVICE, guest.me)
        guest.meet()
        for qpn, _ in enumerate(INTERFACES, 10):
            includes(req := listener.expect(probe.Event.REQ), remote_qpn=qpn, data=b"hello")
            passive = probe.Id(kernel, req["id"])
            passive.call("rep", qpn=qpn + 10, data=b"welcome")
            includes(passive.expect(probe.Event.RTU), data=b"ready")
            guest.meet()
            includes(passive.expect(probe.Event.DREQ), data=b"bye")
            passive.call("drep", data=b"farewell")


if __name__ == "__main__":
    guest = Guest(sys.argv[1], "cm_probe")
    {"rust": client, "c": server}[sys.argv[1]](guest)
    guest.meet()
