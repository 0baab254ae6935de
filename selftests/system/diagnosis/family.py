# SPDX-License-Identifier: GPL-2.0
"""The netlink family, without the tool."""

import json
import os
import random
import socket
import struct
from collections import Counter
from contextlib import ExitStack
from errno import EINVAL, ENOENT, ENOSPC, ENOTCONN, EOPNOTSUPP, EPERM, ERANGE

from lib import tool
from lib.ktap import equal, includes
from lib.network import A, B
from lib.rdma import address
from lib.rdma_scenes import connection
from lib.system import PATIENCE, SOAK, sh

from .scenery import NOBODY

NETLINK_GENERIC, SOL_NETLINK, ADD_MEMBERSHIP, LISTEN_ALL_NSID, CAP_ACK, EXT_ACK = 16, 270, 1, 8, 10, 11
ERROR, DONE, CONTROL, GET_FAMILY = 2, 3, 16, 3
ACK, DUMP, NESTED = 4, 0x300, 0x8000
LISTENER_GET, CONNECTION_GET, KILL, WATCH, OFFERED_GET = 1, 2, 7, 8, 9
UID, PID, LOCAL, LAYER, COOKIE, DEVICE = 4, 5, 6, 9, 11, 15
IP4, IP6, PORT, PREFIX_LEN = 1, 2, 4, 6


def attribute(kind, value):
    value = struct.pack("I", value) if isinstance(value, int) else value
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def attributes(raw):
    found = {}
    while raw:
        length, kind = struct.unpack_from("HH", raw)
        found[kind & ~NESTED], raw = raw[4:length], raw[length + -length % 4 :]
    return found


class Family(socket.socket):
    def __init__(self, uid=0):
        os.seteuid(uid)
        super().__init__(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC)
        os.seteuid(0)
        self.settimeout(PATIENCE)
        for option in CAP_ACK, EXT_ACK:
            self.setsockopt(SOL_NETLINK, option, 1)
        self.number = CONTROL
        (about,) = self.ask(GET_FAMILY, attribute(2, b"rdma-cm-diag\0"))[2]
        self.number = struct.unpack("H", about[1])[0]
        self.group = struct.unpack("I", attributes(attributes(about[7])[1])[2])[0]

    def send(self, command, body=b"", flags=ACK):
        super().send(struct.pack("IHHIIBBH", 20 + len(body), self.number, 1 | flags, 1, 0, command, 1, 0) + body)

    def ask(self, command, body=b"", flags=ACK):
        """Returns the errno, the kernel's words, and the rows."""
        self.send(command, body, flags)
        rows = []
        while raw := self.recv(65536):
            while raw:
                length, kind = struct.unpack_from("IH", raw)
                if kind in (ERROR, DONE):
                    words = attributes(raw[36 if kind == ERROR else 20 : length]).get(1, b"")
                    return -struct.unpack_from("i", raw, 16)[0], words.rstrip(b"\0").decode(), rows
                rows.append(attributes(raw[20:length]))
                raw = raw[length:]


def test_ynl_dumps_the_connections(probe):
    connection(probe, "established", qps=True, port=1600)
    ynl = f"python3 {os.environ['LINUX_SOURCE']}/tools/net/ynl/pyynl/cli.py --no-schema --output-json"
    request = json.dumps({"remote": {"ip4": B.ip, "port": 1600}})
    (row,) = json.loads(
        sh(f"{ynl} --spec /src/Documentation/netlink/rdma-cm-diag.yaml --dump connection-get --json '{request}'")
    )
    includes(row, state="established", remote={"ip4": B.ip, "port": 1600}, path={"ip4": B.ip, "via": 1})
    ours = tool.row("connections", remote=f"{B.ip}:1600")
    equal({it.replace("-", "_") for it in row}, {*ours, "cookie"})
    includes(row, qpn=ours["qpn"], id=ours["id"], device=A.device, module="rdma_probe")


