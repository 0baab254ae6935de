# SPDX-License-Identifier: GPL-2.0
"""rdma::verbs, through verbs_probe and the rping sample, against librdmacm."""

import errno
import json
import os
import struct
from contextlib import contextmanager, nullcontext, suppress
from ipaddress import ip_address

from lib import ktap, network, tool
from lib.echo import Samples
from lib.kernel_log import KernelLog
from lib.ktap import equal
from lib.network import A, B, W
from lib.rc_end import End, OverError, RejectedError
from lib.system import SOAK, leaks, sh, wait_until

SERVANT_PORT, SHARED_PORT, PEER_PORT = 7000, 7001, 7002
PAGE = os.sysconf("SC_PAGESIZE")
# Of the servant: three pages and a bit, and more than it has room for.
LONG, TOO_LONG = 3 * PAGE + 100, 4 * PAGE + 1
SHARED_BUFFERS = 64
# Where the module is, and where its peer.
PAIRS = (A, B), (W, W)


def pattern(length):
    return bytes(offset % 251 for offset in range(length))


def failure(number):
    return struct.pack("<i", -number)


def resources(host, kind):
    return [it for it in json.loads(sh(f"rdma -j resource show {kind}")) if it["ifname"] == host.device]


def is_loaded():
    return os.path.exists("/sys/module/verbs_probe")


def unload():
    """Whatever it had of the adapters must be gone."""
    if is_loaded():
        assert "verbs_probe" not in sh("rmmod verbs_probe; rdma resource show qp; rdma resource show pd")


@contextmanager
def probe(parameters=""):
    """Yields the kernel's log. Without parameters, the module stays for the next test."""
    if parameters:
        unload()
    with KernelLog() as log:
        if not is_loaded():
            sh(f"modprobe verbs_probe {parameters}")
        try:
            yield log
        finally:
            if parameters:
                unload()


class Master(End):
    """Gives orders to a servant."""

    def __init__(self, host, slots=4):
        super().__init__(host, slots, 4 * PAGE, 8 * PAGE)

    def order(self, letter, length=0, key=None, payload=b""):
        return struct.pack("<c3xIQI", letter.encode(), length, self.address, self.key if key is None else key) + payload

    def region(self, letter, length=LONG):
        return struct.unpack("<QI4x", self.ask(self.order(letter, length)))

    def cannot(self, kind, address, key):
        """An iWARP WRITE completes before the peer has seen it."""
        try:
            self.write(b"x", address, key) if kind == "write" else self.read(1, address, key)
        except OverError:
            return True
        return self.is_ended()


@contextmanager
def master(server, client, data=b"", reads=16, slots=4):
    with KernelLog() as log, Master(client, slots) as end:
        end.connect(server.ip, SERVANT_PORT, data, reads)
        log.wait_for("verbs_probe: established")
        yield end


def masters(**options):
    """Yields one on each transport, with the log. Each operation of the servant must have had its completion."""
    for server, client in PAIRS:
        with probe() as log:
            with master(server, client, **options) as end:
                yield end, log
            assert log.wait_for("verbs_probe: closed: ").startswith("0 open")


def test_message_goes_back_in_the_buffer_that_it_came_in():
    """That has three segments."""
    for data in b"", b"direct":
        for end, _ in masters(data=data):
            for length in 0, 1, PAGE, PAGE + 1, 2 * PAGE:
                message = end.order("e", payload=os.urandom(length))
                equal(end.ask(message), message)


def test_message_beyond_its_buffer_ends_the_connection():
    for end, _ in masters():
        end.send(end.order("e", payload=bytes(2 * PAGE + 1)))
        assert end.is_ended()


def test_read_and_write():
    for end, _ in masters():
        for length in 1, PAGE, LONG:
            end.window[:] = data = os.urandom(len(end.window))
            equal(end.ask(end.order("R", length)), data[:length])
            equal(end.ask(end.order("W", length)), pattern(length))
            equal(bytes(end.window), pattern(length) + data[length:])


def test_misfit_is_refused_and_the_connection_goes_on():
    for end, _ in masters():
        for letter, length in ("R", 0), ("R", TOO_LONG), ("W", TOO_LONG), ("b", 0), ("b", TOO_LONG):
            equal(end.ask(end.order(letter, length)), failure(errno.EINVAL))
        equal(end.ask(end.order("S", payload=b"x")), failure(errno.EINVAL))
        equal(end.ask(end.order("R", 3)), bytes(3))


def test_peer_that_serves_no_read():
    for end, _ in masters(reads=0):
        equal(end.ask(end.order("R", 3)), failure(errno.EOPNOTSUPP))
        equal(end.ask(end.order("W", 3)), pattern(3))


