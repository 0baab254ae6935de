# SPDX-License-Identifier: GPL-2.0
"""ib_cm_notify in hard irq, raced against an arriving RTU; selftests/probe/race.c has the race."""

from collections import Counter
from contextlib import contextmanager, nullcontext
from errno import ENOMEM
from pathlib import Path

from lib import ktap, network
from lib.ktap import equal
from lib.network import A
from lib.probe import Probe, path
from lib.system import failing_allocations

BATCH = 500


def race(races, during):
    outcomes = Counter()
    mac = bytes.fromhex(Path(f"/sys/class/net/{A.link}/address").read_text().replace(":", ""))
    with Probe() as probe:
        for _ in range(races // BATCH):
            probe.call("race_prepare", dev=A.device, count=BATCH, dmac=mac, **path(A.ip, A.ip))
            # A late RTU must have had its chance to raise a second event.
            with during(probe), A.counting("rx_msgs/rtu", BATCH):
                probe.call("race_run")
            outcomes.update(probe.call("race_finish"))
    del outcomes["ret"]
    print("#", ", ".join(f"{name}: {count}" for name, count in outcomes.items()))
    equal(outcomes.pop("wrong"), 0)
    equal(outcomes.total(), races)
    assert all(outcomes.values()), "each side must win on each CPU"


@contextmanager
def starved(probe):
    with failing_allocations("ib_cm") as failures:
        # Shows that the faults reach ib_cm, and spare the probe that calls it.
        equal(probe.attempt("create", dev=A.device)["ret"], -ENOMEM)
        equal(failures(), 1)
        yield
        equal(failures(), 1)


def test_race():
    race(10_000, nullcontext)


def test_race_with_every_allocation_failing():
    race(1_000, starved)


if __name__ == "__main__":
    network.set_up(modules="cm_probe", devices=(A,))
    ktap.main(globals())
