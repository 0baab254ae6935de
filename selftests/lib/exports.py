# SPDX-License-Identifier: GPL-2.0
"""Checks that the scenes have called each export of a stock module, with and without success."""

import lzma
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

SUCCESS, FAILURE = "success", "failure"
# The device of a function that takes neither a device nor an id.
ANY_DEVICE = "any"

# An export, a device's name without its number, and SUCCESS or FAILURE.
type Case = tuple[str, str, str]


def case(export: str, device: str, result: int) -> Case:
    return export, device.rstrip("0123456789"), FAILURE if result < 0 else SUCCESS


@dataclass(frozen=True)
class Excuse:
    """Why some exports never have an outcome on some transports; by default on all."""

    outcome: str
    reason: str
    exports: str
    transports: str = ""


def stock_exports(module: str) -> set[str]:
    (file,) = Path(f"/lib/modules/{os.uname().release}/kernel/drivers/infiniband/core").glob(f"{module}.ko*")
    image = lzma.decompress(file.read_bytes()) if file.suffix == ".xz" else file.read_bytes()
    return {name.decode() for name in re.findall(rb"\0__ksymtab_(\w+)(?=\0)", image)} - {"strings", "gpl"}


def require_covered(module: str, transports: Sequence[str], excuses: Sequence[Excuse], made: Iterable[Case]) -> None:
    exports = stock_exports(module)
    assert exports, f"found no exports in {module}"
    wanted = set(product(exports, transports, (SUCCESS, FAILURE)))
    seen = {(export, it, outcome) for export, on, outcome in made for it in transports if on in (it, ANY_DEVICE)}
    excused = {
        (export, transport, it.outcome)
        for it in excuses
        for export, transport in product(it.exports.split(), it.transports.split() or transports)
    }
    never_called = {(export, transport) for export, transport, _ in wanted} - {it[:2] for it in seen}
    problems: dict[str, set[tuple[str, ...]]] = {
        "never called": {*never_called},
        "neither seen nor excused": {*(wanted - seen - excused)},
        "excused, but seen": {*(excused & seen)},
        "not an export": {*((seen | excused) - wanted)},
    }
    assert not any(problems.values()), {name: sorted(cases) for name, cases in problems.items() if cases}
    print(f"# {len(exports)} exports on {', '.join(transports)}: {len(seen)} outcomes seen, {len(excused)} excused")