def test_wrong_key_ends_the_connection():
    for letter in "RW":
        for end, _ in masters():
            end.send(end.order(letter, LONG, end.key ^ 1))
            # On iWARP the servant takes its WRITE for done, so its answer may come first.
            assert end.is_ended() or letter == "W" and end.is_ended()
            equal(bytes(end.window), bytes(len(end.window)))


def test_capacity_beyond_the_adapter_is_refused():
    for server, client in PAIRS:
        with probe() as log, Master(client) as end:
            try:
                end.connect(server.ip, SERVANT_PORT, b"greedy")
            except RejectedError:
                equal(log.wait_for("verbs_probe: cannot accept: "), str(-errno.EINVAL))
            else:
                raise AssertionError("it was accepted")


def use_region(end):
    """Returns where it was, and what is in it now."""
    address, key = end.region("b")
    assert address < PAGE, "an address of the kernel's"
    equal(end.read(LONG, address, key), pattern(LONG))
    news = os.urandom(PAGE)
    end.write(news, address + 50, key)
    return address, key, pattern(50) + news + pattern(LONG)[50 + PAGE :]


def test_access_fails_after_the_owner_has_invalidated():
    for kind in "read", "write":
        for end, _ in masters():
            address, key, data = use_region(end)
            equal(end.ask(end.order("i")), data)
            assert end.cannot(kind, address, key)


def test_access_fails_after_a_send_with_invalidate():
    for kind in "read", "write":
        for end, log in masters():
            address, key, data = use_region(end)
            end.send(end.order("-"), invalidate=key)
            equal(end.receive(), data)
            equal(log.lines("verbs_probe: invalidated "), [str(key)])
            assert end.cannot(kind, address, key)


def test_old_key_does_not_open_the_next_region():
    for end, _ in masters():
        keys = []
        for _ in range(3):
            address, key, data = use_region(end)
            equal(end.ask(end.order("i")), data)
            keys.append(key)
        assert end.region("b")[1] not in keys
        equal(len(set(keys)), 3)
        assert end.cannot("read", address, key)


def test_region_allows_only_its_access_and_its_bytes():
    for letter, offset, kind in ("r", 0, "write"), ("w", 0, "read"), ("b", 100, "read"), ("b", 100, "write"):
        for end, _ in masters():
            address, key = end.region(letter, 100)
            assert end.cannot(kind, address + offset, key)


def test_write_with_immediate_data_is_no_message():
    """It takes a receive, and says how much it has written elsewhere. iWARP has none."""
    with probe() as log, master(A, B) as end:
        end.write(bytes(100), *end.region("b"), immediate=True)
        assert end.is_ended()
        assert log.wait_for("verbs_probe: closed: ").startswith("0 open")


def test_key_is_good_on_its_own_connection_only():
    for server, client in PAIRS:
        with probe() as log:
            with master(server, client) as owner, master(server, client) as other:
                address, key = owner.region("b")
                assert other.cannot("read", address, key)
                equal(owner.read(5, address, key), pattern(5))
            wait_until(lambda log=log: len(log.lines("verbs_probe: closed: 0 open")) == 2, "both ends")


def test_as_the_end_that_connects():
    for _, client in PAIRS:
        with Master(client) as end:
            end.listen(client.ip, PEER_PORT)
            with probe(f"peer={int(ip_address(client.ip))}"):
                end.accept()
                equal(end.receive(), b"ready")
                address, key, data = use_region(end)
                end.send(end.order("-"), invalidate=key)
                equal(end.receive(), data)
                equal(end.ask(end.order("R", 9)), bytes(9))
                assert end.cannot("read", address, key)


def test_full_send_queue_loses_nothing():
    count = 100
    for end, log in masters(slots=count):
        end.send(end.order("f", count))
        equal([int.from_bytes(end.receive(), "little") for _ in range(count)], list(range(count, 0, -1)))
        end.close()
        # Three go at once.
        assert int(log.wait_for("verbs_probe: closed: 0 open, ").split()[0]) >= count // 3


def test_closing_in_a_handler_with_handles_left_over():
    for server, client in PAIRS:
        with probe() as log, master(server, client) as end:
            end.region("b")
            end.send(end.order("c", LONG))
            assert end.is_ended()
            wait_until(lambda: not tool.rows("connections", module="verbs_probe", state="ESTABLISHED"), "the end")
            unload()
        equal(log.lines("verbs_probe: closed"), [])
        equal(log.lines("verbs_probe: late region: "), ["false"])


