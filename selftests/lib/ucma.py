# SPDX-License-Identifier: GPL-2.0
"""The commands of /dev/infiniband/rdma_cm, written apart from the module's own layouts so as to check them."""

import os
import select
import struct
from collections.abc import Iterator
from copy import copy
from functools import cache
from typing import Any, NamedTuple, Self

from .caller import Caller
from .channel import Fields
from .network import A, B, Host
from .rdma import LONG_TIMEWAIT, MADE_UP_QPN, PORT, PS_TCP, Event, address
from .system import PATIENCE

NODE = "/dev/infiniband/rdma_cm"
EVENTS = {it.name: int(it) for it in Event}
EVENTS |= {"USER": 18, "INTERNAL": 19, "ALT_PATH_LOADED": 0x100, "ALT_PATH_ERROR": 0x101}
NAMES = {number: name for name, number in EVENTS.items()}
# Each is a level and a name.
TOS, REUSEADDR, AFONLY, ACK_TIMEOUT, IB_PATH = (0, 0), (0, 1), (0, 2), (0, 3), (1, 1)
CM_TIMEOUT, ALT_PATH, PEER_TIMEOUT, FREEBIND = ((0x52555354, name) for name in range(4))
QUERIES = ADDR, PATH, GID, SERVICE = range(4)
SOLE_PATH = 0x2B
# What a response starts as, so that it shows which bytes are written.
UNTOUCHED = b"\xaa"


class Layout:
    """Is given name:format for each field of a structure that has no padding."""

    def __init__(self, text: str) -> None:
        self.formats = dict(word.split(":") for word in text.split())
        self.struct = struct.Struct("=" + "".join(self.formats.values()))
        self.size = self.struct.size

    def pack(self, fields: Fields) -> bytes:
        assert fields.keys() <= self.formats.keys(), fields.keys() - self.formats.keys()
        return self.struct.pack(*(fields.get(name, b"" if "s" in it else 0) for name, it in self.formats.items()))

    def unpack(self, raw: bytes) -> Fields:
        return dict(zip(self.formats, self.struct.unpack_from(raw), strict=True))


def _address(prefix: str) -> str:
    rest = "dlid:H sl:B src_path_bits:B static_rate:B is_global:B port_num:B pad:B"
    route = "dgid:16s flow_label:I sgid_index:B hop_limit:B traffic_class:B grh_pad:B"
    return " ".join(prefix + word for word in f"{route} {rest}".split())


def _path(prefix: str) -> str:
    fields = "gids:32s lids:4s raw_traffic:I flow_label:I terms:20s"
    return " ".join(prefix + word for word in fields.split())


_CONN = """qp_num:I qkey:I data:256s data_len:B srq:B responder_resources:B initiator_depth:B flow_control:B
    retry_count:B rnr_retry_count:B valid:B"""
_HEAD, _ECE = "uid:Q id:I event:I status:i", "vendor_id:I attr_mod:I"
NUMBER, REPORTED = Layout("id:I"), Layout("reported:I")
CONN_EVENT = Layout(f"{_HEAD} {_CONN} rest:32s reserved:I {_ECE}")
UD_EVENT = Layout(f"{_HEAD} qp_num:I qkey:I {_address('')} data:256s data_len:B rest:7s reserved:I {_ECE}")
ROUTE = Layout(f"""guid:8s {_path("")} {_path("alt_")} src:28s dst:28s num_paths:I port_num:B pad:3s ibdev_index:I
    reserved:I""")
ADDRESSES = Layout("guid:8s port_num:B pad:B pkey:2s src_size:H dst_size:H src:128s dst:128s ibdev_index:I reserved:I")
PATHS = Layout("count:I pad:I flags:Q service:6s port:H gids:32s lids:4s flow_label:3s terms:17s alt_flags:Q alt:64s")
SERVICES = Layout("count:I pad:I first:176s second:176s")
QP_ATTR = Layout(f"""mask:I qp_state:I cur_qp_state:I path_mtu:I path_mig_state:I qkey:I rq_psn:I sq_psn:I
    dest_qp_num:I access:I {_address("av_")} {_address("alt_")} caps:20s pkey_index:H alt_pkey_index:H draining:H
    max_rd_atomic:B max_dest_rd_atomic:B min_rnr_timer:B port_num:B timeout:B retry_cnt:B rnr_retry:B
    alt_port:B alt_timeout:B reserved:5s""")
ANSWERS = {ADDR: ADDRESSES, PATH: PATHS, GID: ADDRESSES, SERVICE: SERVICES}


class Command(NamedTuple):
    number: int
    body: Layout
    response: Layout | None


