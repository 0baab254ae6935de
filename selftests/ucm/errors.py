# SPDX-License-Identifier: GPL-2.0
"""Malformed calls, from 64 and from 32 bits. The numbered tests are the checks of write(), in their order."""

import os
from errno import E2BIG, EACCES, EAGAIN, EFAULT, EINVAL, ENOENT, ENOMEM, ENOSPC, ENOTTY

from lib.caller import NOWHERE, Caller32
from lib.ktap import equal, includes
from lib.ucm import COMMANDS, DIRT, Event, Ioctl, Write, errno_of
from lib.ucm_abi import LAYOUTS, SIZES, unpack
from lib.ucm_scenes import A_TO_B, REQ, SIDR_REQ, in_child, req_sent

UNKNOWN = 0x7FFF_FFFF
# Sound parameters for each command that takes a handle.
ON_A_HANDLE = {name: {} for name in COMMANDS if name not in ("CREATE_ID", "EVENT")} | {
    "NOTIFY": {"event": 4},
    "SEND_REQ": REQ,
    "SEND_LAP": {"path": A_TO_B},
    "SEND_SIDR_REQ": SIDR_REQ,
    "INIT_QP_ATTR": {"qp_state": 1},
}
# The oldest size of each structure that may be shorter than it is now.
MINIMUM = {"query": 24, "req": 104, "rep": 28, "data": 16, "info": 20, "mra": 16, "lap": 80, "sidr_req": 96}
MINIMUM |= {"sidr_rep": 32, "event": 456}


def test_1_other_credentials(caller, peer):
    with Write(caller) as file, Ioctl(caller) as by_ioctl:
        if isinstance(caller, Caller32):
            caller.numbers = caller.numbers | {"setgid": 214}
            caller.call("setgid", 0)
            equal(errno_of(file.raw, NOWHERE, 1), EACCES)
            by_ioctl.create()
        else:
            in_child(lambda: equal((errno_of(file.raw, NOWHERE, 1), by_ioctl.errno("CREATE_ID")), (EACCES, 0)))
            file.create()


def test_2_count_below_a_header(caller, peer):
    with Write(caller) as file:
        equal([errno_of(file.raw, NOWHERE, count) for count in range(8)], [EINVAL] * 8)


def test_3_unreadable_header(caller, peer):
    with Write(caller) as file:
        equal(errno_of(file.raw, NOWHERE, 8), EFAULT)
        equal(errno_of(file.raw, caller.place(bytes(7), at_end=True), 8), EFAULT)


def test_4_unknown_command(caller, peer):
    with Write(caller) as file:
        for number in (18, 256, 1 << 31):
            equal(file.errno("CREATE_ID", header={"cmd": number, "out": 0}), EINVAL)


def test_5_structure_beyond_the_count(caller, peer):
    with Write(caller) as file:
        equal(file.errno("CREATE_ID", header={"in": 17, "out": 0}), EINVAL)
        equal(file.errno("CREATE_ID", header={"in": 0xFFFF}), EINVAL)
        file.send(file.encode("CREATE_ID", {"in": 17}, response=caller.place(bytes(4))) + DIRT * 9)


def test_6_no_room_for_the_response(caller, peer):
    with Write(caller) as file:
        for command, (_, _, response) in COMMANDS.items():
            if response:
                message = file.encode(command, {"out": SIZES[response] - 1})
                equal(errno_of(file.raw, caller.place(message[:8], at_end=True), len(message)), ENOSPC)


def test_7_unreadable_structure_buffer_or_path(caller, peer):
    with Write(caller) as file:
        for command, (_, body, _) in COMMANDS.items():
            message = file.encode(command)
            equal(errno_of(file.raw, caller.place(message[:-1], at_end=True), len(message)), EFAULT)
            for name in {"data", "info", "path", "primary_path", "alternate_path"} & LAYOUTS[f"ib_ucm_{body}"].keys():
                if command != "EVENT":
                    fields = ON_A_HANDLE[command] | {"id": UNKNOWN, name: NOWHERE}
                    length = {} if "path" in name else {f"{name}_len": 255}
                    equal((command, name, file.errno(command, **fields, **length)), (command, name, EFAULT))
                    if length:
                        equal(file.errno(command, **fields), ENOENT)


def test_8_unknown_handle(caller, peer):
    for interface in (Write, Ioctl):
        with interface(caller) as file:
            stale = file.create()
            file.destroy(stale)
            for command, fields in ON_A_HANDLE.items():
                equal((command, file.errno(command, id=stale, **fields)), (command, ENOENT))
            equal(file.errno("SEND_RTU", id=0, data=bytes(255)), ENOENT)


def test_9_handle_of_another_file(caller, peer):
    for interface in (Write, Ioctl):
        with interface(caller) as file, interface(caller) as other:
            theirs = other.create()
            for command, fields in ON_A_HANDLE.items():
                equal((command, file.errno(command, id=theirs, **fields)), (command, EINVAL))
            equal(list(other.call("ATTR_ID", id=theirs)), ["local_id"])
    peer.expect_nothing()


