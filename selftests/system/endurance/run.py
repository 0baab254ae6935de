# SPDX-License-Identifier: GPL-2.0
"""What the workers share."""

import os
import random
import threading
import time
import traceback
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from lib.network import Host
from lib.system import sh


def host(cm, link):
    subnet, number = 1 + (link == "flaky"), 1 + (cm == "c")
    return Host(f"rxe_{link}", link, f"10.0.{subnet}.{number}", f"fd0{subnet}::{number}")


@contextmanager
def flaky_turn():
    """Yields whether this worker alone, of both guests, may log in over the flaky link or remove a device.

    nvme_rdma and nvmet_rdma keep an id for ever if it is made while its device goes, on either stack.
    """
    try:
        os.mkdir("/mnt/share/turn")
    # 9p gives the second if the other guest removes the folder just then.
    except (FileExistsError, FileNotFoundError):
        yield False
        return
    try:
        yield True
    finally:
        os.rmdir("/mnt/share/turn")


@dataclass
class Run:
    cm: str
    seed: int
    steady: Host
    # Its device is removed now and then.
    flaky: Host
    far_steady: Host
    far_flaky: Host
    end: float = 0
    tally: Counter = field(default_factory=Counter)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def goes_on(self):
        return time.monotonic() < self.end

    def count(self, what, amount=1):
        with self.lock:
            self.tally[what] += amount

    def summary(self):
        with self.lock:
            return ", ".join(f"{count} {what}" for what, count in sorted(self.tally.items()))

    def work(self, worker):
        """A worker that fails ends the run."""
        try:
            worker(self, random.Random(f"{self.seed} {self.cm} {worker.__name__}"))
        except BaseException:
            self.end = 0
            traceback.print_exc()
            blocked = '$(ps -eo pid,state | awk \'$2 == "D" { print "/proc/" $1 "/stack" }\')'
            print(sh(f"rdma-cm; rdma resource show cm_id; head -n 20 /dev/null {blocked} || true"), flush=True)
            raise
