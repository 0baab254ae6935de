# SPDX-License-Identifier: GPL-2.0
"""One of the two guests of liveness_c.sh: the same cases, with the C stack at the far end."""

import os
import sys
from contextlib import contextmanager

from lib import ktap, pair, remote
from lib.rdma import RdmaProbe

from . import alarms, deaths, listeners, moves, settings, withdrawal
from .far import FAR, NEAR, FarProbe
from .stage import Stage, cases


@contextmanager
def fixture():
    with FarProbe() as there, RdmaProbe() as here:
        stage = Stage(NEAR, FAR, here, there, is_far_ours=False)
        stage.repair()
        yield (stage,)


cm, sys.argv[1:] = sys.argv[1], os.environ["CASES"].split()
guest = pair.Guest(cm, "rdma_probe")
if cm == "c":
    remote.serve(guest.me.ip)
guest.meet()
guest.line.settimeout(None)
try:
    if cm == "rust":
        parts = deaths, alarms, moves, listeners, withdrawal, settings
        ktap.main({name: test for it in parts for name, test in cases(vars(it), "c").items()}, fixture)
finally:
    guest.meet()
