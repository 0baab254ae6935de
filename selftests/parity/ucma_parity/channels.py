# SPDX-License-Identifier: GPL-2.0
"""The node, and what belongs to a file rather than to an id."""

import os
import socket
import stat
import struct
from contextlib import nullcontext
from pathlib import Path

from lib import ucma
from lib.network import B
from lib.rdma import PORT, address
from lib.system import NETLINK_RDMA, loaded_cm, parameters, sh
from lib.ucm import errno_of

from .lives import Life

MAX_BACKLOG = Path("/proc/sys/net/rdma_ucm/max_backlog")
# From rdma_netlink.h.
GET_CHARDEV, REQUEST, CHARDEV_TYPE, CHARDEV = 5 << 10 | 15, 1, 69, 72


def ask_netlink():
    """Returns the attributes that tell librdmacm where the node is."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_RDMA) as netlink:
        netlink.send(struct.pack("IHHIIHH8s", 28, GET_CHARDEV, REQUEST, 0, 0, 12, CHARDEV_TYPE, b"rdma_cm"))
        rest, attributes = netlink.recv(4096)[16:], {}
    while rest:
        size, kind = struct.unpack_from("HH", rest)
        attributes[kind], rest = rest[4:size], rest[size + 3 & ~3 :]
    return attributes


def test_node(stage):
    with stage() as play:
        status, told = os.stat(ucma.NODE), ask_netlink()
        play.note("node", (stat.filemode(status.st_mode), status.st_uid, os.major(status.st_rdev)))
        assert int.from_bytes(told.pop(CHARDEV), "little") == status.st_rdev
        play.note("netlink", {kind: value for kind, value in told.items() if value})
        for file in (Path("/sys/class/misc/rdma_cm/abi_version"), MAX_BACKLOG):
            play.note(file.name, (file.stat().st_mode, file.read_text()))
        play.note("negative backlog", errno_of(MAX_BACKLOG.write_text, "-1"))
        file = play.open()
        play.note("read", errno_of(os.read, file.fd, 8))
        play.note("seek", errno_of(os.lseek, file.fd, 0, os.SEEK_SET))
        play.note("ioctl", errno_of(file.caller.call, "ioctl", file.fd, 0x1B01))
        play.note("poll", file.poll())
        file.attempt("GET_EVENT")
        file.create().post()
        play.note("poll", file.poll())


def test_alias(stage):
    with stage() as play:
        core = f"/lib/modules/{os.uname().release}/kernel/drivers/infiniband/core"
        is_ours = loaded_cm("rdma_ucm") == "rust"
        file = "rdma_ucm" if is_ours else f"{core}/rdma_ucm.ko*"
        play.note("aliases", sh(f"modinfo -F alias {file}"))
        play.note("it loads ib_uverbs", os.path.exists("/sys/module/ib_uverbs/holders/rdma_ucm"))


def test_credentials(stage):
    def errno_in_a_child(file, change):
        if not (child := os.fork()):
            change()
            os._exit(file.errno("GET_EVENT"))
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    with stage() as play:
        file = play.open()
        play.note("a child", errno_in_a_child(file, lambda: None))
        play.note("another user", errno_in_a_child(file, lambda: os.setuid(65534)))
        file.attempt("GET_EVENT")


def test_order_and_counts(stage):
    with stage() as play:
        file = play.open()
        ends = [file.create(uid=uid) for uid in (1, 2, 3)]
        for argument, index in enumerate((2, 0, 1, 0, 2, 1, 1, 0)):
            ends[index].post(argument)
        for _ in range(3):
            file.next_event()
        ends[1].call("DESTROY_ID")
        play.drain()
        for end in ends:
            end.attempt("DESTROY_ID")


def test_migration(stage):
    with stage("events go behind those that are there") as play:
        old, new = play.open(), play.open()
        moving, staying, resident = old.create(uid=1), old.create(uid=2), new.create(uid=3)
        for argument, end in enumerate((moving, moving, staying, moving, staying, resident)):
            end.post(argument)
        old.next_event()
        moving.migrate(new)
        resident.post(10)
        moving.post(11)
        old.attempt("QUERY", id=moving.number)
        moving.migrate(new)
        resident.post(12)
    with stage("bad files") as play, open("/dev/null") as alien, ucma.File() as third:
        file, end = play.open(), play.open().create()
        for fd in (999, 2**32 - 1, alien.fileno(), third.fd, file.fd):
            file.attempt("MIGRATE_ID", id=end.number, fd=fd)
    with stage("the old file is closed") as play:
        life = Life(play, "rxe")
        life.until("serving").migrate(play.open())
        life.server.close()
        life.active.call("DISCONNECT")
    with stage("unread requests") as play:
        life, new = Life(play, "rxe"), play.open()
        active = life.until("routed")
        active.call("CONNECT", **active.offer())
        life.listener.migrate(new)
        request = new.next_request()
        request.attempt("QUERY", step="QUERY of the request")
        life.server.attempt("QUERY", id=request.number, step="QUERY of it in the old file")


def fixed_timing():
    return parameters("ib_cm", early_resend=0) if loaded_cm() == "rust" else nullcontext()


def ask(client, count):
    """Each waits more than a minute before it asks again."""
    for _ in range(count):
        active = client.routed()
        active.call("CONNECT", **active.offer())


def count_requests(play, file):
    steps = len(play.steps)
    count = len(list(file.drain()))
    del play.steps[steps:]
    play.note("requests", count)


def test_backlog(stage):
    with stage("as asked") as play, fixed_timing():
        client, server = play.open(), play.open()
        listener = server.listen(backlog=2)
        ask(client, 3)
        server.next_request()
        ask(client, 2)
        count_requests(play, server)
        ask(client, 1)
        listener.call("DESTROY_ID")
    for asked in (0, 2**32 - 1):
        with stage("by the system's limit", asked) as play, fixed_timing():
            client, server = play.open(), play.open()
            MAX_BACKLOG.write_text("1")
            play.callback(MAX_BACKLOG.write_text, "1024")
            server.listen(B, address("0.0.0.0", PORT), backlog=asked)
            ask(client, 2)
            count_requests(play, server)
    with stage("a second listen") as play, fixed_timing():
        client, server = play.open(), play.open()
        server.listen(backlog=1).attempt("LISTEN", backlog=5)
        ask(client, 3)
        count_requests(play, server)
        client.close()
