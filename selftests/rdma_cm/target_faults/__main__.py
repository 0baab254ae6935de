# SPDX-License-Identifier: GPL-2.0
"""The sample NVMe-oF target, with hosts that misbehave and things that go away."""

from lib import ktap, network
from lib.ktap import equal
from lib.network import A, B, W
from lib.system import leaks, sh

from . import losses, malformed


def test_nothing_leaked():
    sh("rmmod nvme_rdma rdma_ucm rdma_cm iw_cm ib_cm")
    equal(leaks(), "")


network.set_up(modules="rdma_ucm nvme_rdma", devices=(A, B, W))
network.pin_neighbours()
# The removals come first: librdmacm never closes a device, and the removal of siw would wait for that.
ktap.main(vars(losses) | vars(malformed) | {"test_nothing_leaked": test_nothing_leaked})
