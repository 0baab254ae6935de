# SPDX-License-Identifier: GPL-2.0
"""The addresses, and the steps that many tests begin with."""

import socket
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

from lib import ktap, mpa
from lib.iwarp import Call, Event, sysctl
from lib.iwpm import Daemon
from lib.ktap import equal
from lib.system import PATIENCE, wait_until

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


@contextmanager
def serving(consumer, provider, version=4, address=HERE, mapped=MAPPED_HERE):
    """Yields a daemon that has mapped a listener."""
    with Daemon(version) as daemon:
        daemon.hello()
        call = background.submit(listen, consumer, provider, address=address)
        daemon.serve_registration()
        daemon.serve_add(mapped)
        yield daemon, *call.result(PATIENCE)
