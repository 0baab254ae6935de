# SPDX-License-Identifier: GPL-2.0
"""Programs, modules and the kernel's own checks."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path

# Generous, because the guest is emulated and sanitized. Only a failing test waits this long.
PATIENCE = 60.0
# Set by "make soak", for the long counts.
SOAK = os.environ.get("SOAK") == "1"
# Where the guest finds the programs that were compiled for it.
PROGRAMS = os.environ.get("PROGRAMS", "")
NETLINK_RDMA = 20
# The modules that exist in C too. Users first, which is the order of unloading.
TWINS = ("rdma_ucm", "rdma_cm", "iw_cm", "ib_cm")


def sh(command: str, timeout: float = 5 * PATIENCE) -> str:
    """Runs a shell command that must succeed, and returns all that it printed."""
    return finish(start(command), timeout)


def start(command: str) -> subprocess.Popen[str]:
    return subprocess.Popen(
        ["sh", "-ec", command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process: subprocess.Popen[str], timeout: float = 5 * PATIENCE) -> str:
    output, _ = process.communicate(timeout=timeout)
    if process.returncode:
        raise RuntimeError(f"{process.args!r} exited with {process.returncode}:\n{output}")
    return output


@contextmanager
def running(command: str) -> Iterator[subprocess.Popen[str]]:
    """Runs one program in the background, and kills it if it outlasts the block."""
    process = start(f"exec {command}")
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_until[T](condition: Callable[[], T | None], what: str) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {what}")
        time.sleep(0.05)
    return result


def loaded_cm(module: str = "ib_cm") -> str:
    """Returns "rust" or "c"; only our modules depend on rust_rdma."""
    if not os.path.exists(f"/sys/module/{module}/initstate"):
        raise RuntimeError(f"no {module} is loaded")
    return "rust" if os.path.exists(f"/sys/module/rust_rdma/holders/{module}") else "c"


def loaded_managers() -> dict[str, str]:
    return {module: loaded_cm(module) for module in TWINS if os.path.exists(f"/sys/module/{module}/initstate")}


@contextmanager
def stock(*managers: str, users: str) -> Iterator[None]:
    """Puts the C twins of some managers in their place for the length of the block.

    `users` are the modules on top of them, other managers included, in the order of unloading.
    """
    order = [user for user in users.split() if user not in TWINS]
    order += [module for module in TWINS if module in (*managers, *users.split())]
    core = f"/lib/modules/{os.uname().release}/kernel/drivers/infiniband/core"
    unload = f"rmmod {' '.join(order)}"
    loads = [f"insmod {core}/{it}.ko*" if it in managers else f"insmod $(modinfo -n {it})" for it in reversed(order)]
    sh("; ".join([unload, *loads]))
    try:
        assert all(loaded_cm(module) == "c" for module in managers)
        yield
    finally:
        sh(f"{unload}; modprobe -a {users}")


@contextmanager
def parameters(module: str, **values: int) -> Iterator[None]:
    """Changes a module's parameters for the length of the block."""
    files = {Path(f"/sys/module/{module}/parameters/{name}"): value for name, value in values.items()}
    before = {file: file.read_text() for file in files}
    try:
        for file, value in files.items():
            file.write_text(str(value))
        yield
    finally:
        for file, text in before.items():
            file.write_text(text)


def leaks() -> str:
    """Returns kmemleak's report."""
    control = Path("/sys/kernel/debug/kmemleak")
    # It reports only what is five seconds old and unchanged since the scan before.
    time.sleep(5)
    control.write_text("scan")
    control.write_text("scan")
    return control.read_text()


@cache
def _text_ranges(_load_addresses: tuple[str, ...]) -> dict[str, tuple[int, int]]:
    """Reading the symbols takes seconds, so it is done for all modules at once."""
    program = """$2 ~ /^[tT]$/ && $4 { at = "0x" $1; if (!low[$4] || at "" < low[$4] "") low[$4] = at
        if (at "" > high[$4] "") high[$4] = at } END { for (it in low) print it, low[it], high[it] }"""
    rows = map(str.split, sh(f"awk '{program}' /proc/kallsyms").splitlines())
    return {name.strip("[]"): (int(low, 16), int(high, 16) + 1) for name, low, high in rows}


def text_range(module: str) -> tuple[int, int]:
    """Returns where the module's code begins and ends."""
    return _text_ranges(tuple(re.findall(r"0x\w+", Path("/proc/modules").read_text())))[module]


def failing_allocations(module: str) -> AbstractContextManager[Callable[[], int]]:
    """Fails every slab allocation that the module asks for, in any context, and no other."""
    return failing_under(*text_range(module), frames=12)


@contextmanager
def failing_under(first: int, end: int, frames: int) -> Iterator[Callable[[], int]]:
    """Fails every slab allocation that is within so many frames of some code.

    Yields a function that returns how many have failed.
    """
    budget = 1_000_000
    failslab = Path("/sys/kernel/debug/failslab")
    for name, value in {
        "require-start": hex(first),
        "require-end": hex(end),
        "stacktrace-depth": frames,
        "ignore-gfp-wait": "N",
        "verbose": 0,
        "times": budget,
        "probability": 100,
    }.items():
        (failslab / name).write_text(str(value))
    try:
        yield lambda: budget - int((failslab / "times").read_text())
    finally:
        (failslab / "probability").write_text("0")
