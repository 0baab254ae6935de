# SPDX-License-Identifier: GPL-2.0
"""Calls and events between a scripted consumer and a scripted provider; handlers, backlog and memory."""

from errno import ECONNREFUSED, ECONNRESET, EINVAL, EIO, ENOMEM, ETIMEDOUT

from lib.iwarp import (
    QP_ERR,
    QP_INIT,
    QP_RTR,
    QP_RTS,
    QP_SQD,
    Behaviour,
    Call,
    Context,
    Driver,
    Event,
    RdmaEvent,
    errno_of,
    sysctl,
    without_memory,
)
from lib.kernel_log import KernelLog
from lib.ktap import equal
from lib.system import PATIENCE, wait_until

from .common import (
    HERE,
    LONGEST,
    MAPPED_HERE,
    THERE,
    blocks,
    connected,
    connecting,
    counting,
    has,
    listen,
    request,
    requested,
)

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


def test_qp_that_is_being_destroyed_is_not_used(consumer, provider):
    """Its number may be that of a new QP by the time that the destruction returns."""
    active = consumer.create()
    provider.run("destroy_qp", number=7, option=True)
    try:
        equal(errno_of(active.run, "connect", local=HERE, remote=THERE, number=7), EINVAL)
    finally:
        provider.run("destroy_qp", number=7, option=False)
    equal(provider.pending(), [])
    provider.run("prepare", number=Event.REPLY)
    active.run("connect", number=7)
    active.expect(Event.REPLY)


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


def test_sleeping_handler_does_not_keep_a_closed_qp(consumer, provider):
    held, endpoint = connecting(consumer, provider)
    held.behave(Behaviour.HOLD)
    provider.event(endpoint, Event.REPLY)
    held.expect(Event.REPLY)
    provider.event(endpoint, Event.CLOSE)
    wait_until(lambda: provider.run("qp_references") == 0, "the QP to be released")
    held.behave(0)
    held.expect(Event.CLOSE)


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
    equal(sorted((call.what, call.cookie) for call in provider.pending()), [(Call.REJECT, n) for n in (2, 3, 4)])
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
    with counting("refused_backlog_full", 56), KernelLog() as log:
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
    assert 0 < log.lines().count("iw_cm: refused a request to 10.1.0.1:7000: the backlog is full") < 56


def test_full_backlog_rejects_where_the_provider_would_not(consumer, provider):
    """irdma and qedr do not look at what the upcall returns. erdma does, and must not be told twice."""
    for driver in Driver:
        provider.run("imitate", number=driver)
        listener, endpoint = listen(consumer, provider, backlog=1)
        listener.behave(Behaviour.HOLD)
        request(provider, endpoint, 1)
        listener.next_request()
        request(provider, endpoint, 2)
        excess = range(3, 13)
        with counting("refused_backlog_full", len(excess)):
            errnos = {errno_of(request, provider, endpoint, cookie) for cookie in excess}
            if driver != Driver.ERDMA:
                equal(sorted(provider.take(Call.REJECT).cookie for _ in excess), list(excess))
        equal((errnos, provider.pending()), ({ENOMEM if driver == Driver.ERDMA else 0}, []))
        listener.behave(0)
        listener.next_request()[0].run("reject")
        has(provider.take(Call.REJECT), cookie=2)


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
