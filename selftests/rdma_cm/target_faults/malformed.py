# SPDX-License-Identifier: GPL-2.0
"""Requests and commands that no stock host sends."""

import os
import struct
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from random import Random

from lib import ktap, target, tool
from lib.ktap import equal
from lib.network import A, B, W
from lib.rc_end import End, OverError, RejectedError
from lib.storage import NVME_PORT
from lib.system import SOAK, sh, wait_until

from .host import (
    BLOCK,
    CONFIGURATION,
    EVENT_REQUEST,
    FABRICS,
    FLUSH,
    GET_FEATURES,
    GET_LOG_PAGE,
    GET_PROPERTY,
    IDENTIFY,
    IN_CAPSULE,
    KEEP_ALIVE,
    KEYED_TO_INVALIDATE,
    MIB,
    READ,
    SET_FEATURES,
    SET_PROPERTY,
    SIZE,
    WRITE,
    Queue,
    command,
    in_capsule,
    io,
    keyed,
    record,
    session,
)

INVALID_OPCODE, INVALID_FIELD, INVALID_NAMESPACE, OUT_OF_SEQUENCE = 0x01, 0x02, 0x0B, 0x0C
SGL_LENGTH, SGL_TYPE, SGL_OFFSET, OUT_OF_RANGE = 0x0F, 0x11, 0x16, 0x80
TOO_MANY_EVENT_REQUESTS, INVALID_LOG_PAGE, INCOMPATIBLE_FORMAT, INVALID_PARAMETER = 0x105, 0x109, 0x180, 0x182
NO_RESOURCES = 6
DISK = 2 * MIB
BLOCKS = DISK // BLOCK
QUEUES_OF_AN_ADDRESS = 37
PAIRS = (B, A), (W, W)


