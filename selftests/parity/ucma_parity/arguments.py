# SPDX-License-Identifier: GPL-2.0
"""Wrong sizes, pointers, handles and values, from programs of either width."""

import struct

from lib import ucma
from lib.caller import NOWHERE
from lib.hca import A1
from lib.network import A, B, gid
from lib.rdma import PORT, PS_TCP, UD, address, ib_address
from lib.ucma import COMMANDS, option

UNKNOWN = 0x7654_3210
GROUP = address("239.1.2.3")
PEER = address(B.ip, PORT)
# With these a command is sound, so that what else is wrong with it shows.
SOUND = {
    "CREATE_ID": dict(uid=9, ps=PS_TCP),
    "BIND_IP": dict(addr=address(A.ip)),
    "BIND": dict(addr=address(A.ip)),
    "RESOLVE_IP": dict(dst=PEER),
    "RESOLVE_ADDR": dict(dst=PEER),
    "CONNECT": dict(valid=1),
    "SET_OPTION": option(ucma.TOS, b"\0"),
    "JOIN_IP_MCAST": dict(uid=1, addr=GROUP),
    "JOIN_MCAST": dict(uid=1, addr=GROUP),
    "WRITE_CM_EVENT": dict(event=ucma.EVENTS["USER"]),
}
FAMILIES = {
    "none": bytes(2),
    "unix": struct.pack("H26x", 1),
    "IPv4": address(A.ip),
    "IPv6": address(A.ip6),
    "native": A1.address(PS_TCP << 16),
}


def both_widths(test):
    def run(stage):
        for bits in (64, 32):
            with stage(bits=bits) as play:
                test(play, play.open())

    return run


def sound(file, command, number):
    fields = SOUND.get(command, {}) | ({"id": number} if "id" in COMMANDS[command].body.formats else {})
    return fields | ({"fd": file.fd} if command == "MIGRATE_ID" else {})


@both_widths
def test_headers(play, file):
    for count in (0, 7, 8, 11, 12, 13):
        file.attempt("DISCONNECT", id=UNKNOWN, count=count)
    for number in (25, 2**31, 2**32 - 1):
        file.attempt("DISCONNECT", header={"cmd": number})
    for mapped in (0, 7):
        file.attempt("DISCONNECT", mapped=mapped)
    file.attempt("GET_OPTION", header={"in": 5})


@both_widths
def test_handles_and_sizes(play, file):
    """What is wrong first is what is said."""
    alien = play.open().create()
    for command, (_, body, _) in COMMANDS.items():
        for number in (UNKNOWN, alien.number):
            if command != "LEAVE_MCAST" or number == UNKNOWN:
                file.attempt(command, **sound(file, command, number))
        fields = sound(file, command, UNKNOWN)
        for header in ({"in": 0}, {"in": body.size - 4}, {"out": 0}):
            file.attempt(command, header=header, **fields)
            file.attempt(command, header=header, mapped=8 + body.size - 1, **fields)
        file.attempt(command, mapped=8, **fields)


@both_widths
def test_room_for_responses(play, file):
    end = file.routed()
    for command, least, fields in (
        ("QUERY_ROUTE", 200, {}),
        ("QUERY", 272, dict(option=ucma.ADDR)),
        ("QUERY", 272, dict(option=ucma.GID)),
        ("QUERY", 8, dict(option=ucma.PATH)),
        ("QUERY", 80, dict(option=ucma.PATH)),
        ("QUERY", 8, dict(option=4)),
        ("INIT_QP_ATTR", 144, dict(qp_state=1)),
        ("INIT_QP_ATTR", 144, dict(qp_state=7)),
        ("MIGRATE_ID", 1, dict(fd=file.fd)),
    ):
        for room in (least - 1, least, least + 4, 2**16 - 1):
            end.attempt(command, header={"out": room}, **fields)
    for room in (323, 324, 328, 335, 4000):
        end.post(room)
        file.attempt("GET_EVENT", header={"out": room})
        play.drain()
    for room in (3, 4):
        end.attempt("DESTROY_ID", header={"out": room})


