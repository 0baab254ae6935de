# SPDX-License-Identifier: GPL-2.0
"""Sets up the network and runs the scenes of the other files."""

from functools import partial

from lib import exports, network
from lib.network import A, B, W
from lib.play import Comparison
from lib.system import sh

from . import addresses, connections, devices, infiniband, states
from .exceptions import ALLOWANCES, EXCUSES
from .recorder import Play

network.set_up(modules="rdma_probe", devices=(A, B, W))
# A neighbour that changes state on its own would raise events.
for here, there, link_local, other_link_local in ((A, B, "fe80::1", "fe80::2"), (B, A, "fe80::2", "fe80::1")):
    neighbours = (there.ip, there.ip6, other_link_local)
    lines = [f"neigh replace {ip} lladdr {there.mac} dev {here.link} nud permanent" for ip in neighbours]
    here.ip_batch("\n".join([f"addr add {link_local}/64 dev {here.link} nodad", *lines]))
addresses.set_up()
devices.set_up()
sh("modprobe soft_hca")
covered = partial(exports.require_covered, "rdma_cm", ("rxe", "siw", "hca"), EXCUSES)
comparison = Comparison("rdma-", "rdma_probe", Play, ALLOWANCES, covered)
comparison.main(vars(addresses) | vars(states) | vars(connections) | vars(devices) | vars(infiniband))
