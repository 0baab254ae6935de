# SPDX-License-Identifier: GPL-2.0
"""A client of /dev/infiniband/ucmN for each interface. Both take and give the ioctl's field names."""

import os
import select
import struct
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from typing import Any, Self

from .caller import Caller
from .network import A, Host, gid
from .system import PATIENCE
from .ucm_abi import CONSTANTS, LAYOUTS, SIZES, Fields, pack, unpack

CLASS = Path("/sys/class/infiniband_cm")
Event = IntEnum(
    "Event",
    "REQ_ERROR REQ REP_ERROR REP RTU USER_ESTABLISHED DREQ_ERROR DREQ DREP TIMEWAIT_EXIT MRA REJ "
    "LAP_ERROR LAP APR SIDR_REQ_ERROR SIDR_REQ SIDR_REP",
    start=0,
)
# Each command's structure for ioctl and for write, and the latter's response.
COMMANDS = {
    "CREATE_ID": ("create_id", "create_id", "ib_ucm_create_id_resp"),
    "DESTROY_ID": ("destroy_id", "destroy_id", "ib_ucm_destroy_id_resp"),
    "ATTR_ID": ("attr_id", "attr_id", "ib_ucm_attr_id_resp"),
    "LISTEN": ("listen", "listen", ""),
    "NOTIFY": ("notify", "notify", ""),
    "SEND_REQ": ("req", "req", ""),
    "SEND_REP": ("rep", "rep", ""),
    "SEND_RTU": ("data", "private_data", ""),
    "SEND_DREQ": ("data", "private_data", ""),
    "SEND_DREP": ("data", "private_data", ""),
    "SEND_REJ": ("info", "info", ""),
    "SEND_MRA": ("mra", "mra", ""),
    "SEND_LAP": ("lap", "lap", ""),
    "SEND_APR": ("info", "info", ""),
    "SEND_SIDR_REQ": ("sidr_req", "sidr_req", ""),
    "SEND_SIDR_REP": ("sidr_rep", "sidr_rep", ""),
    "EVENT": ("event", "event_get", "ib_ucm_event_resp"),
    "INIT_QP_ATTR": ("qp_attr", "init_qp_attr", "ib_uverbs_qp_attr"),
}
DIRT = b"\xaa"


def node(host: Host) -> str:
    """Finds a device's node as libibcm does."""
    for entry in CLASS.glob("ucm*"):
        if (entry / "ibdev").read_text() == f"{host.device}\n":
            return f"/dev/infiniband/{entry.name}"
    raise FileNotFoundError(f"{host.device} has no node")


def path(source: str, destination: str, **fields: int) -> Fields:
    """With this packet lifetime, neither a resend nor the end of timewait comes during a test."""
    return {"sgid": gid(source), "dgid": gid(destination), "pkey": 0xFFFF, "mtu": 3, "packet_life_time": 23} | fields


def errno_of(call: Callable[..., object], *args: Any, **kwargs: Any) -> int:
    try:
        call(*args, **kwargs)
    except OSError as error:
        return error.errno or -1
    return 0


class File:
    """An open node. Results have only their non-zero fields, and data is as long as it is said to be."""

    def __init__(self, caller: Caller, host: Host = A, *, blocking: bool = False) -> None:
        self.caller = caller
        name = caller.place(node(host).encode() + b"\0")
        self.fd = caller.call("open", name, os.O_RDWR | os.O_CLOEXEC | (0 if blocking else os.O_NONBLOCK))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.caller.call("close", self.fd)

    def call(self, command: str, **fields: Any) -> Fields:
        raise NotImplementedError

    def errno(self, command: str, **fields: Any) -> int:
        return errno_of(self.call, command, **fields)

    def create(self, uid: int = 0) -> int:
        return int(self.call("CREATE_ID", uid=uid)["id"])

    def listen(self, service_id: int, uid: int = 0, **fields: int) -> int:
        listener = self.create(uid)
        self.call("LISTEN", id=listener, service_id=service_id, **fields)
        return listener

    def destroy(self, handle: int) -> int:
        return int(self.call("DESTROY_ID", id=handle).get("events_reported", 0))

    def poll(self, timeout: float = 0) -> int:
        wanted = select.POLLIN | select.POLLRDNORM | select.POLLOUT | select.POLLPRI
        entry = self.caller.place(struct.pack("ihh", self.fd, wanted, 0))
        self.caller.call("poll", entry, 1, int(timeout * 1000))
        return int.from_bytes(self.caller.peek(entry + 6, 2), "little")

    def expect(self, kind: Event, **fields: Any) -> Fields:
        """Returns the rest of the next event, which must be of this kind."""
        assert self.poll(PATIENCE), f"no {kind.name} came"
        event = self.call("EVENT", **fields)
        got = Event(event.pop("event", 0))
        assert got == kind, f"expected {kind.name}, got {got.name}: {event}"
        return event


