# SPDX-License-Identifier: GPL-2.0
"""report DIRECTORY: prints the figures of its *.jsonl files, and draws their ratios in plot.svg."""

import json
import math
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from . import plot

type Samples = dict[tuple[str, str], list[float]]

LOSSES = {"req": "REQ", "rep": "REP", "rtu": "RTU"}
# The label of each figure, its unit, and the least that C's median divided by ours should be.
ROWS: dict[str, tuple[str, str, float | None]] = {
    **{
        f"lost_{kind}_{contact}": (f"First {name} lost, {peer} peer", "s", 20)
        for contact, peer in (("first", "new"), ("known", "known"))
        for kind, name in LOSSES.items()
    },
    "lossy": ("1,000 connects, 1% loss each way", "s", 4),
    "behind_silent": ("One connect behind 1,000 to a silent host", "s", 100),
    "exit": ("Client exits, three DREQs lost", "s", None),
    "handshakes_1000": ("1,000 connects", "s", 1.2),
    "whole_1000": ("1,000 connects, with resolving", "s", 1.2),
    "resent_1000": ("1,000 connects, messages resent", "%", None),
    "handshakes_10000": ("10,000 connects", "s", 1.2),
    "whole_10000": ("10,000 connects, with resolving", "s", 1.2),
    "resent_10000": ("10,000 connects, messages resent", "%", None),
    "handshakes_100000": ("100,000 connects", "s", None),
    "whole_100000": ("100,000 connects, with resolving", "s", None),
    "cmtime": ("cmtime, 500 QPs", "s", 1),
    "rping": ("rping on siw", "s", 1),
    "slab": ("Slab for each end", "B", 1 / 1.25),
    **{
        f"{role}_{kind}": (f"Our {role}, C peer: {name} lost", "s", None)
        for role in ("client", "server")
        for kind, name in (LOSSES | {"dreq": "three DREQs"}).items()
    },
}
# Targets for our stack alone: a figure, what it is divided by, a scale, and the most that may result.
LIMITS: list[tuple[str, str, str | None, float, float]] = [
    ("1% loss, against our clean time", "lossy", "handshakes_1000", 1, 1.5),
    ("Each of 100,000, against each of 10,000", "whole_100000", "whole_10000", 0.1, 1.3),
    ("Told of an exit, in stock resend intervals", "exit", None, 1 / 4.608, 0.5),
    ("Percent resent of 1,000 connects", "resent_1000", None, 1, 2),
    ("Percent resent of 10,000 connects", "resent_10000", None, 1, 2),
]


def read(directory: Path) -> Samples:
    samples: Samples = defaultdict(list)
    for file in directory.glob("*.jsonl"):
        for record in map(json.loads, file.read_text().splitlines()):
            samples[record["figure"], record["stack"]].append(record["value"])
    return dict(samples)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def summary(values: list[float], unit: str) -> str:
    if math.isinf(min(values)):
        return "never"
    return f"{number(median(values))} {unit} ({number(min(values))} to {number(max(values))})"


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def main(directory: Path) -> None:
    samples, ratios = read(directory), {}
    print(f"{'Median (least to most)':42} {'Runs':>4}  {'C':28} {'Rust':30} {'C/Rust':>6}  Target")
    for figure, (label, unit, target) in ROWS.items():
        if (figure, "rust") not in samples:
            continue
        stock, ours = samples[figure, "c"], samples[figure, "rust"]
        line = f"{label:42} {len(ours):4}  {summary(stock, unit):28} {summary(ours, unit):30}"
        if unit != "%" and math.isfinite(median(stock)):
            ratio = median(stock) / median(ours)
            line += f" {number(ratio):>6}" + (f"  {target:g}: {verdict(ratio >= target)}" if target else "")
            if unit == "s":
                ratios[label] = (median(stock) / max(ours), ratio, median(stock) / min(ours))
        print(line.rstrip())
    print()
    for label, figure, base, scale, limit in LIMITS:
        if all((it, "rust") in samples for it in (figure, base or figure)):
            value = scale * median(samples[figure, "rust"]) / (median(samples[base, "rust"]) if base else 1)
            print(f"{label:42} {value:5.2f}  at most {limit:g}: {verdict(value <= limit)}")
    (directory / "plot.svg").write_text(plot.draw(ratios))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
