# SPDX-License-Identifier: GPL-2.0
"""iw_cm between a scripted consumer and either a scripted provider or siw; its port mapper client."""

import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from errno import EADDRINUSE, ECONNREFUSED, ECONNRESET, EINVAL, EIO, ENOMEM, EPERM, ETIMEDOUT
from pathlib import Path

from lib import ktap, mpa
from lib.iwarp import (
    QP_ERR,
    QP_INIT,
    QP_RTR,
    QP_RTS,
    QP_SQD,
    Behaviour,
    Call,
    Consumer,
    Context,
    Event,
    Message,
    Provider,
    RdmaEvent,
    errno_of,
    kernel_log,
    pack_address,
    sysctl,
    without_memory,
)
from lib.iwpm import NAME, NLMSG_DONE, Daemon, Op, attributes, iwpmd, u16, u32
from lib.ktap import equal
from lib.system import PATIENCE, finish, leaks, loaded_cm, running, sh, wait_until

HERE, THERE = ("10.1.0.1", 7000), ("10.1.0.2", 8000)
MAPPED_HERE, MAPPED_THERE = ("10.1.0.1", 47000), ("10.1.0.2", 48000)
SIW_HOST = "10.2.0.1"
LONGEST = bytes(range(1, 256))
USERS = "iw_consumer rdma_ucm rdma_cm"

background = ThreadPoolExecutor(4)


def has(message, **expected):
    ktap.includes(vars(message), **expected)


def count(name):
    return int(sysctl(name).read_text())


@contextmanager
def counting(name, by):
    before = count(name)
    yield
    equal(count(name) - before, by)


def blocks(call, *args):
    """Starts a call that must not return yet."""
    future = background.submit(call, *args)
    assert not wait([future], 0.2).done, "the call did not wait"
    return future


def listen(consumer, provider, backlog=4, address=HERE, **how):
    listener = consumer.create(**how)
    listener.run("listen", local=address, status=backlog)
    return listener, provider.take(Call.LISTEN)


def request(provider, endpoint, cookie=1, **fields):
    provider.event(endpoint, Event.REQUEST, **{"local": HERE, "remote": THERE, "cookie": cookie, **fields})


def requested(consumer, provider, **how):
    listener, endpoint = listen(consumer, provider, **how)
    request(provider, endpoint)
    return listener.next_request()[0]


def connecting(consumer, provider, local=HERE, **how):
    active = consumer.create(**how)
    active.run("connect", local=local, remote=THERE, number=1)
    return active, provider.take(Call.CONNECT)


def connected(consumer, provider):
    active, endpoint = connecting(consumer, provider)
    provider.event(endpoint, Event.REPLY)
    active.expect(Event.REPLY)
    return active, endpoint


# Calls and events


def test_active_side_from_each_context(consumer, provider):
    for context in Context:
        active = consumer.create()
        active.run("connect", local=HERE, remote=THERE, number=5, ord=2, ird=3, data=b"hello")
        endpoint = provider.take(Call.CONNECT)
        has(endpoint, local=HERE, remote=THERE, number=5, ord=2, ird=3, data=b"hello", option=False)
        provider.event(endpoint, Event.REPLY, context, local=MAPPED_HERE, ord=4, ird=6, data=LONGEST)
        has(active.expect(Event.REPLY), status=0, local=HERE, remote=THERE, ord=4, ird=6, data=LONGEST)
        equal(provider.run("qp_references"), 1)
        provider.event(endpoint, Event.DISCONNECT, context)
        active.run("disconnect")
        provider.event(endpoint, Event.CLOSE, context, status=-ECONNRESET)
        has(active.expect(Event.CLOSE), status=-ECONNRESET)
        equal(provider.run("qp_references"), 0)
        active.run("destroy")
        provider.run("release", object=endpoint.object, option=context)
    equal(provider.pending(), [])


def test_passive_side_from_each_context(consumer, provider):
    listener, listening = listen(consumer, provider)
    for context in Context:
        request(provider, listening, cookie=77, context=context, ord=2, ird=3, data=LONGEST)
        passive, event = listener.next_request()
        has(event, local=HERE, remote=THERE, ord=2, ird=3, data=LONGEST)
        passive.run("accept", number=9, data=b"welcome")
        endpoint = provider.take(Call.ACCEPT)
        has(endpoint, cookie=77, number=9, local=HERE, remote=THERE, data=b"welcome")
        provider.event(endpoint, Event.ESTABLISHED, context, ord=7, ird=8)
        has(passive.expect(Event.ESTABLISHED), ord=7, ird=8)
        abrupt = context == Context.TASK
        passive.run("disconnect", option=abrupt)
        has(provider.take(Call.MODIFY_QP), number=9, option=QP_ERR if abrupt else QP_SQD)
        provider.event(endpoint, Event.CLOSE, context)
        passive.expect(Event.CLOSE)


