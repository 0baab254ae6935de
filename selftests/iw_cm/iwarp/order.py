# SPDX-License-Identifier: GPL-2.0
"""The order of events among ids."""

import time

from lib.iwarp import Behaviour, Call, Context, Event, RdmaEvent
from lib.ktap import equal
from lib.play import idle
from lib.system import PATIENCE, SOAK

from .common import HERE, SIW_HOST, THERE, background, connecting, has, listen, request, siw_listener

ELSEWHERE = ("10.1.0.3", 8000)
# In seconds: the longest that an event holds up the next of its peer.
LONGEST_TURN = 1


def accepted(provider, listener, listening):
    request(provider, listening)
    passive, _ = listener.next_request()
    passive.run("accept", number=1)
    return passive, provider.take(Call.ACCEPT)


def test_reply_waits_for_an_accept_on_this_host(consumer, provider):
    """siw misses the client's first message if it comes before the accept has returned."""
    listener, listening = listen(consumer, provider)
    client = consumer.create()
    client.run("connect", local=(HERE[0], 7001), remote=HERE, number=2)
    calling = provider.take(Call.CONNECT)
    request(provider, listening, remote=calling.local)
    passive, _ = listener.next_request()
    provider.run("stall", option=True)
    accept = background.submit(passive.run, "accept", number=1)
    endpoint = provider.take(Call.ACCEPT)
    provider.event(calling, Event.REPLY)
    bystander, far = connecting(consumer, provider)
    provider.event(far, Event.REPLY)
    bystander.expect(Event.REPLY)
    equal(consumer.pending(), [])
    provider.run("stall", option=False)
    accept.result(PATIENCE)
    client.expect(Event.REPLY)
    provider.event(endpoint, Event.ESTABLISHED)
    passive.expect(Event.ESTABLISHED)


def test_events_of_a_peer_keep_their_order(consumer, provider):
    """All are raised while an accept on this host holds them back, and so are ready at once."""
    listeners = [listen(consumer, provider, backlog=8) for _ in range(2)]
    clients = [consumer.create() for _ in range(8)]
    for client in clients:
        client.run("connect", local=(HERE[0], 7001), remote=HERE, number=2)
    calls = [provider.take(Call.CONNECT) for _ in clients]
    request(provider, listeners[0][1])
    passive, _ = listeners[0][0].next_request()
    provider.run("stall", option=True)
    accept = background.submit(passive.run, "accept", number=1)
    provider.event(provider.take(Call.ACCEPT), Event.ESTABLISHED)
    raised = []
    for number, (client, call) in enumerate(zip(clients, calls, strict=True)):
        listener, listening = listeners[number % 2]
        provider.event(call, Event.REPLY, Context.TASK)
        request(provider, listening, remote=HERE, context=Context.SOFTIRQ)
        provider.event(call, Event.CLOSE)
        raised += [(client.index, Event.REPLY), (listener.index, Event.REQUEST), (client.index, Event.CLOSE)]
    provider.run("stall", option=False)
    accept.result(PATIENCE)
    # A handler would sleep if it met a reader of the reports.
    idle()
    passive.expect(Event.ESTABLISHED)
    equal([(consumer.take(kind).object, kind) for _, kind in raised], raised)


def test_request_waits_for_the_close_before_it(consumer, provider):
    """The handler sleeps, in the close or before it. Only that peer's requests wait for it."""
    listener, listening = listen(consumer, provider)
    for asleep_in in Event.ESTABLISHED, Event.CLOSE:
        old, endpoint = accepted(provider, listener, listening)
        active, calling = connecting(consumer, provider)
        old.behave(Behaviour.HOLD if asleep_in == Event.ESTABLISHED else 0)
        provider.event(endpoint, Event.ESTABLISHED)
        old.expect(Event.ESTABLISHED)
        old.behave(Behaviour.HOLD)
        since = time.monotonic()
        provider.event(endpoint, Event.CLOSE)
        request(provider, listening, data=b"again")
        request(provider, listening, remote=ELSEWHERE, data=b"stranger")
        provider.event(calling, Event.REPLY)
        active.expect(Event.REPLY)
        heard = [it.data for it in consumer.pending() if it.what == Event.REQUEST]
        assert b"again" not in heard or time.monotonic() - since >= LONGEST_TURN, heard
        consumer.take(Event.REQUEST, lambda it: it.data == b"stranger")
        old.behave(0)
        old.expect(Event.CLOSE)
        has(listener.next_request()[1], data=b"again")


def test_close_that_never_returns_is_passed(consumer, provider):
    listener, listening = listen(consumer, provider)
    old, endpoint = accepted(provider, listener, listening)
    old.behave(Behaviour.HOLD)
    provider.event(endpoint, Event.CLOSE)
    old.expect(Event.CLOSE)
    for data in b"1", b"2", b"3":
        request(provider, listening, data=data)
    for data in b"1", b"2", b"3":
        has(listener.next_request()[1], remote=THERE, data=data)


def test_siw_client_comes_back(consumer, _provider):
    """It disconnects, sees its own event, and connects again."""
    listener, old = siw_listener(consumer, 7020, backlog=8), []
    ends = {"local": (SIW_HOST, 0), "remote": (SIW_HOST, 7020)}
    clients = [consumer.create("siw0", rdma_cm=True) for _ in range(300 if SOAK else 5)]
    for client, qp in [(it, it.run("create_qp")) for it in clients]:
        client.run("connect", number=qp, ord=1, ird=1, **ends)
        if old:
            equal(consumer.take(RdmaEvent.DISCONNECTED).object, old[0].index)
        passive, _ = listener.next_request()
        passive.run("accept", number=passive.run("create_qp"), ord=1, ird=1)
        for end in passive, client:
            end.expect(RdmaEvent.ESTABLISHED)
        for end in old:
            end.run("destroy")
        old = [passive, client]
        client.run("disconnect")
        client.expect(RdmaEvent.DISCONNECTED)
