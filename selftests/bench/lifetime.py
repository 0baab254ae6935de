# SPDX-License-Identifier: GPL-2.0
"""Runs lifetime.c on each stack, in a guest whose nanosecond is an instruction."""

import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext

from lib import network
from lib.network import B
from lib.system import PROGRAMS, TWINS, loaded_managers, sh, stock

PROGRAM = f"{PROGRAMS}/lifetime"
RUNS = 5
# Longer than the time-wait of either stack. The guest's clock leaps over it.
SETTLE_SECONDS = 20


def set_up() -> None:
    # libibverbs would load every provider for each run.
    sh("find /etc/libibverbs.d -type f ! -name 'rxe*' -delete")
    network.set_up(modules="rdma_ucm")
    network.pin_neighbours()


def command(count: int, options: str = "") -> str:
    return f"{PROGRAM} {options} /run/netns/{B.namespace} {B.ip} {count}"


def settle() -> None:
    time.sleep(SETTLE_SECONDS)


def instructions(line: str) -> int:
    """Returns what each connection of a command takes."""
    settle()
    return int(sh(line, timeout=3600))


def each_stack() -> Iterator[str]:
    """Loads each in turn and yields its name."""
    for stack in ("c", "rust"):
        print(f"[bench] counting: {stack}", file=sys.stderr)
        with stock(*TWINS, users="rdma_ucm") if stack == "c" else nullcontext():
            assert set(loaded_managers().values()) == {stack}
            yield stack