COMMANDS = {
    name: Command(number, Layout(body), response)
    for number, (name, body, response) in enumerate(
        [
            ("CREATE_ID", "uid:Q response:Q ps:H qp_type:B reserved:5s", NUMBER),
            ("DESTROY_ID", "response:Q id:I reserved:I", REPORTED),
            ("BIND_IP", "unused:Q addr:28s id:I", None),
            ("RESOLVE_IP", "src:28s dst:28s id:I timeout:I", None),
            ("RESOLVE_ROUTE", "id:I timeout:I", None),
            ("QUERY_ROUTE", "response:Q id:I option:I", ROUTE),
            ("CONNECT", f"{_CONN} id:I reserved:I {_ECE}", None),
            ("LISTEN", "id:I backlog:I", None),
            ("ACCEPT", f"uid:Q {_CONN} id:I reserved:I {_ECE}", None),
            ("REJECT", "id:I data_len:B reason:B reserved:H data:256s", None),
            ("DISCONNECT", "id:I", None),
            ("INIT_QP_ATTR", "response:Q id:I qp_state:I", QP_ATTR),
            ("GET_EVENT", "response:Q", CONN_EVENT),
            ("GET_OPTION", "id:I", None),
            ("SET_OPTION", "optval:Q id:I level:I optname:I optlen:I", None),
            ("NOTIFY", "id:I event:I", None),
            ("JOIN_IP_MCAST", "response:Q uid:Q addr:28s id:I", NUMBER),
            ("LEAVE_MCAST", "response:Q id:I reserved:I", REPORTED),
            ("MIGRATE_ID", "response:Q id:I fd:I", REPORTED),
            ("QUERY", "response:Q id:I option:I", ADDRESSES),
            ("BIND", "id:I addr_size:H reserved:H addr:128s", None),
            ("RESOLVE_ADDR", "id:I timeout:I src_size:H dst_size:H reserved:I src:128s dst:128s", None),
            ("JOIN_MCAST", "response:Q uid:Q id:I addr_size:H join_flags:H addr:128s", NUMBER),
            ("RESOLVE_IB_SERVICE", "id:I reserved:I service:Q name:64s flags:I more_reserved:I", None),
            ("WRITE_CM_EVENT", "id:I reserved:I event:I status:i argument:Q rest:296s", None),
        ]
    )
}
# Each of these fields is by default the length of another.
_LENGTHS = {"data_len": "data", "addr_size": "addr", "src_size": "src", "dst_size": "dst"}


def packed_path(sgid: bytes, dgid: bytes, slid: int = 0, dlid: int = 0, life: int = LONG_TIMEWAIT - 1) -> bytes:
    """Returns a struct ib_path_rec_data: reversible, the default P_Key, 1,024 bytes and 10 Gb/s."""
    terms = struct.pack(">HHIxBHxxBBB7x", dlid, slid, 0 if dlid else 64, 0x80, 0xFFFF, 0x83, 0x83, 0x80 | life)
    return struct.pack("I12x", SOLE_PATH) + dgid + sgid + terms


@cache
def own_caller() -> Caller:
    return Caller()


