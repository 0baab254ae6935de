# SPDX-License-Identifier: GPL-2.0
"""What may differ; loads the stock IPoIB and runs the scenes."""

from lib.differences import Allowance
from lib.exports import SUCCESS
from lib.play import Comparison
from lib.system import sh

from ..rdma_parity.exceptions import NO_DEPTHS
from . import scenes
from .fabric import FAR, OTHER_PORT, Play

ALLOWANCES = [
    Allowance("ib-mark", "connected_mode", "sent re[qp] .*", dict(mark=bool), dict(mark=0)),
    Allowance(
        "rdma-read-depths",
        "",
        r"ESTABLISHED on passive id \d+",
        dict(initiator_depth=2, responder_resources=4),
        NO_DEPTHS,
    ),
]


# Each of these takes a way of its own when the address is IPoIB's.
BY_ADDRESS = "bind_addr listen resolve_addr resolve_route connect accept join_multicast leave_multicast"


def require_covered(cases):
    missed = {(f"rdma_{name}", "hca", SUCCESS) for name in BY_ADDRESS.split()} - set(cases)
    assert not missed, missed


sh(f"modprobe -a soft_hca ib_ipoib rdma_probe; ip netns add {FAR.namespace}; ip netns add {OTHER_PORT.namespace}")
Comparison("ipoib-", "rdma_probe ib_ipoib", Play, ALLOWANCES, require_covered).main(vars(scenes))
