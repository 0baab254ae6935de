# SPDX-License-Identifier: GPL-2.0
"""What may differ and what cannot be called; sets up both fabrics and runs the scenes."""

from errno import EINVAL
from functools import partial

from lib import exports, network
from lib.differences import Allowance
from lib.exports import FAILURE, Excuse
from lib.mad import REQ_MARK
from lib.play import Comparison
from lib.scenes import SERVICE

from . import paths, services, states
from .recorder import FABRICS, recorder

QP_ALT_PATH = 1 << 14
INVALID_COMM_ID, UNSUPPORTED = 6, 2
LAP_IDLE, MRA_LAP_SENT = 1, 4
UNCONNECTED = ", (idle|listen|sidr_req_sent|sidr_req_rcvd), "


def lacks_alternate(mask):
    return not mask & QP_ALT_PATH


ALLOWANCES = [
    Allowance("ib-refused-call", ", listen, ", "sidr_req: show", dict(service=SERVICE + 1), dict(service=SERVICE)),
    Allowance("ib-strays-answered", UNCONNECTED, ">rep: sent rej", dict(reason=INVALID_COMM_ID), None),
    Allowance("ib-bad-messages", "established, passive", ">rep: sent rtu", None, {}),
    Allowance("ib-rej-local-id", "for_nobody", ".* sent rej", dict(local_id=0), dict(local_id=services.VENDOR)),
    Allowance("ib-migration", "no alternate path", "notify: notify", dict(ret=-EINVAL), dict(ret=0)),
    Allowance("ib-migration", "no alternate path", "notify: show", dict(lap_state=0), dict(lap_state=1)),
    Allowance("ib-migration", "migration: hca, active", "qp: qp_attr", dict(ret=-EINVAL), dict(ret=0)),
    Allowance(
        "ib-migration", "migration: hca, active", "qp: qp_attr", dict(mask=lacks_alternate), dict(alt_timeout=25)
    ),
    Allowance("ib-no-gid-entry", "hca|alternate|migration", "qp: qp_attr", dict(sgid=b""), dict(sgid=bool)),
    Allowance("ib-lap", "hca, a new path", ">lap: LAP", dict(service=SERVICE), dict(service=0)),
    Allowance("ib-lap", "hca, a new path", "qp: qp_attr", dict(sl=2, rate=6), dict(sl=0, rate=0)),
    Allowance("ib-lap", "hca, a new path", ".*: show", dict(lap_state=LAP_IDLE), dict(lap_state=MRA_LAP_SENT)),
    Allowance("ib-lap", "rxe, a new path", ">lap: sent apr", dict(status=UNSUPPORTED), None),
    Allowance("ib-counters", "files", "cm_[rt]x_dropped|cm_probes", {}, None),
    Allowance("ib-mark", "", ".* sent req", dict(mark=REQ_MARK), dict(mark=0)),
    Allowance(
        "ib-sidr-rep", "", ".* sent sidr_rep", dict(info_len=72, vendor_high=0x15B3), dict(info_len=0, vendor_high=0xB3)
    ),
]
EXCUSES = [
    Excuse(FAILURE, "it fails only without memory", "ib_create_cm_id"),
    Excuse(FAILURE, "it returns no errno", "ib_destroy_cm_id ibcm_reject_msg"),
]

network.set_up(modules="cm_probe soft_hca", devices=(network.A,))
covered = partial(exports.require_covered, "ib_cm", FABRICS, EXCUSES)
comparison = Comparison("ib-", "cm_probe", recorder, ALLOWANCES, covered)
comparison.main(vars(states) | vars(paths) | vars(services))