class File:
    """An event channel. Closing it destroys its ids."""

    patience = PATIENCE

    def __init__(self, caller: Caller | None = None, *, blocking: bool = False) -> None:
        self.caller = caller or own_caller()
        flags = os.O_RDWR | (0 if blocking else os.O_NONBLOCK)
        self.fd = self.caller.call("open", self.caller.place(NODE.encode() + b"\0"), flags)
        # The cookies of the ids for datagrams and of their groups, whose events have another layout.
        self.datagram_uids: set[int] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def for_another_thread(self) -> Self:
        """Returns the same open file, with memory of its own for the calls."""
        twin = copy(self)
        twin.caller = Caller()
        return twin

    def close(self) -> None:
        if self.fd >= 0:
            self.caller.call("close", self.fd)
        self.fd = -1

    def attempt(
        self,
        command: str,
        *,
        header: Fields | None = None,
        count: int | None = None,
        mapped: int | None = None,
        value: bytes | None = None,
        **fields: Any,
    ) -> Fields:
        """Returns the response, with zero or the negative errno as "ret".

        `count` is what write() is told, `mapped` how many of the bytes exist, and `value` that of an option.
        """
        number, body, response = COMMANDS[command]
        if command == "QUERY":
            response = ANSWERS.get(fields.get("option", ADDR), ADDRESSES)
        usual = {name: len(fields[of]) for name, of in _LENGTHS.items() if of in fields and name in body.formats}
        room = response.size if response else 0
        answer = self.caller.place(UNTOUCHED * (room + 8))
        if response:
            usual["response"] = answer
        if value is not None:
            usual |= {"optval": self.caller.place(value), "optlen": len(value)}
        head = {"cmd": number, "in": body.size, "out": room} | (header or {})
        whole = struct.pack("IHH", *head.values()) + body.pack(usual | fields)
        at = self.caller.place(whole[:mapped], at_end=mapped is not None)
        count = len(whole) if count is None else count
        try:
            result = {"ret": self.caller.call("write", self.fd, at, count) - count}
        except OSError as error:
            result = {"ret": -(error.errno or 0)}
        raw = self.caller.peek(answer, room + 8)
        assert raw[room:] == UNTOUCHED * 8, f"{command} has written past its response"
        if not response or raw == UNTOUCHED * len(raw):
            return result
        if command == "GET_EVENT" and int.from_bytes(raw[:8], "little") in self.datagram_uids:
            response = UD_EVENT
        return result | response.unpack(raw)

    def errno(self, command: str, **fields: Any) -> int:
        return -int(self.attempt(command, **fields)["ret"])

    def call(self, command: str, **fields: Any) -> Fields:
        result = self.attempt(command, **fields)
        assert result["ret"] == 0, f"{command}: {os.strerror(-result['ret'])}"
        return result

    def poll(self, wait: float = 0) -> int:
        request = self.caller.place(struct.pack("ihh", self.fd, select.POLLIN | select.POLLRDNORM | select.POLLOUT, 0))
        self.caller.call("poll", request, 1, int(wait * 1000))
        return int.from_bytes(self.caller.peek(request + 6, 2), "little")

    def next_event(self) -> Fields:
        assert self.poll(self.patience), "no event came"
        return self.call("GET_EVENT")

    def expect(self, kind: str) -> Fields:
        """Returns the next event, which must be of this kind."""
        event = self.next_event()
        assert event["event"] == EVENTS[kind], f"expected {kind}, got {NAMES[event['event']]} {event['status']}"
        return event

    def drain(self) -> Iterator[Fields]:
        while self.poll():
            yield self.call("GET_EVENT")

    def create(self, host: Host = A, uid: int = 1, ps: int = PS_TCP, qp_type: int = 0) -> "End":
        """The id is in the namespace of `host`, unless another process makes the call."""
        if qp_type == 4:
            self.datagram_uids.add(uid)
        with host.entered():
            return End(self, self.call("CREATE_ID", uid=uid, ps=ps, qp_type=qp_type)["id"], uid)

    def bound(self, host: Host = A, at: bytes | None = None, **kind: int) -> "End":
        end = self.create(host, **kind)
        end.call("BIND", addr=at or address(host.ip, PORT))
        return end

    def listen(self, host: Host = B, at: bytes | None = None, backlog: int = 0, **kind: int) -> "End":
        listener = self.bound(host, at, **kind)
        listener.call("LISTEN", backlog=backlog)
        return listener

    def resolved(self, to: bytes | None = None, host: Host = A, source: bytes = b"", **kind: int) -> "End":
        end = self.create(host, **kind)
        end.errno("SET_OPTION", **option(ACK_TIMEOUT, bytes([LONG_TIMEWAIT])))
        end.call("RESOLVE_ADDR", src=source, dst=to or address(B.ip, PORT), timeout=10_000)
        self.expect("ADDR_RESOLVED")
        return end

    def routed(self, to: bytes | None = None, host: Host = A, source: bytes = b"", **kind: int) -> "End":
        end = self.resolved(to, host, source, **kind)
        end.call("RESOLVE_ROUTE", timeout=10_000)
        self.expect("ROUTE_RESOLVED")
        return end

    def next_request(self) -> "End":
        event = self.expect("CONNECT_REQUEST")
        return End(self, event["id"], event["uid"])


def option(name: tuple[int, int], value: bytes) -> Fields:
    return {"level": name[0], "optname": name[1], "value": value}


class End:
    """One id. That of a request has its listener's cookie."""

    def __init__(self, file: File, number: int, uid: int) -> None:
        self.file, self.number, self.uid = file, number, uid

    def attempt(self, command: str, **fields: Any) -> Fields:
        return self.file.attempt(command, **{"id": self.number} | fields)

    def call(self, command: str, **fields: Any) -> Fields:
        return self.file.call(command, id=self.number, **fields)

    def errno(self, command: str, **fields: Any) -> int:
        return -int(self.attempt(command, **fields)["ret"])

    def set(self, name: tuple[int, int], value: bytes) -> None:
        self.call("SET_OPTION", **option(name, value))

    def post(self, argument: int = 0) -> None:
        self.call("WRITE_CM_EVENT", event=EVENTS["USER"], argument=argument)

    def migrate(self, to: File) -> int:
        """Returns how many of its events have been read."""
        reported = to.call("MIGRATE_ID", id=self.number, fd=self.file.fd)["reported"]
        self.file = to
        return int(reported)

    def offer(self, **fields: Any) -> Fields:
        return {"valid": 1, "qp_num": MADE_UP_QPN + self.number % MADE_UP_QPN} | fields

    def connect(self, listener: "End", **fields: Any) -> "End":
        """Returns the passive end."""
        self.call("CONNECT", **self.offer(**fields))
        return listener.file.next_request()

    def accept(self, **fields: Any) -> None:
        self.call("ACCEPT", **self.offer(**{"uid": self.uid} | fields))

    def finish(self, passive: "End") -> None:
        """Completes a connection that has been accepted."""
        self.file.expect("CONNECT_RESPONSE")
        self.call("ACCEPT")
        passive.file.expect("ESTABLISHED")

    def join(self, listener: "End") -> "End":
        """Connects all the way, and returns the passive end."""
        passive = self.connect(listener)
        passive.accept()
        self.finish(passive)
        return passive
