# SPDX-License-Identifier: GPL-2.0
"""Removing devices and unloading modules while they are in use."""

import re
import select
from contextlib import ExitStack

from lib import ktap, mpa
from lib.iwarp import Behaviour, Call, Event, Message, sysctl
from lib.iwpm import Daemon, Op, u16, u32
from lib.ktap import equal
from lib.system import finish, leaks, loaded_cm, running, sh, wait_until

from .common import (
    HERE,
    MAPPED_HERE,
    MAPPED_THERE,
    THERE,
    USERS,
    blocks,
    connected,
    listen,
    request,
    requested,
    serving,
    siw_accept,
    siw_call,
    siw_listener,
)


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
    sh("rdma link add siw0 type siw netdev siw")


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


def test_unload_waits_for_a_message_that_netlink_has_put_off(consumer, _provider):
    consumer.close()
    sh(f"rmmod {USERS}")
    with Daemon() as daemon:
        daemon.shrink()
        for _ in range(32):
            daemon.post(Op.HELLO, u16(4))
        with running("rmmod iw_cm") as rmmod:
            wait_until(lambda: not re.search(r"^iw_cm .* Live ", sh("cat /proc/modules"), re.M), "the unload to begin")
            blocks(rmmod.wait)
            while select.select([daemon.socket], [], [], 0)[0]:
                daemon.socket.recv(4096)
            finish(rmmod)
    sh(f"modprobe -a {USERS}")


@ktap.soak_only
def test_nothing_leaked(consumer, provider):
    with serving(consumer, provider) as (daemon, *_):
        daemon.send(Op.REMOTE_INFO, u32(0), HERE, THERE, MAPPED_HERE, MAPPED_THERE, u16(0))
        consumer.close()
    provider.close()
    sh(f"rmmod {USERS} iw_cm iw_provider")
    equal(leaks(), "")
    sh(f"modprobe -a iw_provider {USERS}")
