# SPDX-License-Identifier: GPL-2.0
from contextlib import contextmanager

from lib import ktap, network
from lib.network import A, B, W
from lib.rdma import RdmaProbe

from . import causes, listings, traces


@contextmanager
def fixture():
    with RdmaProbe() as probe:
        yield (probe,)


network.set_up(modules="rdma_ucm rdma_probe cm_probe ib_ucm", devices=(A, B, W))
network.pin_neighbours()
ktap.main(vars(causes) | vars(traces) | vars(listings), fixture)