def test_malformed_requests(probe):
    probe.listen(A, address(A.ip, 1601))
    four, six = attribute(IP4, bytes(4)), attribute(IP6, bytes(16))
    with Family() as family:
        for errno, words, body in (
            (EINVAL, "prefix length", attribute(LOCAL | NESTED, four + attribute(PREFIX_LEN, 33))),
            (EINVAL, "prefix length", attribute(LOCAL | NESTED, attribute(PREFIX_LEN, 0))),
            (EINVAL, "one address", attribute(LOCAL | NESTED, four + six)),
            (ERANGE, "range", attribute(LOCAL | NESTED, attribute(PREFIX_LEN, 129))),
            (ERANGE, "size", attribute(LOCAL | NESTED, attribute(IP6, bytes(15)))),
            (EINVAL, "policy", attribute(DEVICE, b"no end")),
            (EINVAL, "attribute", attribute(COOKIE, 1)),
            (EINVAL, "attribute", attribute(999, 1)),
        ):
            for command, flags in (LISTENER_GET, DUMP), (WATCH, ACK):
                found = family.ask(command, body, flags)
                assert found[0] == errno and words in found[1] and not found[2], (words, found)
        equal(family.ask(99)[0], EOPNOTSUPP)
        equal(family.ask(OFFERED_GET)[:2], (EINVAL, "this socket has not asked to watch"))
        equal(family.ask(KILL)[:2], (EINVAL, "a layer and a cookie are needed"))
        equal(family.ask(KILL, attribute(LAYER, 1) + attribute(COOKIE, 12345))[0], ENOENT)
        (listener,) = family.ask(LISTENER_GET, flags=DUMP)[2]
        named = attribute(LAYER, 0) + attribute(COOKIE, listener[COOKIE])
        equal(family.ask(KILL, named)[:2], (ENOTCONN, "it is not established"))
    with Family(NOBODY) as family:
        equal(family.ask(KILL, named)[0], EPERM)


def test_random_requests(probe):
    _, passive = connection(probe, "accepted", port=1602)
    dice, outcomes = random.Random(17), Counter()

    def some(kinds, depth):
        for kind in dice.choices(kinds, k=dice.randrange(3)):
            if kind in (6, 7, 53) and not depth:
                yield attribute(kind | NESTED, b"".join(some(range(1, 8), 1)))
            else:
                yield attribute(kind, dice.choice((dice.randrange(130), dice.randbytes(dice.choice((0, 3, 8, 16))))))

    with Family() as family:
        for _ in range(20_000 if SOAK else 1000):
            command, body = dice.randrange(1, 11), b"".join(some((1, 5, 6, 7, 9, 11, 15, *range(53, 60)), 0))
            outcomes[family.ask(command, body[: dice.choice((999, 999, 6))], DUMP if command < KILL else ACK)[0]] += 1
    assert outcomes[0] > 100 and outcomes[EINVAL] > 100, outcomes
    tool.row("connections", remote=f"{B.ip}:1602")
    equal(passive.pending(), [])


def test_group_has_only_what_its_receiver_may_see(probe):
    """These sockets set no filter."""
    with B.entered():
        contained = Family()
    with contained, Family() as root, Family(NOBODY) as user:
        for it in contained, root, user:
            it.setsockopt(SOL_NETLINK, ADD_MEMBERSHIP, it.group)
            it.setsockopt(SOL_NETLINK, LISTEN_ALL_NSID, 1)
            it.setblocking(False)
        for host, port in (A, 1603), (B, 1604):
            probe.create(host).errno("bind", addr=address("10.7.0.1", port))
        with Family() as last:
            last.ask(WATCH)
            # The reply waits for the broadcasts.
            equal(last.ask(OFFERED_GET)[0], 0)

        def ports(it):
            found = []
            try:
                while True:
                    found += struct.unpack("H", attributes(attributes(it.recv(4096)[20:])[LOCAL])[PORT])
            except BlockingIOError:
                return found

        equal((ports(root), ports(contained), ports(user)), ([1603, 1604], [1604], []))


def test_watchers_of_a_user_are_bounded(_probe):
    with ExitStack() as sockets:
        theirs = [sockets.enter_context(Family(NOBODY)) for _ in range(17)]
        equal([it.ask(WATCH)[0] for it in theirs], [0] * 16 + [ENOSPC])
        equal(theirs[0].ask(WATCH)[0], 0)
        equal([sockets.enter_context(Family(uid)).ask(WATCH)[0] for uid in (0, 1000)], [0, 0])
        theirs[0].close()
        equal(theirs[-1].ask(WATCH)[0], 0)