def test_unloading_takes_the_keys_back():
    for server, client in PAIRS:
        with probe(), master(server, client) as end:
            address, key = end.region("b")
            unload()
            assert end.cannot("read", address, key)


def test_device_removal_gives_every_buffer_back():
    with probe() as log, master(A, B) as end, End(B) as sharer:
        end.region("b")
        sharer.connect(A.ip, SHARED_PORT)
        equal(sharer.ask(b"one"), b"one")
        with A.without_device():
            assert log.wait_for("verbs_probe: closed: ").startswith("0 open")


def test_crowd_shares_buffers_and_completion_queues():
    """Both ends of each connection are on one queue."""
    for host, count in (A, 1000 if SOAK else 60), (W, 1000 if SOAK else 30):
        with probe(f"peer={int(ip_address(host.ip))} crowd={count}"):
            equal(len(tool.rows("connections", module="verbs_probe", state="ESTABLISHED")), 2 * count)
            equal(len(resources(host, "srq")), 1)
            # A QP counts twice, and QP1 has a queue to itself. The pool has one for each CPU.
            users = [it["users"] // 2 for it in resources(host, "cq") if it["users"] > 2]
            equal(sum(users), 2 * count)
            assert os.cpu_count() <= len(users) < count / 4 and max(users) <= count, users


def test_greedy_peer_cannot_take_the_shared_buffers():
    """The handler sleeps on the first of ten messages. All together, they are more than the queue has."""
    for server, client in PAIRS:
        with probe(), End(client) as modest:
            modest.connect(server.ip, SHARED_PORT)
            for _ in range(SHARED_BUFFERS // 10 + 1 if SOAK else 2):
                with End(client, slots=10) as greedy:
                    greedy.connect(server.ip, SHARED_PORT)
                    equal(greedy.ask(b"hello"), b"hello")
                    with suppress(OverError):
                        for message in [b"sleep"] + [b""] * 9:
                            greedy.send(message)
                    assert greedy.is_ended()
                equal(modest.ask(b"still"), b"still")
            for number in range(2 * SHARED_BUFFERS):
                equal(modest.ask(b"%d" % number), b"%d" % number)


def test_shared_queue_gives_no_key_to_a_peer():
    """An iWARP READ would."""
    for (end, _), answer in zip(masters(data=b"shared"), (bytes(3), failure(errno.EOPNOTSUPP)), strict=True):
        equal(end.ask(end.order("R", 3)), answer)
        equal(end.ask(end.order("W", 3)), pattern(3))
        equal(end.ask(end.order("b", 3)), failure(errno.EINVAL))


def test_halves_of_messages_do_not_use_up_a_shared_queue():
    buffers = 4
    with probe(f"shared={buffers}"), End(B) as steady:
        steady.connect(A.ip, SHARED_PORT)
        for _ in range(buffers + 1):
            with A.dropping_message_ends() as dropped, End(B) as quitter:
                quitter.connect(A.ip, SHARED_PORT)
                quitter.send(bytes(2000))
                wait_until(dropped, "the first half")
                quitter.close()
                wait_until(
                    lambda: len(tool.rows("connections", module="verbs_probe", state="ESTABLISHED")) == 1, "its end"
                )
        equal(steady.ask(b"still"), b"still")
        wait_until(lambda: len(resources(A, "srq")) == 1, "the idle queue to go")


def test_handler_for_reclaim_starts_no_io():
    def tasks_without_io():
        return sh("awk '$2 ~ /^.kworker/ && int($9 / 524288) % 2' /proc/[0-9]*/stat 2>/dev/null || true")

    with probe(), End(B) as end:
        end.connect(A.ip, SHARED_PORT)
        equal(end.ask(b"hello"), b"hello")
        end.send(b"sleep")
        wait_until(tasks_without_io, "a handler with PF_MEMALLOC_NOIO")
        wait_until(lambda: not tasks_without_io(), "the flag to be taken back")


def test_rping_sample():
    for server, client, losing in (B, A, nullcontext()), (B, A, B.dropping("rtu")), (W, W, nullcontext()):
        with Samples.built().loaded("rust_rping_server", server), losing:
            equal(client.sh(f"rping -c -a {server.ip} -C 3 -V -v").count("ping data"), 3)
            assert "mismatch" not in client.sh(f"rping -c -a {server.ip} -C 3 -V -S 65535")


def test_nothing_leaked():
    unload()
    sh("rmmod rdma_ucm rdma_cm iw_cm ib_cm")
    equal(leaks(), "")


if __name__ == "__main__":
    network.set_up(modules="rdma_ucm", devices=(A, B, W))
    network.pin_neighbours()
    ktap.main(globals())
