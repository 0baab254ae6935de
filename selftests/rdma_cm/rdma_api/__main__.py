# SPDX-License-Identifier: GPL-2.0
"""Sets up the network, runs the tests of the other files, and looks for leaks."""

from contextlib import contextmanager

from lib import ktap, network
from lib.network import A, B, W
from lib.rdma import RdmaProbe
from lib.system import leaks

from . import establish, freed_qps, lifetimes, long_lists, qps, reclaim, robustness


@contextmanager
def fixture():
    with RdmaProbe() as probe:
        yield (probe,)


@ktap.soak_only
def test_nothing_leaked(_):
    ktap.equal(leaks(), "")


network.set_up(modules="rdma_probe", devices=(A, B, W))
network.pin_neighbours()
parts = establish, lifetimes, qps, freed_qps, robustness, long_lists, reclaim
ktap.main({name: it for part in parts for name, it in vars(part).items()} | globals(), fixture)
