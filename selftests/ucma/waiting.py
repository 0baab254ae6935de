# SPDX-License-Identifier: GPL-2.0
"""Threads that wait for events, and what wakes them."""

import os
import select
import signal
from errno import EINTR

from lib import ucma
from lib.caller import libc
from lib.ktap import equal
from lib.network import A
from lib.peer import Peer
from lib.sleepers import asleep_in
from lib.system import PATIENCE, sh

from .scenes import accepted, connecting, request


def sleeping(file, count=1):
    return asleep_in("rdma_ucm", lambda: file.for_another_thread().attempt("GET_EVENT"), count)


def test_each_event_goes_to_one_of_many_readers():
    with ucma.File(blocking=True) as file:
        end = file.create()
        with sleeping(file, 4) as (futures, _):
            for argument in range(4):
                end.post(argument)
            equal(sorted(future.result(PATIENCE)["qp_num"] for future in futures), [0, 1, 2, 3])
        equal((file.poll(), end.call("DESTROY_ID")["reported"]), (0, 4))


def test_signals():
    signal.signal(signal.SIGUSR1, lambda *_: None)
    with ucma.File(blocking=True) as file:
        end = file.create()
        for interrupts, outcome in ((True, -EINTR), (False, 0)):
            signal.siginterrupt(signal.SIGUSR1, interrupts)
            with sleeping(file) as ([future], [task]):
                libc.tgkill(os.getpid(), task, signal.SIGUSR1)
                if not interrupts:
                    end.post()
                equal(future.result(PATIENCE)["ret"], outcome)


def test_migration_wakes_a_reader():
    with ucma.File() as old, ucma.File(blocking=True) as new, sleeping(new) as ([future], _):
        (end := old.create()).post(5)
        end.migrate(new)
        equal((future.result(PATIENCE)["qp_num"], old.poll()), (5, 0))


def test_close_with_everything_in_flight():
    with Peer() as peer:
        with ucma.File() as file, select.epoll() as watcher:
            watcher.register(file.fd, select.EPOLLIN)
            connecting(file, peer)
            listener = file.listen(A)
            accepted(listener, peer)
            peer.answer(accepted(listener, peer)[1], "rtu")
            file.expect("ESTABLISHED")
            request(peer)
            equal(watcher.poll(PATIENCE), [(file.fd, select.EPOLLIN)])
        told = sorted((message["kind"], message.get("reason")) for message in peer.sync())
        equal(told, [("dreq", None), ("rej", 4), ("rej", 28), ("rej", 28)])
        peer.confirm_disconnects()
    equal(sh("rdma resource show cm_id"), "")
