# SPDX-License-Identifier: GPL-2.0
from inspect import signature

from lib import ktap, network, tool
from lib.network import A, B, W
from lib.rdma import RdmaProbe

from . import blame, causes, commands, family, listings, traces
from .scenery import is_documented


def with_probe(test):
    """A test that takes no probe may unload its module."""

    def run():
        if signature(test).parameters:
            with RdmaProbe() as probe:
                test(probe)
        else:
            test()
        if test.__module__ in (blame.__name__, causes.__name__):
            assert not (unknown := [it for it in tool.rows("failures") if not is_documented(it)]), unknown

    return run


network.set_up(modules="rdma_ucm rdma_probe cm_probe ib_ucm", devices=(A, B, W))
network.pin_neighbours()
# A check comes first, while no backlog has been full.
suite = vars(commands) | vars(family) | vars(causes) | vars(blame) | vars(traces) | vars(listings)
ktap.main({name: with_probe(test) for name, test in suite.items() if name.startswith("test_")})
