# SPDX-License-Identifier: GPL-2.0
"""Counts a connection's instructions and slab on each stack, and leaves profiles in the shared directory."""

from pathlib import Path

from . import lifetime, slab
from .lifetime import RUNS, command, instructions
from .workload import record

SHARE = Path("/mnt/share")
# The number of connections, and the options of lifetime.c.
CASES = {"at_once": (1000, ""), "singly": (300, "-w 1"), "qps": (100, "-q")}


def main() -> None:
    lifetime.set_up()
    for stack in lifetime.each_stack():
        instructions(command(200))  # Fills the caches.
        (SHARE / f"{stack}.symbols").write_bytes(Path("/proc/kallsyms").read_bytes())
        for case, (count, options) in CASES.items():
            for _ in range(RUNS):
                record(case, stack, instructions(command(count, options)))
            instructions(command(count, f"-p {options}"))
            (SHARE / "profile").rename(SHARE / f"{stack}-{case}.profile")
        for _ in range(RUNS):
            caches = slab.bytes_for_each_end()
            record("slab", stack, sum(caches.values()))
            for cache, size in caches.items():
                record(f"slab {cache}", stack, size)


if __name__ == "__main__":
    main()