def test_rejects(consumer, provider):
    active, endpoint = connecting(consumer, provider)
    provider.event(endpoint, Event.REPLY, status=-ECONNREFUSED, data=b"why")
    has(active.expect(Event.REPLY), status=-ECONNREFUSED, data=b"why")
    equal(provider.run("qp_references"), 0)

    listener, endpoint = listen(consumer, provider)
    for cookie in 1, 2:
        request(provider, endpoint, cookie)
    first, second = (listener.next_request()[0] for _ in range(2))
    first.run("reject", data=b"no")
    first.run("destroy")
    second.run("destroy")
    listener.behave(Behaviour.FAIL)
    request(provider, endpoint, 3)
    for cookie, data in (1, b"no"), (2, b""), (3, b""):
        has(provider.take(Call.REJECT), cookie=cookie, data=data)
    equal(provider.pending(), [])


def test_reject_messages(consumer, _provider):
    for reason, text in {
        -ECONNRESET: b"reset by remote host",
        -ECONNREFUSED: b"refused by remote application",
        -ETIMEDOUT: b"setup timeout",
        ETIMEDOUT: b"unrecognized reason",
        -(2**31): b"unrecognized reason",
    }.items():
        consumer.run("reject_msg", status=reason)
        has(consumer.take(consumer.commands.index("reject_msg")), data=text)


def test_qp_attributes(consumer, provider):
    state_and_access, read_and_write = 0b1001, 0b110
    active, _ = connected(consumer, provider)
    for state in QP_INIT, QP_RTR:
        equal(active.run("qp_attr", number=state), state_and_access << 8 | read_and_write)
    equal(active.run("qp_attr", number=QP_RTS), 0)
    equal(errno_of(active.run, "qp_attr", number=QP_SQD), EINVAL)
    listener, _ = listen(consumer, provider)
    active.run("disconnect")
    for wrong in listener, active:
        equal(errno_of(wrong.run, "qp_attr", number=QP_INIT), EINVAL)


def test_bad_calls_change_nothing(consumer, provider):
    idle, passive = consumer.create(), requested(consumer, provider)
    listener, _ = listen(consumer, provider)
    active, endpoint = connected(consumer, provider)
    for wrong, commands in (
        (idle, "accept reject"),
        (passive, "listen connect"),
        (listener, "listen connect accept reject disconnect"),
        (active, "listen connect accept reject"),
    ):
        for command in commands.split():
            equal((command, errno_of(wrong.run, command, number=1)), (command, EINVAL))
    equal(errno_of(idle.run, "connect", number=0), EINVAL)
    equal(errno_of(passive.run, "accept", number=0), EINVAL)
    equal(errno_of(idle.run, "listen", status=-1), EINVAL)
    equal(errno_of(idle.run, "listen", status=2**31 - 1), ENOMEM)
    equal((provider.pending(), provider.run("qp_references")), ([], 1))
    idle.run("listen", local=HERE)
    passive.run("reject")
    provider.event(endpoint, Event.CLOSE)
    active.expect(Event.CLOSE)
    equal(errno_of(active.run, "connect", number=1), EINVAL)


def test_failed_call_has_no_events(consumer, provider):
    passive, active = requested(consumer, provider), consumer.create()
    for failing, command, event, status in (
        (passive, "accept", Event.ESTABLISHED, -EIO),
        (active, "connect", Event.REPLY, -EIO),
        (active, "connect", 0, 1),
    ):
        provider.run("prepare", status=status, number=event)
        equal(errno_of(failing.run, command, number=1), EIO)
        provider.take(Call[command.upper()])
    passive.run("destroy")
    equal((consumer.pending(), provider.pending(), provider.run("qp_references")), ([], [], 0))
    provider.run("prepare", number=Event.REPLY)
    active.run("connect", number=1)
    active.expect(Event.REPLY)