def test_10_wrong_state(caller, peer):
    for interface in (Write, Ioctl):
        with interface(caller) as file:
            listener = file.listen(0x99)
            for command, fields in ON_A_HANDLE.items():
                if command not in ("DESTROY_ID", "ATTR_ID"):
                    equal((command, file.errno(command, id=listener, **fields)), (command, EINVAL))
            includes(file.call("ATTR_ID", id=listener), service_id=0x99)
    peer.expect_nothing()


def test_write_ignores_reserved_fields(caller, peer):
    with Write(caller) as file:
        file.call("SEND_SIDR_REQ", id=file.create(), **SIDR_REQ, reserved_pkey=0x1234, reserved=DIRT * 4)
        includes(peer.expect("sidr_req"), pkey=0xFFFF)


def test_event_stays_until_it_is_written(caller, peer):
    with Write(caller) as file:
        active, req = req_sent(file, peer)
        peer.answer(req, "rej", info_len=5, info=b"later", data=b"no")
        assert file.poll(60)
        equal([file.errno("EVENT", **room) for room in ({"data_len": 147}, {"info_len": 4})], [ENOMEM] * 2)
        equal([file.errno("EVENT", **{name: NOWHERE}) for name in ("response", "data", "info")], [EFAULT] * 3)
        includes(file.expect(Event.REJ, data_len=148, info_len=5), info=b"later")
        equal(file.destroy(active), 1)


def test_destroy_works_without_its_response(caller, peer):
    with Write(caller) as file:
        handle = file.create()
        equal([file.errno("DESTROY_ID", id=handle, response=NOWHERE) for _ in range(2)], [EFAULT, ENOENT])


def test_query(caller, peer):
    with Ioctl(caller) as file:
        equal(file.call("QUERY"), dict(abi_version=1, features=31, max_handles=131072, max_requests=4096))
        for number in (0x1B3F, 0x1B53, 0x1A52, 0xC0201B52):
            equal(errno_of(caller.call, "ioctl", file.fd, number, caller.place(file.encode("QUERY"))), ENOTTY)


def test_ioctl_sizes_flags_and_reserved_bytes(caller, peer):
    with Ioctl(caller) as file:
        for command in (*COMMANDS, "QUERY"):
            struct = file.struct(command)
            size = SIZES[struct]
            least = MINIMUM.get(struct.removeprefix("ib_ucm_ioctl_"), size)
            sound = {"EVENT": EAGAIN, "CREATE_ID": 0, "QUERY": 0}.get(command, ENOENT)

            def attempt(length, tail=b"", command=command, **fields):
                argument = file.encode(command, size=length, **fields) + tail
                return errno_of(file.raw, command, caller.place(argument[: max(length, 4)], at_end=True))

            cases = [
                (attempt(least), sound),
                (attempt(least - 1), EINVAL),
                (attempt(0), EINVAL),
                (attempt(4096, bytes(4096 - size)), sound),
                (attempt(4096, bytes(4095 - size) + b"\1"), E2BIG),
                (attempt(size + 1, b"\1"), E2BIG),
                (attempt(4097, bytes(4097 - size)), E2BIG),
                (attempt(size + 1), EFAULT),
                (errno_of(file.raw, command, NOWHERE), EFAULT),
                (attempt(size, flags=2), EINVAL),
                (attempt(size, flags=1), sound if command in ("SEND_REQ", "SEND_MRA") else EINVAL),
            ]
            for name, field in LAYOUTS[struct].items():
                if name.startswith("reserved"):
                    cases.append((attempt(size, **{name: bytes(field.size - 1) + b"\1"}), EINVAL))
            equal((command, [got for got, _ in cases]), (command, [wanted for _, wanted in cases]))


def test_older_and_newer_callers(caller, peer):
    with Ioctl(caller) as file:
        older = caller.place(file.encode("QUERY", size=24)[:24] + DIRT * 8)
        file.raw("QUERY", older)
        equal(unpack("ib_ucm_ioctl_query", caller.peek(older, 24)), dict(size=24, abi_version=1, features=31))
        equal(caller.peek(older + 24, 8), DIRT * 8)
        newer = caller.place(file.encode("QUERY", size=48) + bytes(16))
        file.raw("QUERY", newer)
        includes(unpack("ib_ucm_ioctl_query", caller.peek(newer, 32)), size=32, max_requests=4096)

        short = file.encode("SEND_REQ", id=file.create(), size=106, data=b"hi there", **REQ)
        file.raw("SEND_REQ", caller.place(short))
        includes(req := peer.expect("req"), data=b"hi")
        peer.answer(req, "rej", reason=8)
        assert file.poll(60)
        event = caller.place(file.encode("EVENT", size=456)[:456] + DIRT * 64)
        equal(errno_of(file.raw, "EVENT", caller.read_only(event)), EFAULT)
        file.raw("EVENT", event)
        includes(unpack("ib_ucm_ioctl_event", caller.peek(event, 456)), size=456, status=8, data_len=148)
        equal(caller.peek(event + 456, 64), DIRT * 64)


def test_no_other_file_operations(caller, peer):
    with open("/dev/infiniband/ucm0", "r+b", buffering=0) as file:
        equal((errno_of(os.read, file.fileno(), 8), file.seekable()), (EINVAL, False))
