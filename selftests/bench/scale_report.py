# SPDX-License-Identifier: GPL-2.0
"""scale_report DIRECTORY: prints the table of what scale.py has left there."""

import sys
from pathlib import Path
from statistics import median

from . import table
from .count_report import STACKS, summary
from .report import read, verdict

# The label of each figure, and the figure that its growth is from.
ROWS = {
    "few": ("1,000 connections", "few"),
    "many": ("100,000 connections", "few"),
    "listeners": ("1,000 listeners", "few"),
    "few_peers": ("4 of 1,000 peers", "few_peers"),
    "peers": ("1,000 peers", "few_peers"),
}
MOST_GROWTH = 1.2


def main(directory: Path) -> None:
    samples, rows = read(directory), []
    medians = {key: median(values) for key, values in samples.items()}
    for figure, (label, base) in ROWS.items():
        row = [label]
        for stack in STACKS:
            growth = medians[figure, stack] / medians[base, stack]
            row += [summary(samples[figure, stack]), f"{growth:.2f}" if figure != base else ""]
        rows.append([*row, f"{medians[figure, 'c'] / medians[figure, 'rust']:.2f}"])
    table.show(["Instructions for a connection", "C", "Growth", "Rust", "Growth", "C/Rust"], rows)
    growth = medians["many", "rust"] / medians["few", "rust"]
    print(f"Each of 100,000, against each of 1,000: {growth:.2f}", end=", ")
    print(f"at most {MOST_GROWTH}: {verdict(growth <= MOST_GROWTH)}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
