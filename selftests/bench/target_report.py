# SPDX-License-Identifier: GPL-2.0
"""target_report DIRECTORY: prints the table of what target.py has left there."""

import sys
from pathlib import Path
from statistics import median

from . import table
from .count_report import summary
from .report import read, verdict
from .target import CASES, name


def main(directory: Path) -> None:
    samples, rows = read(directory), []
    for case in CASES:
        stock, ours = samples[name(*case), "c"], samples[name(*case), "rust"]
        ratio = median(stock) / median(ours)
        rows.append([name(*case), summary(stock), summary(ours), f"{ratio:.2f}", f"1: {verdict(ratio >= 1)}"])
    table.show(["Instructions for each", "nvmet_rdma", "Rust", "C/Rust", "Target"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