def test_events_out_of_turn(consumer, provider):
    active, endpoint = connected(consumer, provider)
    _, listening = listen(consumer, provider)
    with counting("unexpected_events", 6):
        for event in Event.REQUEST, Event.REPLY, Event.ESTABLISHED, 99:
            equal(errno_of(provider.event, endpoint, event), EINVAL)
        equal(errno_of(provider.event, listening, Event.CLOSE), EINVAL)
        equal(errno_of(request, provider, listening, status=-EIO), EINVAL)
    for event in *[Event.DISCONNECT] * 10, Event.CLOSE:
        provider.event(endpoint, event)
    active.expect(Event.CLOSE)
    active, endpoint = connecting(consumer, provider)
    provider.event(endpoint, Event.CLOSE)
    has(active.expect(Event.REPLY), status=-ECONNRESET)
    passive = requested(consumer, provider)
    passive.run("accept", number=1)
    provider.event(provider.take(Call.ACCEPT), Event.CLOSE)
    passive.expect(Event.CLOSE)
    equal(consumer.pending(), [])


# Handlers and destruction


def test_handler_calls_and_fails(consumer, provider):
    listener, listening = listen(consumer, provider)
    listener.behave(Behaviour.ACCEPT_AT_ONCE | Behaviour.DISCONNECT_AT_ONCE)
    provider.run("prepare", number=Event.ESTABLISHED)
    request(provider, listening)
    listener.next_request()[0].expect(Event.ESTABLISHED)
    provider.take(Call.ACCEPT)
    has(provider.take(Call.MODIFY_QP), option=QP_SQD)

    active, endpoint = connecting(consumer, provider)
    active.behave(Behaviour.FAIL)
    provider.event(endpoint, Event.REPLY)
    has(provider.take(Call.MODIFY_QP), option=QP_ERR)
    provider.event(endpoint, Event.CLOSE)
    equal([event.what for event in consumer.pending()], [Event.REPLY])


def test_destroy_waits_for_its_own_handler_only(consumer, provider):
    held, endpoint = connecting(consumer, provider)
    held.behave(Behaviour.HOLD)
    provider.event(endpoint, Event.REPLY)
    held.expect(Event.REPLY)
    provider.event(endpoint, Event.CLOSE)
    connected(consumer, provider)[0].run("destroy")
    destroy = blocks(held.run, "destroy")
    held.behave(0)
    destroy.result(PATIENCE)
    equal((consumer.pending(), provider.run("qp_references")), ([], 0))


def test_ending_waits_for_the_reply(consumer, provider):
    for command, state in ("disconnect", QP_SQD), ("destroy", QP_ERR):
        active, endpoint = connecting(consumer, provider)
        call = blocks(active.run, command)
        provider.event(endpoint, Event.REPLY)
        call.result(PATIENCE)
        has(provider.take(Call.MODIFY_QP), option=state)


def test_destroyed_listener_refuses_its_backlog(consumer, provider):
    listener, endpoint = listen(consumer, provider)
    listener.behave(Behaviour.HOLD)
    for cookie in 1, 2, 3:
        request(provider, endpoint, cookie)
    listener.next_request()
    destroy = blocks(listener.run, "destroy")
    provider.take(Call.UNLISTEN)
    request(provider, endpoint, 4)
    listener.behave(0)
    destroy.result(PATIENCE)
    equal([(call.what, call.cookie) for call in provider.pending()], [(Call.REJECT, n) for n in (2, 3, 4)])
    equal(consumer.pending(), [])


# Backlog and memory


def test_default_backlog(consumer, provider):
    setting = sysctl("default_backlog")
    equal(setting.read_text(), "256\n")
    equal(errno_of(setting.write_text, "-1"), EINVAL)
    setting.write_text("3")
    listener, endpoint = listen(consumer, provider, backlog=0)
    setting.write_text("256")
    has(endpoint, number=3)
    for _ in range(2):
        listener.behave(Behaviour.HOLD)
        request(provider, endpoint)
        listener.next_request()
        equal([errno_of(request, provider, endpoint, data=b"%d" % n) for n in range(4)], [0, 0, 0, ENOMEM])
        listener.behave(0)
        equal([listener.next_request()[1].data for _ in range(3)], [b"0", b"1", b"2"])


