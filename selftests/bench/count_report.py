# SPDX-License-Identifier: GPL-2.0
"""count_report DIRECTORY: prints the tables of what count.py has left there."""

import sys
from pathlib import Path
from statistics import median

from . import budget, table
from .count import CASES
from .report import Samples, read, verdict

STACKS = {"c": "C", "rust": "Rust"}
# The label of each figure, and the least that C's median divided by ours should be.
ROWS = {
    "at_once": ("Instructions, 1,000 at once", 1.3),
    "singly": ("Instructions, one at a time", 1.4),
    "qps": ("Instructions, 100 with QPs", 1.1),
    "slab": ("Bytes of slab for each end", 1.1),
}
COLUMNS = {"at_once": "At once", "singly": "Singly", "qps": "QPs"}
# What a cache must hold for each end to be listed.
LEAST_BYTES = 8


def summary(values: list[float]) -> str:
    spread = f" ({min(values):,.0f}-{max(values):,.0f})" if len(values) > 1 else ""
    return f"{median(values):,.0f}{spread}"


def show_ratios(samples: Samples) -> None:
    rows = []
    for figure, (label, target) in ROWS.items():
        stock, ours = samples[figure, "c"], samples[figure, "rust"]
        ratio = median(stock) / median(ours)
        rows.append([label, summary(stock), summary(ours), f"{ratio:.2f}", f"{target}: {verdict(ratio >= target)}"])
    table.show(["For a connection", *STACKS.values(), "C/Rust", "Target"], rows)


def show_budget(directory: Path) -> None:
    symbols = {stack: budget.Symbols(directory / f"{stack}.symbols") for stack in STACKS}
    columns = {}
    for case, (count, _) in CASES.items():
        for stack, name in STACKS.items():
            parts = budget.share_out(directory / f"{stack}-{case}.profile", symbols[stack])
            cells = [*(parts[it] for it in budget.PARTS), parts.total()]
            columns[f"{COLUMNS[case]}, {name}"] = [f"{it / count / 1000:.1f}" for it in cells]
    table.show(["Thousands of instructions", *columns], zip([*budget.PARTS, "Total"], *columns.values(), strict=True))


def show_caches(samples: Samples) -> None:
    figures = sorted({figure for figure, _ in samples if figure.startswith("slab ")})
    sizes = {it.split()[1]: [median(samples.get((it, stack), [0])) for stack in STACKS] for it in figures}
    rows = ([cache, *(f"{round(it):,}" for it in pair)] for cache, pair in sizes.items() if max(pair) >= LEAST_BYTES)
    table.show(["Bytes for each end", *STACKS.values()], rows)


def main(directory: Path) -> None:
    samples = read(directory)
    show_ratios(samples)
    show_budget(directory)
    show_caches(samples)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