class Ioctl(File):
    def raw(self, command: str, address: int) -> None:
        assert self.caller.call("ioctl", self.fd, CONSTANTS[f"IB_UCM_IOCTL_{command}"], address) == 0

    @staticmethod
    def struct(command: str) -> str:
        return "ib_ucm_ioctl_" + ("query" if command == "QUERY" else COMMANDS[command][0])

    def encode(self, command: str, **fields: Any) -> bytes:
        derived = {f"{name}_len": len(fields[name]) for name in ("data", "info") if name in fields}
        derived |= {"size": SIZES[self.struct(command)], "flags": int("alternate_path" in fields)}
        if command == "SEND_REP":
            fields.pop("uid", None)
        return pack(self.struct(command), derived | fields)

    def call(self, command: str, **fields: Any) -> Fields:
        argument = self.encode(command, **fields)
        address = self.caller.place(argument)
        self.raw(command, address)
        result = unpack(self.struct(command), self.caller.peek(address, len(argument)))
        assert result.pop("size") == len(argument)
        for name, value in fields.items():
            if name in ("id", "uid", "new_uid", "qp_state") and not command.startswith("SEND"):
                assert result.pop(name, 0) == value, f"the input {name} was changed"
        for name in ("data", "info") if command == "EVENT" else ():
            whole, length = result.pop(name, b""), result.pop(f"{name}_len", 0)
            assert not any(whole[length:])
            result |= {name: whole[:length].ljust(length, b"\0")} if length else {}
        return dict(result.get("attr", result))


class Write(File):
    RENAMED = {"service_id": "sid", "data_len": "len", "timeout_ms": "timeout", "service_timeout": "timeout"}
    # The member of the union, and what the ioctl calls its fields.
    MEMBERS: dict[int, tuple[str, dict[str, str]]] = {
        Event.REQ: ("req", {}),
        Event.REP: ("rep", {}),
        Event.REJ: ("rej", {"reason": "status"}),
        Event.MRA: ("mra", {"timeout": "service_timeout"}),
        Event.LAP: ("lap", {"path": "alternate_path"}),
        Event.SIDR_REQ: ("sidr_req", {}),
        Event.SIDR_REP: ("sidr_rep", {"qkey": "remote_qkey", "qpn": "remote_qpn"}),
    }

    def raw(self, address: int, count: int) -> None:
        assert self.caller.call("write", self.fd, address, count) == count

    def send(self, message: bytes) -> None:
        self.raw(self.caller.place(message), len(message))

    def encode(self, command: str, header: Fields | None = None, **fields: Any) -> bytes:
        """A buffer or path that is not given as an address is put into memory."""
        _, body, response = COMMANDS[command]
        body = f"ib_ucm_{body}"
        if command == "EVENT":
            fields.pop("new_uid", None)
        for name, value in list(fields.items()):
            if isinstance(value, dict):
                fields[name] = self.caller.place(pack("ib_user_path_rec", value))
            elif isinstance(value, bytes) and name in ("data", "info"):
                fields[name] = self.caller.place(value)
                fields.setdefault(f"{name}_len", len(value))
        fields = {name if name in LAYOUTS[body] else self.RENAMED[name]: value for name, value in fields.items()}
        usual = {"cmd": CONSTANTS[f"IB_USER_CM_CMD_{command}"], "in": SIZES[body], "out": SIZES.get(response, 0)}
        return pack("ib_ucm_cmd_hdr", usual | (header or {})) + pack(body, fields)

    def call(self, command: str, **fields: Any) -> Fields:
        response = COMMANDS[command][2]
        if not response:
            self.send(self.encode(command, **fields))
            return {}
        room: Fields = {"response": self.caller.place(DIRT * 256)}
        if command == "EVENT":
            room |= {name: self.caller.place(DIRT * 256) for name in ("data", "info")}
            room |= {"data_len": 255, "info_len": 255}
        self.send(self.encode(command, **room | fields))
        written = self.caller.peek(room["response"], 256)
        assert written[SIZES[response] :] == DIRT * (256 - SIZES[response])
        result = unpack(response, written)
        return self._flatten(result, room) if command == "EVENT" else result

    def _flatten(self, event: Fields, room: Fields) -> Fields:
        """The lengths of data and info are not reported, so they are told from what was overwritten."""
        union = event.pop("u", bytes(168))
        member, names = self.MEMBERS.get(event.get("event", 0), ("apr", {}))
        member = f"ib_ucm_{member}_event_resp"
        assert not any(union[SIZES[member] :])
        event |= {names.get(name, name): value for name, value in unpack(member, union).items()}
        present = event.pop("present", 0)
        for name, bit in (("data", 1), ("info", 2)):
            written = self.caller.peek(room[name], 256).rstrip(DIRT)
            assert bool(written) == bool(present & bit)
            event |= {name: written} if written else {}
        return event | ({"present": present & ~3} if present & ~3 else {})