def test_64_connects_against_a_backlog_of_1(consumer, provider):
    """The handler is let go after every 16th, so 2 in 16 get through."""
    listener, listening = listen(consumer, provider, backlog=1, rdma_cm=True)
    granted, connections = [], []
    with counting("refused_backlog_full", 56), kernel_log() as log:
        for number in range(64):
            listener.behave(Behaviour.HOLD)
            errno = errno_of(request, provider, listening, number, data=b"%d" % number)
            equal(errno, 0 if number % 16 < 2 else ENOMEM)
            if number % 16 == 15:
                listener.behave(0)
            if number % 16 in (0, 15):
                granted.append(listener.next_request())
            if number % 16 == 15:
                for passive, event in granted[-2:]:
                    passive.run("accept", number=1)
                    connections.append((passive, provider.take(Call.ACCEPT)))
                    has(connections[-1][1], cookie=int(event.data))
    equal([endpoint.cookie for _, endpoint in connections], [0, 1, 16, 17, 32, 33, 48, 49])
    for passive, endpoint in connections:
        provider.event(endpoint, Event.ESTABLISHED)
        provider.event(endpoint, Event.CLOSE)
        passive.expect(RdmaEvent.ESTABLISHED)
        passive.expect(RdmaEvent.DISCONNECTED)
    assert 0 < log.count("iw_cm: refused a request to 10.1.0.1:7000: the backlog is full") < 56


def test_events_need_no_memory(consumer, provider):
    passive = requested(consumer, provider, rdma_cm=True)
    passive.run("accept", number=2)
    accepted = provider.take(Call.ACCEPT)
    active, calling = connecting(consumer, provider, local=(HERE[0], 0), rdma_cm=True)
    with without_memory() as failures:
        provider.event(calling, Event.REPLY, data=LONGEST)
        provider.event(accepted, Event.ESTABLISHED)
        for endpoint in calling, accepted:
            provider.event(endpoint, Event.DISCONNECT)
            provider.event(endpoint, Event.CLOSE)
        has(active.expect(RdmaEvent.ESTABLISHED), data=LONGEST)
        passive.expect(RdmaEvent.ESTABLISHED)
        for either in active, passive:
            either.expect(RdmaEvent.DISCONNECTED)
        equal(failures(), 0)
        for through_rdma_cm in False, True:
            equal(errno_of(consumer.create, rdma_cm=through_rdma_cm), ENOMEM)


def test_request_without_memory_is_refused(consumer, provider):
    listener, endpoint = listen(consumer, provider)
    with counting("refused_no_memory", 1), without_memory():
        request(provider, endpoint, 5, data=LONGEST)
        has(provider.take(Call.REJECT), cookie=5)
    request(provider, endpoint, data=b"next")
    has(listener.next_request()[1], data=b"next")


# siw, against plain TCP sockets


def siw_listener(consumer, port, backlog):
    listener = consumer.create("siw0", rdma_cm=True)
    listener.run("listen", local=(SIW_HOST, port), status=backlog)
    return listener


def tcp_queue(local_port, remote_port):
    """Returns how many bytes, or connections, a socket has yet to take."""
    for line in Path("/proc/net/tcp").read_text().splitlines()[1:]:
        _, local, remote, _, queues, *_ = line.split()
        if (int(local[-4:], 16), int(remote[-4:], 16)) == (local_port, remote_port):
            return int(queues[-8:], 16)
    return None


def siw_call(sockets, port, frame):
    stream = sockets.enter_context(socket.create_connection((SIW_HOST, port), PATIENCE))
    wait_until(lambda: tcp_queue(port, 0) == 0, "siw to take the connection")
    stream.sendall(frame)
    return stream


def siw_accept(passive, stream):
    passive.run("accept", number=passive.run("create_qp"), ord=1, ird=1, data=b"welcome")
    equal(mpa.receive(stream), b"welcome")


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


# The port mapper


@contextmanager
def serving(consumer, provider, version=4, address=HERE, mapped=MAPPED_HERE):
    """Yields a daemon that has mapped a listener."""
    with Daemon(version) as daemon:
        daemon.hello()
        call = background.submit(listen, consumer, provider, address=address)
        daemon.serve_registration()
        daemon.serve_add(mapped)
        yield daemon, *call.result(PATIENCE)


def connect_mapped(consumer, provider, serve):
    """Returns the ends that the provider is given, once `serve` has played the daemon."""
    call = background.submit(connecting, consumer, provider)
    serve()
    active, endpoint = call.result(PATIENCE)
    provider.event(endpoint, Event.REPLY, status=-ECONNREFUSED)
    active.run("destroy")
    return endpoint.local, endpoint.remote


