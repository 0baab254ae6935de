# SPDX-License-Identifier: GPL-2.0
"""The port mapper's client, against a scripted daemon and against iwpmd."""

import os
import socket
from errno import EADDRINUSE, ECONNREFUSED, EINVAL, EIO, EPERM
from pathlib import Path

from lib.iwarp import Call, Consumer, Event, Provider, errno_of, pack_address
from lib.iwpm import NAME, NLMSG_DONE, Daemon, Op, attributes, iwpmd, u16, u32
from lib.ktap import equal, soak_only
from lib.system import PATIENCE, finish, loaded_cm, running, sh, wait_until

from .common import (
    HERE,
    MAPPED_HERE,
    MAPPED_THERE,
    SIW_HOST,
    THERE,
    USERS,
    background,
    connecting,
    has,
    listen,
    request,
    serving,
    siw_listener,
    tcp_queue,
)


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


def map_listeners(consumer, provider, count):
    """Returns their ports, once the daemon has gone."""
    ports = range(7000, 7000 + count)
    with serving(consumer, provider) as (daemon, *_):
        for port in ports[1:]:
            call = background.submit(listen, consumer, provider, address=(HERE[0], port))
            daemon.serve_add((HERE[0], 40000 + port))
            call.result(PATIENCE)
    return ports


def test_restarted_daemon_gets_every_mapping(consumer, provider):
    ports = map_listeners(consumer, provider, 30)
    with Daemon() as daemon:
        daemon.hello()
        daemon.send(Op.MAPPINGS, NAME, u16(4))
        *records, total = (message.values for message in daemon.pending() if message.kind != NLMSG_DONE)
        equal(records, [[pack_address((HERE[0], port + add)) for add in (0, 40000)] + [u32(0)] for port in ports])
        equal(total, [u32(0), u32(len(ports))])


def test_mappings_that_overflow_the_socket_arrive_too(consumer, provider):
    ports = map_listeners(consumer, provider, 60)
    with Daemon() as daemon:
        daemon.hello()
        daemon.shrink()
        daemon.send(Op.MAPPINGS, NAME, u16(4))
        call = background.submit(listen, consumer, provider, address=THERE)
        told = []
        while len(told) < len(ports) + 2:
            if (message := daemon.next()).kind != NLMSG_DONE:
                told.append(message)
        records = [it.values[0] for it in told if it.kind == Op.MAPPINGS]
        equal(records, [pack_address((HERE[0], port)) for port in ports])
        equal([it.values[1] for it in told if it.kind == Op.COUNT], [u32(len(ports))])
        daemon.inbox[:] = [it for it in told if it.kind == Op.REGISTER]
        daemon.serve_registration()
        daemon.serve_add(MAPPED_THERE)
        has(call.result(PATIENCE)[1], local=MAPPED_THERE)


@soak_only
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
