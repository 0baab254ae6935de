# SPDX-License-Identifier: GPL-2.0
"""Every call and every message in every state."""

from itertools import product

from lib.differences import because
from lib.system import SOAK

from .moves import CALLS, MESSAGES, WAYS
from .recorder import FABRICS

RESENDING = ("req_sent", "mra_req_rcvd", "rep_sent", "mra_rep_rcvd")
NOT_RUN = because("ib-reject-stops-resends", {(state, "rej") for state in RESENDING})


def try_all(stage, moves_in):
    """Brings an id into the state anew after a move has had an effect, or in a soak after each."""
    for fabric, (state, way) in product(FABRICS, WAYS.items()):
        left = [move for move in moves_in(state) if (state, move) not in NOT_RUN]
        while left:
            with stage(state, left[0], on=fabric) as play:
                play.moves(*way)
                while not play.move(left.pop(0)) and left and not SOAK:
                    pass


def test_calls_in_every_state(stage):
    try_all(stage, lambda _: ["qp", *CALLS])


def test_messages_in_every_state(stage):
    def messages(state):
        # In timewait, the listener would take the request for a new one.
        repeat = [it for it in WAYS[state][:1] if it[0] == ">" and state != "timewait"]
        return [*repeat, *(f">{name}" for name in MESSAGES)]

    try_all(stage, messages)