def test_mapped_listener(consumer, provider):
    for wildcard, host, peer in ("0.0.0.0", HERE[0], THERE[0]), ("::", "fd01::1", "fd01::2"):
        named, mapped = (wildcard, 7000), (wildcard, 47000)
        with serving(consumer, provider, address=named, mapped=mapped) as (daemon, listener, endpoint):
            has(endpoint, local=mapped, option=True)
            daemon.send(Op.REMOTE_INFO, u32(0), named, (peer, 8000), mapped, (peer, 48000), u16(0))
            on_the_wire = {"local": (host, 47000), "remote": (peer, 48000)}
            for known in {"local": (host, 7000), "remote": (peer, 8000)}, on_the_wire:
                request(provider, endpoint, **on_the_wire)
                passive, event = listener.next_request()
                has(event, **known)
                passive.run("destroy")
                has(provider.take(Call.REJECT), **on_the_wire)
            listener.run("destroy")
            provider.take(Call.UNLISTEN)
            equal(daemon.expect(Op.REMOVE).values[1:], [pack_address(named)])
            equal(daemon.pending(), [])


def test_mapped_and_declined_connects(consumer, provider):
    def complain():
        daemon.send(Op.ERROR, u32(daemon.expect(Op.QUERY).sequence), u16(11))

    with serving(consumer, provider) as (daemon, *_):
        for serve, ends in (
            (lambda: daemon.serve_query(MAPPED_HERE, MAPPED_THERE), (MAPPED_HERE, MAPPED_THERE)),
            (lambda: daemon.serve_query(MAPPED_HERE, ("0.0.0.0", 48000)), (MAPPED_HERE, MAPPED_THERE)),
            (lambda: daemon.serve_query(MAPPED_HERE, THERE, error=16), (HERE, THERE)),
            (lambda: daemon.serve_query(MAPPED_HERE, ("fd01::2", 1)), (HERE, THERE)),
            (complain, (HERE, THERE)),
        ):
            equal(connect_mapped(consumer, provider, serve), ends)
            daemon.expect(Op.REMOVE)

        provider.run("prepare", status=-EIO)
        call = background.submit(errno_of, connecting, consumer, provider)
        daemon.serve_query(MAPPED_HERE, MAPPED_THERE)
        equal(call.result(PATIENCE), EIO)
        daemon.expect(Op.REMOVE)


def test_restarted_daemon_gets_every_mapping(consumer, provider):
    ports = range(7000, 7030)
    with serving(consumer, provider) as (daemon, *_):
        for port in ports[1:]:
            call = background.submit(listen, consumer, provider, address=(HERE[0], port))
            daemon.serve_add((HERE[0], 40000 + port))
            call.result(PATIENCE)
    with Daemon() as daemon:
        daemon.hello()
        daemon.send(Op.MAPPINGS, NAME, u16(4))
        *records, total = (message.values for message in daemon.pending() if message.kind != NLMSG_DONE)
        equal(records, [[pack_address((HERE[0], port + add)) for add in (0, 40000)] + [u32(0)] for port in ports])
        equal(total, [u32(0), u32(len(ports))])


def test_callers_are_bounded(consumer, provider):
    with serving(consumer, provider) as (daemon, listener, endpoint):
        template = attributes(u32(0), HERE, THERE, MAPPED_HERE, MAPPED_THERE, u16(0))
        for port in range(4097):
            equal(daemon.attempt(Op.REMOTE_INFO, template.replace(MAPPED_THERE[1].to_bytes(2), port.to_bytes(2))), 0)
        for port, known in (0, (THERE[0], 0)), (1, THERE), (4096, THERE):
            request(provider, endpoint, remote=(THERE[0], port))
            has(listener.next_request()[1], remote=known)