@contextmanager
def watched(server, client):
    """Yields what is on the disk. A bystander must find that there afterwards, on the queue that it had before."""
    with target.serving(server, f"size_mib={DISK // MIB}"), session(server, client) as (_, bystander):
        disk = bytearray(os.urandom(MIB) + bytes(DISK - MIB))
        bystander.window[:] = disk[:MIB]
        equal(bystander.status(io(WRITE, bystander.at(MIB), 0, MIB // BLOCK)), 0)
        yield disk
        assert bystander.contents(DISK) == disk, "the disk has changed"


def rejection(server, client, data, **options):
    with End(client, 1, 64, 64) as end:
        try:
            end.connect(server.ip, NVME_PORT, data, **options)
        except RejectedError as error:
            form, status = struct.unpack_from("<HH", error.args[0])
            equal(form, 0)
            return status
    return None


def test_bad_request_is_rejected_with_a_status():
    for server, client in PAIRS:
        with target.serving(server, "size_mib=1"):
            for data, status in (
                (record(form=1), 2),
                (record(number=9), 3),
                (record(last_place=0), 4),
                (record(last_place=32), 4),
                (record(1, last_place=128, receives=129), 4),
                (record(1, last_place=0xFFFF), 4),
                (record(receives=3), 5),
                (record(), None),
            ):
                equal(rejection(server, client, data), status)
            equal(rejection(server, client, record(), reads=0), 7)
            # RoCE pads it with zeros.
            equal(rejection(server, client, b"\0"), 1 if server is W else 4)


def test_bad_connect_names_its_field():
    in_data = 1 << 16
    with watched(B, A), Queue(A).open(B.ip) as admin, Queue(A, 1).open(B.ip) as queue:
        equal(admin.status(command(FABRICS, GET_PROPERTY)), OUT_OF_SEQUENCE)
        equal(queue.status(io(WRITE, queue.at(BLOCK))), OUT_OF_SEQUENCE)
        equal(admin.join(form=1)[0], INCOMPATIBLE_FORMAT)
        for fields, offset in (
            ({"number": 1}, 42),
            ({"last_place": 0}, 44),
            ({"last_place": SIZE}, 44),
            ({"controller": 1}, in_data + 16),
            ({"nqn": target.NQN[:-1]}, in_data + 256),
            ({"nqn": "x" * 256}, in_data + 256),
            ({"host": ""}, in_data + 512),
        ):
            equal(admin.join(**fields), (INVALID_PARAMETER, offset))
        _, controller = admin.join()
        equal(admin.join()[0], OUT_OF_SEQUENCE)
        equal(admin.status(command(KEEP_ALIVE)), OUT_OF_SEQUENCE)
        equal(queue.join(controller)[0], OUT_OF_SEQUENCE)
        admin.configure(1)
        equal(queue.join(controller + 1), (INVALID_PARAMETER, in_data + 16))
        equal(queue.join(controller, host="nqn.stranger"), (INVALID_PARAMETER, in_data + 16))
        equal(queue.join(controller), (0, controller))
        with Queue(A, 1).open(B.ip) as twin:
            equal(twin.join(controller)[0], OUT_OF_SEQUENCE)
        admin.configure(0)
        assert queue.is_ended()


def test_bad_command_gets_a_status():
    block = b"x" * BLOCK
    for server, client in PAIRS:
        with watched(server, client), session(server, client) as (admin, queue):
            for capsule, status in (
                (io(0x55, queue.at(BLOCK)), INVALID_OPCODE),
                (command(FABRICS, GET_PROPERTY), INVALID_OPCODE),
                (io(WRITE, queue.at(BLOCK), namespace=2), INVALID_NAMESPACE),
                (io(WRITE, queue.at(BLOCK), BLOCKS), OUT_OF_RANGE),
                (io(WRITE, queue.at(2 * BLOCK), BLOCKS - 1, 2), OUT_OF_RANGE),
                (io(WRITE, queue.at(2 * BLOCK), 2**64 - 1, 2), OUT_OF_RANGE),
                (io(WRITE, queue.at(BLOCK), 2**55), OUT_OF_RANGE),
                (io(WRITE, queue.at(MIB + BLOCK), 0, MIB // BLOCK + 1), INVALID_FIELD),
                (io(WRITE, queue.at(BLOCK - 1)), SGL_LENGTH),
                (io(READ, queue.at(BLOCK + 1)), SGL_LENGTH),
                (io(WRITE, keyed(queue.address, BLOCK, queue.key, 0x20)), SGL_TYPE),
                (io(READ, in_capsule(BLOCK)) + block, SGL_TYPE),
                (io(WRITE, in_capsule(BLOCK)) + block[1:], SGL_LENGTH),
                (io(WRITE, in_capsule(BLOCK, 1)) + block, SGL_LENGTH),
                (io(WRITE, in_capsule(BLOCK, 2**64 - 1)) + block, SGL_OFFSET),
                (command(FLUSH, 1), 0),
            ):
                equal(queue.status(capsule), status)
            for capsule, status in (
                (command(IDENTIFY, 0, admin.at(4096), 0x77), INVALID_FIELD),
                (command(IDENTIFY, 2, admin.at(4096), 0), INVALID_NAMESPACE),
                (command(GET_LOG_PAGE, 0, admin.at(4), 0x70), INVALID_LOG_PAGE),
                (command(GET_LOG_PAGE, 0, admin.at(4), 2, 0, 2**32 - 4, 2**32 - 1), INVALID_FIELD),
                (command(GET_LOG_PAGE, 0, admin.at(0), 0xFFFF0002, 0xFFFF), INVALID_FIELD),
                (command(SET_FEATURES, 0, b"", 0x77), INVALID_FIELD),
                (command(FABRICS, SET_PROPERTY, b"", 0, 0), INVALID_FIELD),
            ):
                equal(admin.status(capsule), status)
            for _ in range(4):
                admin.send(command(EVENT_REQUEST))
            equal(admin.status(command(EVENT_REQUEST)), TOO_MANY_EVENT_REQUESTS)


def test_bad_key_or_capsule_ends_only_its_queue():
    """The second write finds most of its data, and must still change nothing."""
    for server, client in PAIRS:
        with watched(server, client):
            for make in (
                lambda it: io(WRITE, keyed(it.address, BLOCK, it.key ^ 1)),
                lambda it: io(WRITE, it.at(MIB, BLOCK), 0, MIB // BLOCK),
                lambda it: io(READ, keyed(0, BLOCK, it.key)),
                lambda it: io(READ, keyed(it.address, BLOCK, it.key ^ 1, KEYED_TO_INVALIDATE)),
                lambda _: io(WRITE, in_capsule(BLOCK))[:63],
                lambda _: io(WRITE, in_capsule(BLOCK)) + bytes(4097),
            ):
                with session(server, client) as (admin, queue):
                    queue.send(make(queue))
                    assert queue.is_ended()
                    equal(admin.status(command(KEEP_ALIVE)), 0)


def garbled(rng, capsule):
    capsule = bytearray(capsule)
    # Half of the changes hit the fields that matter most.
    for _ in range(rng.randrange(1, 4)):
        place = rng.choice([rng.randrange(64), rng.choice([0, 4, 24, 32, 33, 39, 40, 41, 44, 48, 49])])
        capsule[place] = rng.choice([0, 1, 0xFF, rng.randrange(256), capsule[place] ^ 1 << rng.randrange(8)])
    return bytes(capsule)


def garbled_io(rng, queue):
    blocks, first = rng.choice([1, 2, 8, 70]), rng.randrange(BLOCKS)
    queue.window[: blocks * BLOCK] = data = rng.randbytes(blocks * BLOCK)
    if blocks <= 8 and rng.randrange(2):
        return garbled(rng, io(WRITE, in_capsule(len(data)), first, blocks) + data)
    return garbled(rng, io(rng.choice([READ, WRITE]), queue.at(len(data)), first, blocks))


def garbled_admin(rng, admin):
    choices = [
        command(IDENTIFY, 1, admin.at(4096), rng.randrange(7)),
        command(GET_LOG_PAGE, 0, admin.at(512), 127 << 16 | rng.randrange(4)),
        command(rng.choice([GET_FEATURES, SET_FEATURES]), 0, b"", rng.choice([6, 7, 11])),
        command(FABRICS, GET_PROPERTY, b"", 0, CONFIGURATION),
    ]
    # That would get no response.
    while (capsule := garbled(rng, rng.choice(choices)))[0] == EVENT_REQUEST:
        pass
    return capsule


def apply(disk, queue, capsule):
    """Does to `disk` what a command that has succeeded has asked for."""
    opcode, address, kind, block, last = struct.unpack_from("<B23xQ7xBQH", capsule)
    source = capsule[64 + address :] if kind == IN_CAPSULE else queue.window[address - queue.address :]
    if opcode == WRITE:
        disk[block * BLOCK : (block + last + 1) * BLOCK] = source[: (last + 1) * BLOCK]


def test_seeded_commands_do_no_harm():
    seed = int(os.environ.get("SEED") or (time.time() if SOAK else 18))
    rng = Random(seed)
    for server, client in PAIRS:
        tally = Counter()
        with watched(server, client) as disk:
            while tally.total() < (10_000 if SOAK else 400):
                with session(server, client) as (admin, queue):
                    try:
                        for _ in range(100):
                            capsule = garbled_io(rng, queue)
                            status = queue.status(capsule)
                            tally["refused" if status else "done"] += 1
                            if not status:
                                apply(disk, queue, capsule)
                            tally["admin refused" if admin.status(garbled_admin(rng, admin)) else "admin done"] += 1
                    except OverError:
                        tally["ended"] += 1
            print(f"# seed {seed}, {server.driver}: {dict(tally)}")
        equal(len(tally), 5)


def test_reads_keep_to_the_agreed_depth():
    """An adapter ends a connection that has more on the wire."""
    for server, client in PAIRS:
        with watched(server, client) as disk, session(server, client, reads=1) as (_, queue):
            equal(queue.reads_asked, 1)
            queue.window[:] = disk[:MIB] = os.urandom(MIB)
            each = MIB // SIZE
            for offset in range(0, MIB, each):
                queue.send(io(WRITE, queue.at(each, offset), offset // BLOCK, each // BLOCK))
            equal([queue.answer()[0] for _ in range(SIZE)], [0] * SIZE)


def test_host_that_goes_quiet_loses_its_queues():
    with target.serving(B, "size_mib=1"), session(B, A, time=1000) as (admin, queue):
        # Its time, and the five seconds of grace.
        for _ in range(7):
            time.sleep(1)
            equal(admin.status(command(KEEP_ALIVE)), 0)
        assert admin.is_ended() and queue.is_ended()


@ktap.soak_only
def test_request_that_comes_to_nothing_is_ended():
    """No RTU comes, so the queue is never established. The REPs would go on for over a minute."""

    def queues():
        return tool.rows("connections", module=target.MODULE, state="REP_SENT")

    with target.serving(B, "size_mib=1"), B.dropping("rtu"), End(A, 1, 64, 64) as end:
        end.connect(B.ip, NVME_PORT, record())
        equal(len(queues()), 1)
        wait_until(lambda: not queues(), "the end")


def test_queues_of_an_address_are_bounded():
    other = "10.0.0.7"
    sh(f"ip addr add {other}/24 dev {A.link}")
    with target.serving(B, "size_mib=1"), ExitStack() as stack:
        ends = [stack.enter_context(End(A, 1, 64, 64)) for _ in range(QUEUES_OF_AN_ADDRESS)]
        for end in ends:
            end.connect(B.ip, NVME_PORT, record(last_place=1))
        equal(rejection(B, A, record()), NO_RESOURCES)
        equal(rejection(B, A, record(), source=other), None)
        ends[0].close()
        wait_until(lambda: rejection(B, A, record()) is None, "a seat")
    sh(f"ip addr del {other}/24 dev {A.link}")
