# SPDX-License-Identifier: GPL-2.0
"""What the workers share."""

import random
import threading
import time
import traceback
from collections import Counter
from dataclasses import dataclass, field

from lib.network import Host


def host(cm, link):
    subnet, number = 1 + (link == "flaky"), 1 + (cm == "c")
    return Host(f"rxe_{link}", link, f"10.0.{subnet}.{number}", f"fd0{subnet}::{number}")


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
            raise