def test_bad_netlink_input(consumer, provider):
    with serving(consumer, provider) as (daemon, *_):
        call = background.submit(listen, consumer, provider)
        waiting = u32(daemon.expect(Op.ADD).sequence)
        whole = {
            Op.REGISTER: (waiting, b"iwt0\0", NAME, u16(4), u16(0)),
            Op.ADD: (waiting, HERE, MAPPED_HERE, u16(0)),
            Op.QUERY: (waiting, HERE, THERE, MAPPED_HERE, MAPPED_THERE, u16(0)),
            Op.REMOTE_INFO: (u32(0), HERE, THERE, MAPPED_HERE, MAPPED_THERE, u16(0)),
            Op.ERROR: (waiting, u16(11)),
            Op.MAPPINGS: (NAME, u16(4)),
            Op.COUNT: (u32(0), u32(1), u32(1)),
            Op.HELLO: (u16(4),),
        }
        bad = [(op, attributes(*values)[:cut]) for op, values in whole.items() for cut in (0, 3, 5, -3)]
        bad += [(op, attributes(*values[:-1], b"")) for op, values in whole.items()]
        bad += [
            (Op.REGISTER, attributes(*whole[Op.REGISTER])),
            (Op.QUERY, attributes(*whole[Op.QUERY])),
            (Op.REMOVE, attributes(waiting, HERE)),
            (Op.ADD, attributes(u32(2**32 - 1), HERE, MAPPED_HERE, u16(0))),
            (Op.ADD, attributes(waiting, HERE, pack_address(HERE)[:16], u16(0))),
            (Op.ADD, attributes(waiting, HERE, None, u16(0))),
            (Op.REMOTE_INFO, attributes(u32(0), HERE, THERE, MAPPED_HERE, ("fd01::2", 1), u16(0))),
            (Op.MAPPINGS, attributes(b"x" * 64, u16(4))),
            (Op.MAPPINGS, attributes(b"another\0", u16(4))),
            (Op.HELLO, attributes(u16(2))),
            (Op.HELLO, u16(0) + u16(1)),
        ]
        with Daemon() as stranger:
            for op, body in bad:
                equal((op, body, stranger.attempt(op, body)), (op, body, EINVAL))
        daemon.send(Op.ADD, *whole[Op.ADD])
        listener, endpoint = call.result(PATIENCE)
        has(endpoint, local=MAPPED_HERE)
        listener.run("destroy")
        daemon.expect(Op.REMOVE)


def test_only_an_administrator_may_be_the_daemon(_consumer, _provider):
    os.seteuid(65534)
    try:
        with Daemon() as stranger:
            equal(stranger.attempt(Op.HELLO, attributes(u16(4))), EPERM)
    finally:
        os.seteuid(0)


def is_taken(address):
    with socket.socket() as probe:
        return errno_of(probe.bind, address) == EADDRINUSE


def test_iwpmd_maps_ports(consumer, provider):
    caller = (HERE[0], 7001)
    with iwpmd():
        listener, listening = listen(consumer, provider)
        assert listening.local != HERE
        assert is_taken(listening.local)
        active = consumer.create()
        active.run("connect", local=caller, remote=HERE, number=1)
        calling = provider.take(Call.CONNECT)
        provider.event(calling, Event.REPLY, local=calling.local, remote=calling.remote)
        has(active.expect(Event.REPLY), local=caller, remote=HERE)
        has(calling, remote=listening.local)
        assert calling.local != caller
        request(provider, listening, local=calling.remote, remote=calling.local)
        has(listener.next_request()[1], local=HERE, remote=caller)
        active.run("destroy")
        provider.take(Call.MODIFY_QP)
        wait_until(lambda: not is_taken(calling.local), "the port to be given back")
    assert not is_taken(listening.local)
    with iwpmd():
        # Once it has answered this, it has also read what came before.
        listen(consumer, provider, address=caller)
        assert is_taken(listening.local)


def test_siw_with_iwpmd(_consumer, _provider):
    def datagrams():
        return int(Path("/proc/net/snmp").read_text().split("Udp:")[2].split()[0])

    with iwpmd(), running(f"rping -s -a {SIW_HOST} -p 7005 -C 3 -V") as server:
        before = datagrams()
        wait_until(lambda: tcp_queue(7005, 0) is not None, "the listener")
        equal(sh(f"rping -c -a {SIW_HOST} -p 7005 -C 3 -V -v").count("ping data"), 3)
        finish(server)
        # The daemon has asked itself, granted that and confirmed it. A refusal takes only two.
        assert datagrams() - before >= 3


