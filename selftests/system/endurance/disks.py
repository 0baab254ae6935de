# SPDX-License-Identifier: GPL-2.0
"""Logs in to the other guest's disks, checks data on them, and logs out again."""

import errno
import time
from contextlib import ExitStack

from lib import storage

from .run import flaky_turn

# The numbers of the NVMe targets.
STEADY, FLAKY = 0, 1
# A login has its own, shorter patience, which a few lost messages in a row can use up.
TRIES = 5
GONE = (errno.EIO, errno.ENODEV, errno.ENOENT, errno.ENOSPC, errno.ENXIO)


def exercise(run, rng, disk, name):
    for _ in range(rng.randint(2, 12)):
        storage.write_and_read_back(disk, 1 << 20)
        run.count(f"MiB over {name}")
        time.sleep(rng.uniform(0, 2))


def sessions(run, rng, login, name, lasting=False):
    """Once logged in, nothing may go wrong."""
    refusals = 0
    while run.goes_on():
        try:
            with login() as disk:
                exercise(run, rng, disk, name)
                while lasting and run.goes_on():
                    exercise(run, rng, disk, name)
        except storage.LoginError:
            run.count(f"{name} logins failed")
            refusals += 1
            if refusals == TRIES:
                raise
        else:
            run.count(f"{name} sessions")
            refusals = 0


def iser(run, rng):
    """One session lasts throughout: ib_isert corrupts a list if a disconnect overtakes the ACK of its logout reply."""
    sessions(run, rng, lambda: storage.iser_session(run.far_steady.ip), "iSER", lasting=True)


def nvme(run, rng):
    sessions(run, rng, lambda: storage.nvme_session(run.far_steady.ip, STEADY), "NVMe")


def flaky_nvme(run, rng):
    """Here the disk may go at any time, but data that does come back must be right."""
    while run.goes_on():
        try:
            with ExitStack() as session:
                with flaky_turn() as ours:
                    if not ours:
                        time.sleep(0.5)
                        continue
                    disk = session.enter_context(storage.nvme_session(run.far_flaky.ip, FLAKY, "--ctrl-loss-tmo=0"))
                exercise(run, rng, disk, "the flaky link")
        except (storage.LoginError, OSError) as error:
            if isinstance(error, OSError) and error.errno not in GONE:
                raise
            run.count("flaky sessions cut short")
            time.sleep(2)
