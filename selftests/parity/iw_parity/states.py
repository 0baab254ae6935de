# SPDX-License-Identifier: GPL-2.0
"""Every call in every state. What the peer does on siw, the scene does for the scripted provider."""

from errno import ECONNREFUSED, ECONNRESET, EIO, ETIMEDOUT
from itertools import product

from lib.differences import because
from lib.iwarp import QP_ERR, QP_INIT, QP_RTR, QP_RTS, QP_SQD, Event
from lib.network import W
from lib.system import SOAK

from .recorder import SCRIPTED, SIW

HERE, THERE = ("10.1.0.1", 7000), ("10.1.0.2", 8000)
SIW_PORT = (W.ip, 7000)
DEVICES = SIW, SCRIPTED
NO_SUCH_QP = 0xFFFFF


def listening(play, backlog=4):
    listener = play.create()
    play.call(listener, "listen", local=SIW_PORT if play.device == SIW else HERE, status=backlog)
    return listener


def connect(play, active, **changes):
    ends = dict(local=(W.ip, 0), remote=SIW_PORT) if play.device == SIW else dict(local=HERE, remote=THERE)
    return play.call(active, "connect", **ends | dict(number=play.qp(active), ord=2, ird=3, data=b"hello") | changes)


def request(play, endpoint, cookie=7):
    play.upcall(endpoint, Event.REQUEST, local=HERE, remote=THERE, cookie=cookie, ord=3, ird=2, data=b"hello")


def accept(play, passive, **changes):
    return play.call(passive, "accept", **dict(number=play.qp(passive), ord=3, ird=2, data=b"welcome") | changes)


class Pair:
    """Both ends of a connection that has been requested."""

    def __init__(self, play):
        self.play, self.scripted = play, play.device == SCRIPTED
        self.listener = listening(play)
        listening_endpoint = play.endpoint
        self.active = play.create()
        connect(play, self.active)
        self.endpoints = {self.active: play.endpoint}
        if self.scripted:
            request(play, listening_endpoint)
        self.passive = play.expect(self.listener, Event.REQUEST).number
        self.answered = False

    def tell(self, end, event, **fields):
        if self.scripted:
            self.play.upcall(self.endpoints[end], event, **fields)
        self.play.expect(end, event)

    def reply(self, status=0, **fields):
        self.answered = True
        self.tell(self.active, Event.REPLY, status=status, local=THERE, remote=HERE, **fields)

    def establish(self):
        accept(self.play, self.passive)
        self.endpoints[self.passive] = self.play.endpoint
        self.tell(self.passive, Event.ESTABLISHED, ord=3, ird=2)
        self.reply(ord=2, ird=3, data=b"welcome")

    def begin_to_close(self):
        self.play.call(self.active, "disconnect")
        if self.scripted:
            self.play.upcall(self.endpoints[self.passive], Event.DISCONNECT)

    def hang_up(self):
        self.begin_to_close()
        self.tell(self.passive, Event.CLOSE)
        self.tell(self.active, Event.CLOSE, status=-ECONNRESET)

    def reject(self):
        self.play.call(self.passive, "reject", data=b"no")
        self.reply(-ECONNREFUSED, data=b"no")

    def wind_up(self):
        """An id cannot be destroyed while it waits for its reply."""
        if not self.answered:
            self.play.call(self.passive, "destroy")
            self.reply(-ETIMEDOUT)


LIVES = {
    "requested": (),
    "established": (Pair.establish,),
    "closing": (Pair.establish, Pair.begin_to_close),
    "closed": (Pair.establish, Pair.hang_up),
    "rejected": (Pair.reject,),
}
# Each takes a play and an id. Listen and connect are missing, since only an unused id may be given them.
MOVES = because(
    "iw-second-call",
    {
        "accept": accept,
        "reject": lambda play, end: play.call(end, "reject", data=b"no"),
        "disconnect": lambda play, end: play.call(end, "disconnect"),
        "abort": lambda play, end: play.call(end, "disconnect", option=1),
        "destroy": lambda play, end: play.call(end, "destroy"),
    },
)


def ask(play, end):
    for state in (0, QP_INIT, QP_RTR, QP_RTS, QP_SQD, QP_ERR):
        play.call(end, "qp_attr", number=state)


def try_move(play, end, name):
    if name == "questions":
        ask(play, end)
        play.call(end, "accept", number=NO_SUCH_QP)
    elif MOVES[name](play, end) == 0 and name == "accept" and play.device == SCRIPTED:
        play.upcall(play.endpoint, Event.ESTABLISHED)
    if name != "destroy":
        play.call(end, "qp_attr", number=QP_INIT)


def test_calls_without_a_connection(stage):
    states = {"idle": lambda play: play.create(), "listening": listening}
    for device, (state, reach), move in product(DEVICES, states.items(), ("questions", *MOVES)):
        with stage(state, move, on=device) as play:
            try_move(play, reach(play), move)


def test_calls_in_the_life_of_a_connection(stage):
    for device, (state, way), side in product(DEVICES, LIVES.items(), ("active", "passive")):
        # These wait for the reply, and have scenes of their own.
        waits = ("disconnect", "abort", "destroy") if (state, side) == ("requested", "active") else ()
        # The calls that leave an id as it is share a scene.
        effective = {"requested": ("accept", "reject", "destroy"), "established": ("disconnect", "abort", "destroy")}
        apart = [it for it in effective.get(state, ("destroy",)) if it not in waits]
        together = [it for it in ("questions", *MOVES) if it not in (*apart, *waits)]
        for moves in [[it] for it in together + apart] if SOAK else [together, *([it] for it in apart)]:
            with stage(state, side, moves[0], on=device) as play:
                pair = Pair(play)
                for step in way:
                    step(pair)
                for move in moves:
                    try_move(play, getattr(pair, side), move)
                pair.wind_up()


def test_calls_that_fail(stage):
    for device in DEVICES:
        with stage("no such QP", on=device) as play:
            connect(play, active := play.create(), number=NO_SUCH_QP)
            ask(play, active)
    with stage("the port is taken", on=SIW) as play:
        listening(play)
        ask(play, listening(play))
    with stage("nobody listens", on=SIW) as play:
        connect(play, active := play.create())
        ask(play, active)
    with stage("too many READs", on=SIW) as play:
        connect(play, play.create(), ord=255)
        pair = Pair(play)
        accept(play, pair.passive, ord=255)
        ask(play, pair.passive)
        pair.reply()
    for status in (-EIO, 1):
        with stage("the provider returns", status, on=SCRIPTED) as play:
            first, second = Pair(play), Pair(play)
            for call, *args in (
                (listening,),
                (connect, play.create()),
                (accept, first.passive),
                (MOVES["reject"], second.passive),
            ):
                play.provider.run("prepare", status=status)
                call(play, *args)
            for pair in (first, second):
                ask(play, pair.passive)
                pair.wind_up()


def test_reject_messages(stage):
    for device in DEVICES:
        with stage(on=device) as play:
            for reason in (0, -ECONNRESET, -ECONNREFUSED, -ETIMEDOUT, ETIMEDOUT, -EIO, -(2**31)):
                play.call(0, "reject_msg", status=reason)