def conversation(consumer, provider, version):
    """Returns all that the kernel says to a daemon over a listener's and a connection's life."""
    with serving(consumer, provider, version) as (daemon, listener, _):
        connect_mapped(consumer, provider, lambda: daemon.serve_query(MAPPED_HERE, MAPPED_THERE))
        daemon.expect(Op.REMOVE)
        daemon.send(Op.MAPPINGS, NAME, u16(version))
        daemon.pending().clear()
        listener.run("destroy")
        daemon.expect(Op.REMOVE)
        call = background.submit(siw_listener, consumer, 7006, 1)
        daemon.serve_registration()
        if version > 3:
            daemon.serve_add((SIW_HOST, 7006))
        call.result(PATIENCE).run("destroy")
        daemon.expect(Op.REMOVE)
        provider.pending(0).clear()
        # The C module uses up a sequence number for a request that it does not send.
        return [(message.kind, message.flags, message.body) for message in daemon.transcript]


def test_daemon_hears_the_same_from_the_c_module(consumer, provider):
    ours = [conversation(consumer, provider, version) for version in (3, 4)]
    consumer.close()
    provider.close()
    stock = f"/lib/modules/{os.uname().release}/kernel/drivers/infiniband/core/iw_cm.ko*"
    sh(f"rmmod {USERS} iw_cm; insmod {stock}; modprobe iw_consumer")
    try:
        equal(loaded_cm("iw_cm"), "c")
        with Provider() as provider, Consumer() as consumer:
            equal(ours, [conversation(consumer, provider, version) for version in (3, 4)])
    finally:
        sh(f"rmmod iw_consumer rdma_cm iw_cm; modprobe -a {USERS}")


# Comings and goings


def populate(consumer, provider):
    """Leaves ids in each state that can be destroyed at once."""
    consumer.create()
    connected(consumer, provider)
    requested(consumer, provider, rdma_cm=True)
    listener, endpoint = listen(consumer, provider)
    listener.behave(Behaviour.HOLD)
    for _ in range(3):
        request(provider, endpoint)
    listener.next_request()


def test_remove_devices_in_use(consumer, provider):
    populate(consumer, provider)
    with ExitStack() as sockets:
        listener = siw_listener(consumer, 7007, backlog=8)
        streams = [siw_call(sockets, 7007, mpa.request(b""))]
        siw_accept(listener.next_request()[0], streams[0])
        streams.append(siw_call(sockets, 7007, mpa.request(b"")))
        listener.next_request()
        provider.run("unplug")
        sh("rdma link del siw0")
        equal([mpa.receive(stream) for stream in streams], [None, None])
    equal(sh("ls /sys/class/infiniband"), "")
    equal(provider.run("qp_references"), 0)
    equal(sum(call.what == Call.REJECT for call in provider.pending()), 4)


def test_unload_waits_for_the_provider(consumer, provider):
    populate(consumer, provider)
    consumer.close()
    sh(f"rmmod {USERS}")
    with running("rmmod iw_cm") as rmmod:
        wait_until(lambda: not sysctl("").exists(), "the unload to begin")
        blocks(rmmod.wait)
        provider.event(Message(Call.CONNECT, object=1), Event.CLOSE)
        provider.close()
        finish(rmmod)
    with Daemon() as daemon:
        daemon.hello()
    equal(loaded_cm("iw_cm"), "rust")
    sh(f"modprobe -a {USERS}")


def test_nothing_leaked(consumer, provider):
    with serving(consumer, provider) as (daemon, *_):
        daemon.send(Op.REMOTE_INFO, u32(0), HERE, THERE, MAPPED_HERE, MAPPED_THERE, u16(0))
        consumer.close()
    provider.close()
    sh(f"rmmod {USERS} iw_cm iw_provider")
    equal(leaks(), "")


@contextmanager
def both_sides():
    equal(loaded_cm("iw_cm"), "rust")
    with Provider() as provider, Consumer() as consumer:
        try:
            yield consumer, provider
        except BaseException:
            # Or destroying an id that is still connecting would wait for ever.
            for endpoint in range(1, 64):
                with suppress(OSError):
                    provider.event(Message(Call.CONNECT, endpoint), Event.CLOSE)
            raise


if __name__ == "__main__":
    if not os.environ.get("SOAK"):
        del test_callers_are_bounded
    # The providers first, which keeps them out of the addresses that without_memory covers.
    sh(f"""modprobe -a siw iw_provider
        modprobe -a {USERS}
        ip link add iwt up type dummy
        ip link add siw up type dummy
        ip address add {HERE[0]}/24 dev iwt
        ip address add {SIW_HOST}/24 dev siw
        rdma link add siw0 type siw netdev siw""")
    ktap.main(globals(), both_sides, cm=None)
