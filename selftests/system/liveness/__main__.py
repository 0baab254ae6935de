# SPDX-License-Identifier: GPL-2.0
"""Dead peers, restarted networks and agreed settings, between two namespaces of one guest."""

from contextlib import contextmanager

from lib import ktap, network
from lib.network import A, B, W
from lib.rdma import RdmaProbe

from . import alarms, deaths, listeners, moves, probes, settings, withdrawal
from .stage import Stage, cases


@contextmanager
def fixture():
    with RdmaProbe() as probe:
        stage = Stage(A, B, probe, probe)
        stage.repair()
        yield (stage,)


network.set_up(modules="rdma_ucm rdma_probe cm_probe soft_hca apm_probe", devices=(A, B, W))
parts = deaths, alarms, probes, moves, listeners, withdrawal, settings
ktap.main({name: test for it in parts for name, test in cases(vars(it), "rust").items()}, fixture)
