# SPDX-License-Identifier: GPL-2.0
"""The part of the apm suite that runs in user space: the active end by ioctl, the passive one by write.

The adapter has no user verbs, so these connections have no QPs, and the test says when they migrate.
"""

from contextlib import contextmanager
from errno import EINVAL

from lib.apm import ALTERNATE, MASK_ALT_PATH, MASK_PATH_MIG_STATE, PRIMARY, ROUNDS, Migration
from lib.caller import Caller
from lib.hca import A1, A2, B1, B2, PACKET_LIFE, path
from lib.ktap import equal, includes
from lib.network import Host
from lib.probe import PATH_MIG, QP_RC, QP_RTR, QP_RTS
from lib.system import sh
from lib.ucm import Event, Ioctl, Write

from .lap import REJECT

SERVICE = 0x1234


class End:
    def __init__(self, file, handle, port):
        self.file, self.handle, self.port = file, handle, port
        self.expect = file.expect

    def call(self, command, **fields):
        return self.file.call(command, id=self.handle, **fields)

    def errno(self, command, **fields):
        return self.file.errno(command, id=self.handle, **fields)

    def check_alternate(self, peer, state=QP_RTS):
        attr, spare = self.call("INIT_QP_ATTR", qp_state=state), self.port.sibling
        includes(attr["alt_ah_attr"], dlid=peer.port.sibling.lid, port_num=spare.number)
        includes(attr, alt_port_num=spare.number, alt_pkey_index=spare.pkey_index or None, alt_timeout=PACKET_LIFE + 1)
        if state == QP_RTS:
            includes(attr, qp_attr_mask=MASK_ALT_PATH | MASK_PATH_MIG_STATE, path_mig_state=Migration.REARM)


@contextmanager
def connection():
    sh("modprobe ib_ucm")
    caller = Caller()
    with Ioctl(caller, Host(A1.device, "", "", "")) as a, Write(caller, Host(B1.device, "", "", "")) as b:
        b.listen(SERVICE)
        active = End(a, a.create(), A1)
        timing = dict(remote_cm_response_timeout=22, local_cm_response_timeout=22, max_cm_retries=15)
        paths = dict(primary_path=PRIMARY, alternate_path=ALTERNATE)
        active.call("SEND_REQ", service_id=SERVICE, qpn=0x900000 + active.handle, qp_type=QP_RC, **paths, **timing)
        request = b.expect(Event.REQ)
        includes(request["alternate_path"], slid=B2.lid, dlid=A2.lid, sgid=B2.gid, dgid=A2.gid)
        passive = End(b, request["id"], B1)
        passive.call("SEND_REP", qpn=0x900000 + passive.handle)
        active.expect(Event.REP)
        active.call("SEND_RTU")
        passive.expect(Event.RTU)
        yield active, passive


def migrate(*ends):
    for end in ends:
        end.call("NOTIFY", event=PATH_MIG)
        end.port = end.port.sibling


def test_rounds_through_ucm(probe, switch):
    with connection() as (active, passive):
        active.check_alternate(passive, QP_RTR)
        passive.check_alternate(active, QP_RTR)
        for number in range(2 * ROUNDS):
            asking, asked = (passive, active) if number & 2 else (active, passive)
            asking.port.pull()
            migrate(asking, asked)
            equal(asking.errno("INIT_QP_ATTR", qp_state=QP_RTS), EINVAL)
            asking.port.sibling.plug()
            asking.call("SEND_LAP", path=path(asking.port.sibling, asked.port.sibling))
            includes(asked.expect(Event.LAP)["alternate_path"], slid=asked.port.sibling.lid)
            asked.check_alternate(asking)
            asked.call("SEND_APR", status=0)
            includes(asking.expect(Event.APR), status=None)
            asking.check_alternate(asked)
            equal({seen.route for seen in switch.take("lap")}, {(asking.port.lid, asked.port.lid)})
            switch.take()
        A1.pull()
        migrate(active, passive)
        active.call("SEND_DREQ")
        passive.expect(Event.DREQ)
        equal(switch.expect("dreq").route, (A2.lid, B2.lid))
        passive.call("SEND_DREP")
        active.expect(Event.DREP)


def test_mra_and_refusal_through_ucm(probe, switch):
    with connection() as ends:
        for asking, asked in (ends, ends[::-1]):
            asking.call("SEND_LAP", path=path(asking.port.sibling, asked.port), data=b"l" * 168)
            includes(asked.expect(Event.LAP), data=b"l" * 168)
            asked.call("SEND_MRA", service_timeout=24, data=b"m" * 222)
            includes(asking.expect(Event.MRA), service_timeout=24, data=b"m" * 222)
            asked.call("SEND_APR", status=REJECT, info=b"why", data=b"a" * 148)
            includes(asking.expect(Event.APR), status=REJECT, info=b"why", data=b"a" * 148)
            asking.check_alternate(asked)
            asked.check_alternate(asking)
