# SPDX-License-Identifier: GPL-2.0
"""one_guest ROUNDS CASE...: runs the cases on each stack in turn, and prints a line of JSON for each figure."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path

from lib import network
from lib.network import A, B, W
from lib.system import TWINS, finish, loaded_managers, running, sh, stock

from .workload import Client, record, server

type Figures = Iterator[tuple[str, float]]

SILENT = "10.0.0.99"
RECEIVER = {"req": B, "rep": A, "rtu": B}


def forget_peers() -> None:
    """Also ends the resends that an earlier case has left behind."""
    for host in (A, B):
        host.remove_device()
        host.add_device()


def connect(count: int, silent: str = "") -> Client:
    with server(B, count), Client(B, count, silent) as client:
        return client


def lost() -> Figures:
    for kind, receiver in RECEIVER.items():
        forget_peers()
        for contact in ("first", "known"):
            with receiver.dropping(kind, first=1):
                yield f"lost_{kind}_{contact}", connect(1).handshake


def lossy() -> Figures:
    with A.losing(percent=1), B.losing(percent=1), server(B, 1000):
        client = Client(B, 1000)
    # The server has gone, and so the client does not wait for DREQs that the C stack has lost.
    client.leave()
    yield "lossy", client.handshake


def silent() -> Figures:
    yield "behind_silent", connect(1, f"{SILENT} 1000").handshake


def exits() -> Figures:
    with B.dropping("dreq", first=3), server(B, 1):
        yield "exit", Client(B, 1).leave()


def slab_bytes() -> int:
    sh("echo 2 >/proc/sys/vm/drop_caches; echo 1 | tee /sys/kernel/slab/*/shrink")
    return int(re.findall(r"Slab: *(\d+) kB", Path("/proc/meminfo").read_text())[0]) * 1024


def storm(count: int) -> Figures:
    empty = slab_bytes() if count == 10_000 else 0
    with server(B, count), Client(B, count) as client:
        counters = A.counters() + B.counters()
        if empty:
            yield "slab", (slab_bytes() - empty) / (2 * count)
    sent, resent = (sum(n for name, n in counters.items() if name.startswith(it)) for it in ("tx_msgs", "tx_retries"))
    yield f"handshakes_{count}", client.handshake
    yield f"whole_{count}", client.whole
    yield f"resent_{count}", 100 * resent / sent


def timed(server_command: str, client_command: str, host: network.Host) -> float:
    with running(host.command(server_command)) as process:
        host.wait_for_listener()
        started = time.monotonic()
        sh(client_command)
        ended = time.monotonic()
        if host == W:
            finish(process)
    return ended - started


def programs() -> Figures:
    yield "cmtime", timed(f"cmtime -b {B.ip} -c 500", f"cmtime -s {B.ip} -c 500 -t 60000", B)
    yield "rping", timed(f"rping -s -a {W.ip} -C 100", f"rping -c -a {W.ip} -C 100", W)


# With how many rounds each has to one of the slow ones. The short ones are the noisy ones.
CASES: dict[str, tuple[Callable[[], Figures], float]] = {
    "1000": (lambda: storm(1000), 5),
    "10000": (lambda: storm(10_000), 2),
    "programs": (programs, 3),
    "lost": (lost, 1),
    "lossy": (lossy, 2),
    "silent": (silent, 1),
    "exit": (exits, 1),
}


def set_up() -> None:
    network.set_up(modules="rdma_ucm", devices=(A, B, W))
    network.pin_neighbours()
    A.pin_neighbour(SILENT, "02:00:00:00:00:99")


def main(rounds: int, names: list[str]) -> None:
    set_up()
    for name in names:
        case, weight = CASES[name]
        print(f"[bench] one guest: {name}", file=sys.stderr)
        for _ in range(max(1, round(rounds * weight))):
            for stack in ("c", "rust"):
                with stock(*TWINS, users="rdma_ucm") if stack == "c" else nullcontext():
                    assert set(loaded_managers().values()) == {stack}
                    # The emulator translates a module's code when it first runs.
                    connect(100)
                    forget_peers()
                    for figure, value in case():
                        record(figure, stack, value)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
