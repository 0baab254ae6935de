# SPDX-License-Identifier: GPL-2.0
"""Waiting until nothing is under way between the adapters of soft_hca, in a guest that has one CPU."""

import time
from functools import cache

from .hca import A1, SM_LID, Sighting, Switch
from .play import idle
from .system import PATIENCE

# A query for the subnet administrator's ClassPortInfo, which nobody waits for.
MARKER = Sighting(A1.lid, SM_LID, False, (bytes([1, 3, 2, 1]) + bytes(13) + b"\1").ljust(256, b"\0"))

switch = cache(Switch)


def _one_round() -> list[Sighting]:
    switch().replay(MARKER)
    others: list[Sighting] = []
    deadline = time.monotonic() + PATIENCE
    while True:
        seen = switch().take()
        others += (unmarked := [it for it in seen if it.raw[8:18] != MARKER.raw[8:18]])
        if len(unmarked) < len(seen):
            idle()
            return others
        assert time.monotonic() < deadline, "the subnet administrator is silent"
        time.sleep(0.002)


def empty_cables() -> list[Sighting]:
    """Returns the MADs so far. One shows when it sets out, and the answer to it one round after the next."""
    mads: list[Sighting] = []
    quiet_rounds = 1
    while quiet_rounds < 2:
        mads += (new := _one_round())
        quiet_rounds = 0 if new else quiet_rounds + 1
    return mads
