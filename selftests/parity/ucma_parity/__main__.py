# SPDX-License-Identifier: GPL-2.0
"""Sets up the network and runs the scenes of the other files: on our managers, and then on the C ones."""

from errno import EINVAL
from functools import partial

from lib import network, ucma
from lib.differences import Allowance, Judge
from lib.exports import FAILURE, SUCCESS
from lib.ktap import equal
from lib.network import A, B, W
from lib.play import Comparison
from lib.system import TWINS, loaded_managers, sh, stock

from . import arguments, channels, stalls, states, stories
from .recorder import Play

USERS = "rdma_ucm rdma_probe"
MANAGERS = TWINS[1:]
SCENES = vars(states) | vars(stories) | vars(channels) | vars(arguments)
ALLOWANCES = [
    Allowance("ucma-migrated-requests", "unread requests", "QUERY of the request", dict(ret=0), dict(ret=-EINVAL)),
    Allowance("ucma-migrated-requests", "unread requests", "QUERY of .* old file", dict(ret=-EINVAL), dict(ret=0)),
    Allowance("ucma-failed-call", "second listen", "requests", dict(value=1), dict(value=3)),
]


def require_covered(cases):
    wanted = {(command, "", outcome) for command in ucma.COMMANDS for outcome in (SUCCESS, FAILURE)}
    equal(wanted - cases, {("GET_OPTION", "", SUCCESS)})
    print(f"# each of {len(ucma.COMMANDS)} commands has failed, and all but GET_OPTION have succeeded")


def on_the_c_managers():
    tests = {name[5:]: it for name, it in SCENES.items() if name.startswith("test_")}
    with stock(*TWINS, users=USERS):
        reference = {name: comparison.record(test) for name, test in tests.items()}
    with stock(*MANAGERS, users=USERS):
        equal(loaded_managers(), dict.fromkeys(MANAGERS, "c") | {"rdma_ucm": "rust"})
        compare = partial(comparison.compare, Judge(ALLOWANCES))
        for name, test in tests.items():
            compare(name, test, reference[name])


network.set_up(modules=USERS, devices=(A, B, W))
network.pin_neighbours()
A.pin_neighbour(B.ip6, B.mac)
B.pin_neighbour(A.ip6, A.mac)
sh("modprobe soft_hca")
comparison = Comparison("ucma-", USERS, Play, ALLOWANCES, require_covered, kept=MANAGERS)
comparison.main(SCENES, {"test_on_the_c_managers": on_the_c_managers, "test_stalled_reader": stalls.stalled_reader})
