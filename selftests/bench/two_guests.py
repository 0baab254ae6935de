# SPDX-License-Identifier: GPL-2.0
"""two_guests rust|c ROUNDS: one of two guests that lose messages between them.

The first is on our stack and on the C one in turn. Whichever is the client prints the figures.
"""

import sys
from contextlib import ExitStack, nullcontext
from itertools import product

from lib.pair import Guest
from lib.system import TWINS, stock

from .workload import Client, record, server

# Whether it is the server that misses the message, and how many times.
LOSSES = {"req": (True, 1), "rep": (False, 1), "rtu": (True, 1), "dreq": (True, 3)}


def lose(guest: Guest, kind: str, serving: bool) -> float | None:
    """Returns the time that the loss has cost the client, on first contact."""
    at_server, count = LOSSES[kind]
    with ExitStack() as scene:
        guest.me.remove_device()
        guest.me.add_device()
        if serving:
            scene.enter_context(server(guest.me, 1))
        if serving == at_server:
            scene.enter_context(guest.me.dropping(kind, first=count))
        guest.meet()
        scene.callback(guest.meet)
        if serving:
            return None
        client = Client(guest.other, 1)
        told = client.leave()
        return told if kind == "dreq" else client.handshake


def main(cm: str, rounds: int) -> None:
    guest = Guest(cm)
    for _, stack in product(range(rounds), ("c", "rust")):
        with stock(*TWINS, users="rdma_ucm") if (cm, stack) == ("rust", "c") else nullcontext():
            for role, kind in product(("client", "server"), LOSSES):
                value = lose(guest, kind, serving=(role == "server") == (cm == "rust"))
                if value is not None:
                    record(f"{role}_{kind}", stack, value)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
