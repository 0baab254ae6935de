# SPDX-License-Identifier: GPL-2.0
"""Prints the largest frames of each stack's modules, and the stack in use in the traces of stack.py."""

import argparse
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from lib.system import TWINS

from . import frames, table
from .report import verdict
from .stack import PROBED

# A task's stack is aligned to its size.
STACK_BYTES = 16384
MOST_IN_USE = 3072
MOST_IN_FRAME = 1024
LISTED_FRAMES = {"C": 3, "Rust": 10}
CALLERS = {"nvme_rdma": "host", "nvmet_rdma": "target"}
NO_CALLER = "neither"
# The third flag of a line is a dot outside interrupts.
EVENT = re.compile(r"\] ..(?P<context>.)\S* +[\d.]+: (?P<function>\w+): .* sp=(?P<sp>\w+)")


def shorten(function: str) -> str:
    """Leaves out the modules of Rust's paths, and the generic arguments of a function."""
    return re.sub(r"\b[a-z_0-9]+::(?=\w+::|[A-Z])", "", function).split("::<")[0]


def show_frames(modules: dict[str, list[Path]]) -> None:
    sizes = {
        stack: sorted(((*it, file.name.split(".")[0]) for file in files for it in frames.of_module(file)), reverse=True)
        for stack, files in modules.items()
    }
    rows = (
        [f"``{shorten(function)}``", stack, module, f"{size:,}"]
        for stack, listed in LISTED_FRAMES.items()
        for size, function, module in sizes[stack][:listed]
    )
    table.show(["Largest frames", "Stack", "Module", "Bytes"], rows)
    over = sum(size > MOST_IN_FRAME for size, *_ in sizes["Rust"])
    print(f"Our frames above {MOST_IN_FRAME:,} bytes: {over}, at most 0: {verdict(not over)}\n")


def calls(trace: Path) -> Iterator[tuple[str, str, int]]:
    """Yields the function, the end of NVMe-oF that is in its call chain, and the bytes in use."""
    # Another CPU's records can come between an event and its chain.
    pending = {}
    for record in re.split(r"\n(?! =>)", trace.read_text()):
        cpu = re.findall(r"\[(\d+)\]", record)[:1]
        if event := EVENT.search(record):
            if event["context"] != ".":
                raise RuntimeError(f"an interrupt's stack cannot be measured: {record}")
            pending[cpu[0]] = event["function"], STACK_BYTES - int(event["sp"], 16) % STACK_BYTES
        elif "<stack trace>" in record and cpu[0] in pending:
            function, used = pending.pop(cpu[0])
            yield function, next((end for it, end in CALLERS.items() if f"[{it}]" in record), NO_CALLER), used


def show_use(directory: Path) -> None:
    rows, ours = [], []
    for phase in ("connect", "disconnect"):
        used = defaultdict(list)
        for stack in ("c", "rust"):
            for function, end, size in calls(directory / f"{stack}-{phase}.trace"):
                used[function, end, stack].append(size)
        for function, end in product(PROBED, [*CALLERS.values(), NO_CALLER]):
            pair = used[function, end, "c"], used[function, end, "rust"]
            if any(pair):
                rows.append([f"``{function}``", phase, end, *(f"{max(it):,}" if it else "no call" for it in pair)])
            ours += pair[1]
    table.show(["Most bytes in use at", "During", "Called by", "C", "Rust"], rows)
    print(f"Our most in use: {max(ours):,} bytes, at most {MOST_IN_USE:,}: {verdict(max(ours) <= MOST_IN_USE)}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("ours", type=Path, help="the directory of our modules")
    parser.add_argument("stock", type=Path, help="the kernel's lib/modules")
    arguments = parser.parse_args()
    stock = [next(arguments.stock.glob(f"*/kernel/drivers/infiniband/core/{it}.ko*")) for it in TWINS]
    show_frames({"C": stock, "Rust": list(arguments.ours.glob("*.ko"))})
    show_use(arguments.traces)


if __name__ == "__main__":
    main()
