# SPDX-License-Identifier: GPL-2.0
"""What may differ and what cannot be called; sets up both devices and runs the scenes."""

from errno import EINVAL, EIO
from functools import partial

from lib import exports
from lib.differences import Allowance
from lib.exports import FAILURE, Excuse
from lib.network import W
from lib.play import Comparison
from lib.system import sh

from . import handlers, states
from .recorder import Play

ALLOWANCES = [
    Allowance("iw-requests-answered", "backlog: .*destroyed", "provider's REJECT", dict(data=b""), None),
    Allowance("iw-one-answer", "while_accepting", "(accept|reject) on id 3", dict(ret=-EINVAL), dict(ret=0)),
    Allowance("iw-one-answer", "while_accepting", "provider's (ACCEPT|REJECT)", None, {}),
    Allowance("iw-one-answer", "while_accepting: .*accept$", "references to QPs", dict(value=2), dict(value=3)),
    Allowance("iw-one-answer", "while_accepting: .*reject$", "report 3 on id 3", {}, None),
    Allowance("iw-destroy-is-silent", "waits_for_the_reply: .*destroy", "report 2 on id 2", None, {}),
    Allowance("iw-own-handler", "handler_sleeps", "events of the other id", dict(value=1), dict(value=0)),
    Allowance("iw-positive-result", "returns, 1", r"\w+ on id \d+", dict(ret=-EIO), dict(ret=1)),
]
EXCUSES = [
    Excuse(FAILURE, "it fails only without memory", "iw_create_cm_id"),
    Excuse(FAILURE, "it returns no errno", "iw_destroy_cm_id iwcm_reject_msg"),
]

sh(f"""modprobe -a siw iw_provider iw_consumer
    ip link add iwt up type dummy
    ip link add {W.link} type dummy""")
W.bring_up()
W.add_device()
covered = partial(exports.require_covered, "iw_cm", ("siw", "iwt"), EXCUSES)
comparison = Comparison("iw-", "iw_consumer", Play, ALLOWANCES, covered)
comparison.main(vars(states) | vars(handlers))
