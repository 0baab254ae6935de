# SPDX-License-Identifier: GPL-2.0
"""siw, against plain TCP sockets."""

import signal
import socket
import threading
from concurrent.futures import wait
from contextlib import ExitStack
from errno import EINVAL

from lib import mpa
from lib.iwarp import Behaviour, RdmaEvent, without_memory
from lib.iwpm import Daemon, Op, attributes, u16, u32
from lib.ktap import equal
from lib.system import PATIENCE, wait_until

from .common import (
    HERE,
    LONGEST,
    MAPPED_HERE,
    SIW_HOST,
    background,
    blocks,
    counting,
    has,
    listen,
    siw_accept,
    siw_call,
    siw_listener,
    tcp_queue,
)


def siw_called(consumer, sockets, port):
    server = sockets.enter_context(socket.create_server((SIW_HOST, port)))
    active = consumer.create("siw0", rdma_cm=True)
    ends = {"local": (SIW_HOST, 0), "remote": (SIW_HOST, port)}
    active.run("connect", number=active.run("create_qp"), ord=1, ird=1, data=b"hello", **ends)
    stream = sockets.enter_context(server.accept()[0])
    equal(mpa.receive(stream), b"hello")
    return active, stream


def test_siw_reply_with_too_much_data(consumer, _provider):
    with ExitStack() as sockets:
        active, stream = siw_called(consumer, sockets, 7008)
        stream.sendall(mpa.reply(bytes(600)))
        has(active.expect(RdmaEvent.CONNECT_ERROR), status=-EINVAL, data=b"")


def test_siw_rejection_with_too_little_data(consumer, _provider):
    """siw takes four from its length, which then wraps around."""
    frames = [(mpa.short_rejection(length), b"") for length in (1, 2, 3)]
    frames += [(mpa.rejection(LONGEST[:252]), LONGEST[:252])]
    for port, (frame, data) in enumerate(frames, 7010):
        with ExitStack() as sockets:
            active, stream = siw_called(consumer, sockets, port)
            stream.sendall(frame)
            has(active.expect(RdmaEvent.REJECTED), data=data)


def test_siw_events_need_no_memory(consumer, _provider):
    with ExitStack() as sockets:
        active, called = siw_called(consumer, sockets, 7001)
        listener = siw_listener(consumer, 7002, backlog=8)
        caller = siw_call(sockets, 7002, mpa.request(b""))
        passive, _ = listener.next_request()
        siw_accept(passive, caller)
        # siw raises this one within the accept, for which it needs memory itself.
        passive.expect(RdmaEvent.ESTABLISHED)

        with without_memory():
            called.sendall(mpa.reply(LONGEST[:200]))
            has(active.expect(RdmaEvent.ESTABLISHED), data=LONGEST[:200])
            sockets.close()
            for either in active, passive:
                either.expect(RdmaEvent.DISCONNECTED)


def test_siw_64_connects_against_a_backlog_of_1(consumer, _provider):
    """One at a time, because siw and TCP size their own queues by the backlog too."""
    listener = siw_listener(consumer, 7003, backlog=1)
    listener.behave(Behaviour.HOLD)
    with ExitStack() as sockets, counting("refused_backlog_full", 62):
        first = siw_call(sockets, 7003, mpa.request(b"first"))
        passive, _ = listener.next_request()
        second = siw_call(sockets, 7003, mpa.request(b"second"))
        wait_until(lambda: tcp_queue(7003, second.getsockname()[1]) == 0, "siw to read the request")
        for _ in range(62):
            equal(mpa.receive(siw_call(sockets, 7003, mpa.request(b"late"))), None)
        listener.behave(0)
        other, event = listener.next_request()
        has(event, data=b"second")
        for accepted, stream in (passive, first), (other, second):
            siw_accept(accepted, stream)
            accepted.expect(RdmaEvent.ESTABLISHED)
            stream.close()
            accepted.expect(RdmaEvent.DISCONNECTED)


def test_silence_holds_nothing_up_for_ever(consumer, provider):
    """A peer that never speaks first, and a daemon that never answers. Each takes ten seconds."""
    with ExitStack() as sockets:
        listener = siw_listener(consumer, 7004, backlog=8)
        kept = siw_call(sockets, 7004, mpa.request(b"", speaks_first=True))
        silent, _ = listener.next_request()
        siw_accept(silent, kept)
        destroy = blocks(silent.run, "destroy")

        with Daemon() as daemon:
            daemon.hello()
            call = background.submit(listen, consumer, provider)
            daemon.serve_registration()
            late = daemon.expect(Op.ADD)
            signal.signal(signal.SIGUSR1, lambda *_: None)
            for thread in threading.enumerate():
                signal.pthread_kill(thread.ident, signal.SIGUSR1)
            assert not wait([call, destroy], 0.2).done, "a signal has ended a wait"
            has(call.result(PATIENCE)[1], local=HERE)
            equal(daemon.attempt(Op.ADD, attributes(u32(late.sequence), HERE, MAPPED_HERE, u16(0))), EINVAL)
        destroy.result(PATIENCE)
        equal(mpa.receive(kept), None)
