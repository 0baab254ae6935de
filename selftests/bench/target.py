# SPDX-License-Identifier: GPL-2.0
"""Counts the instructions of an I/O to the sample target and to nvmet_rdma, host and rxe included."""

import json
import sys

from lib import network, storage, target
from lib.network import A
from lib.system import sh

from .workload import record

RUNS = 5
# The way, the size in KiB and the depth, with how many to count.
CASES = {
    (way, size, depth): 8192 if size == 4 else 512
    for size in (4, 128)
    for way in ("read", "write")
    for depth in (1, 32)
}


def name(way: str, size: int, depth: int) -> str:
    return f"{size} kB {way}, {depth} at once"


def instructions(disk: str, way: str, size: int, depth: int, count: int) -> float:
    job = f"--rw=rand{way} --bs={size}k --iodepth={depth} --size=4m --io_size={size * count}k --norandommap"
    output = sh(f"fio --name=job --filename={disk} --direct=1 --ioengine=libaio --thread {job} --output-format=json")
    (report,) = json.loads(output)["jobs"]
    assert report["error"] == 0 and report[way]["total_ios"] == count, report
    return 1e9 / float(report[way]["iops"])


def main() -> None:
    network.set_up(modules="nvme_rdma", devices=(A,))
    options = "--queue-size=64"
    with (
        storage.nvme_target(A.ip, 1),
        target.serving(A),
        storage.nvme_session(A.ip, 1, options) as stock,
        target.session(A.ip) as ours,
    ):
        # brd has no page until that has been written.
        for disk in stock, ours:
            storage.write_and_read_back(disk, 4 << 20)
        for case, count in CASES.items():
            print(f"[bench] counting: {name(*case)}", file=sys.stderr)
            for _ in range(RUNS):
                for side, disk in ("c", stock), ("rust", ours):
                    record(name(*case), side, instructions(disk, *case, count))


if __name__ == "__main__":
    main()