@both_widths
def test_responses_that_fault(play, file):
    """A destroy, a leave and a migration take effect. A create and a join do not, and an event stays."""
    other = play.open()
    for where in (NOWHERE, file.caller.read_only(file.caller.place(bytes(512)))):
        file.attempt("CREATE_ID", ps=PS_TCP, response=where)
        end = file.bound(A, address(A.ip), **UD)
        end.post(7)
        file.attempt("GET_EVENT", response=where)
        for command in ("QUERY_ROUTE", "INIT_QP_ATTR"):
            end.attempt(command, response=where)
        for query in ucma.QUERIES:
            end.attempt("QUERY", response=where, option=query)
        end.attempt("JOIN_MCAST", uid=1, addr=GROUP, response=where)
        play.drain()
        play.note("joined", "239.1.2.3" in A.sh("ip maddress"))
        group = end.call("JOIN_IP_MCAST", uid=1, addr=GROUP)["id"]
        for response in ({"response": where}, {}):
            file.attempt("LEAVE_MCAST", id=group, **response)
        other.attempt("MIGRATE_ID", id=end.number, fd=file.fd, response=where)
        for response in ({"response": where}, {}):
            other.attempt("DESTROY_ID", id=end.number, **response)


@both_widths
def test_addresses(play, file):
    def try_out(command, **fields):
        end = file.create(**UD)
        if "JOIN" in command:
            end.call("BIND", addr=address(A.ip))
        if not end.errno(command, **fields):
            end.attempt("QUERY")
        end.call("DESTROY_ID")
        # Its port may be picked again.
        play.aliases.pop("port", None)

    for given in FAMILIES.values():
        try_out("BIND_IP", addr=given)
        try_out("RESOLVE_IP", src=given, dst=address(A.ip))
        try_out("RESOLVE_IP", dst=given)
        try_out("JOIN_IP_MCAST", addr=given, header={"out": 3})
        try_out("JOIN_MCAST", addr=given, header={"out": 3})
        for size in sorted({0, len(given), 128}):
            try_out("BIND", addr=given, addr_size=size)
            try_out("RESOLVE_ADDR", src=given, src_size=size, dst=address(A.ip))
            try_out("RESOLVE_ADDR", dst=given, dst_size=size)
    try_out("BIND", addr=address(A.ip), reserved=1)
    try_out("RESOLVE_ADDR", dst=address(A.ip), reserved=1)
    for fields in (dict(addr_size=28), dict(join_flags=2), dict(addr=ib_address("::"))):
        try_out("JOIN_MCAST", **dict(addr=GROUP) | fields)


@both_widths
def test_values(play, file):
    end = file.resolved()
    for reason in (1, 27, 255):
        end.attempt("REJECT", reason=reason, id=UNKNOWN)
    for event in (0, 17, 20, 0x100):
        end.attempt("WRITE_CM_EVENT", event=event, id=UNKNOWN)
    end.attempt("CONNECT", id=UNKNOWN)
    end.attempt("RESOLVE_ROUTE", timeout=0)
    for name in (ucma.TOS, ucma.REUSEADDR, ucma.AFONLY, ucma.ACK_TIMEOUT, (0, 4), (1, 0), (1, 2), (2, 0)):
        for length in (0, 1, 4, 5000):
            end.attempt("SET_OPTION", **option(name, b"\1" * length))
    for number in (end.number, UNKNOWN):
        for length in (0, 1, 4 << 20, (4 << 20) + 1):
            end.attempt("SET_OPTION", id=number, level=2, optval=NOWHERE, optlen=length)
    path = ucma.packed_path(gid(A.ip), gid(B.ip))
    end.attempt("SET_OPTION", level=1, optname=1, optval=file.caller.place(path, at_end=True), optlen=144)
    other = b"\1" + path[1:-1] + b"\1"
    for value in (b"", path[:-1], path + b"\0", other, other * 3 + path + other):
        end.attempt("SET_OPTION", **option(ucma.IB_PATH, value))
    end.attempt("QUERY_ROUTE")
    end.attempt("QUERY", option=ucma.PATH)
