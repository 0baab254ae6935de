# SPDX-License-Identifier: GPL-2.0
"""Weighs the slab objects that established connections hold."""

import subprocess
from pathlib import Path

from . import lifetime

CONNECTIONS = 2000


def bytes_in_use() -> dict[str, int]:
    """Returns them for each cache."""
    lifetime.settle()
    # Free objects that a CPU keeps at hand count as in use.
    for cache in Path("/sys/kernel/slab").iterdir():
        if not cache.is_symlink():
            (cache / "shrink").write_text("1")
    rows = map(str.split, Path("/proc/slabinfo").read_text().splitlines()[2:])
    return {name: int(objects) * int(size) for name, objects, _, size, *_ in rows}


def bytes_for_each_end() -> dict[str, float]:
    """Returns them for each cache."""
    command, readings = lifetime.command(CONNECTIONS, "-h -w 1000").split(), []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdin and process.stdout
        for _ in process.stdout:
            readings.append(bytes_in_use())
            print(file=process.stdin, flush=True)
            if len(readings) == 2:
                break
        process.communicate()
    if process.returncode:
        raise RuntimeError("the workload has failed")
    empty, held = readings
    return {cache: (held[cache] - empty[cache]) / (2 * CONNECTIONS) for cache in held}
