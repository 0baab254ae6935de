# SPDX-License-Identifier: GPL-2.0
"""Handlers that fail or sleep, calls that wait, and backlogs."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

from lib.iwarp import Behaviour, Event
from lib.system import PATIENCE, loaded_cm, wait_until

from .recorder import SCRIPTED
from .states import DEVICES, MOVES, Pair, accept, ask, connect, listening, request

background = ThreadPoolExecutor(1)


def start(play, end, command):
    """Starts a call that is to wait."""
    call = background.submit(play.consumer.run, command, object=end)
    wait_until(lambda: call.running() or call.done(), "the call to start")
    play.settle()
    play.note("has returned", call.done())
    return call


def test_handler_destroys_the_id(stage):
    for device in DEVICES:
        with stage("request", on=device) as play:
            play.call(listening(play), "behave", option=Behaviour.FAIL)
            if device == SCRIPTED:
                request(play, play.endpoint)
            else:
                connect(play, active := play.create())
                play.expect(active, Event.REPLY)
        for side in ("active", "passive"):
            with stage("establishment", side, on=device) as play:
                pair = Pair(play)
                play.call(getattr(pair, side), "behave", option=Behaviour.FAIL)
                pair.establish()
            with stage("close", side, on=device) as play:
                pair = Pair(play)
                pair.establish()
                play.call(getattr(pair, side), "behave", option=Behaviour.FAIL)
                pair.hang_up()


def test_ending_waits_for_the_reply(stage):
    for device, command in product(DEVICES, ("disconnect", "destroy")):
        with stage(command, on=device) as play:
            pair = Pair(play)
            call = start(play, pair.active, command)
            play.call(pair.passive, "reject")
            if device == SCRIPTED:
                play.upcall(pair.endpoints[pair.active], Event.REPLY)
            play.note("result", call.result(PATIENCE))


def test_answers_while_accepting(stage):
    for name in ("accept", "reject"):
        with stage(name, on=SCRIPTED) as play:
            pair = Pair(play)
            accept(play, pair.passive)
            endpoint = play.endpoint
            ask(play, pair.passive)
            # A reject that is taken ends the wait for the provider.
            if MOVES[name](play, pair.passive) or name == "accept":
                play.provider.run("raise", object=endpoint, number=Event.ESTABLISHED)
            pair.reply()


def test_backlog(stage):
    for fate in ("released", "destroyed"):
        with stage(fate, on=SCRIPTED) as play:
            listener = listening(play, backlog=2)
            endpoint = play.endpoint
            play.call(listener, "behave", option=Behaviour.HOLD)
            # The C module leaks the private data of a request that it drops.
            for cookie in range(1, 5):
                play.upcall(endpoint, Event.REQUEST, cookie=cookie)
            call = start(play, listener, "destroy") if fate == "destroyed" else None
            play.call(listener, "behave")
            if call:
                call.result(PATIENCE)
    with stage("default", on=SCRIPTED) as play:
        listening(play, backlog=0)


def test_handler_sleeps(stage):
    with stage(on=SCRIPTED) as play:
        first, second = Pair(play), Pair(play)
        play.call(first.active, "behave", option=Behaviour.HOLD)
        first.reply()
        play.upcall(second.endpoints[second.active], Event.REPLY)
        # Both have one peer, so the second event waits until the first's handler is found asleep.
        if loaded_cm("iw_cm") == "rust":
            play.expect(second.active, Event.REPLY)
        play.note("events of the other id", len(play.told[second.active]))
        play.call(first.active, "behave")
