# SPDX-License-Identifier: GPL-2.0
"""What programs do, with a look at the ids after each step."""

import random
import struct

from lib import ucma
from lib.cables import switch
from lib.hca import A1, B1, table_of
from lib.network import A, B
from lib.rdma import PORT, PS_IB, PS_IPOIB, PS_TCP, PS_UDP, UD, address

from .lives import ASKED, GRANTED, Life, look


def test_lives(stage):
    for on, kind in (
        ("rxe", {}),
        ("rxe", dict(ipv6=True)),
        ("rxe", dict(datagrams=True)),
        ("siw", {}),
        ("hca", {}),
        ("hca", dict(datagrams=True)),
    ):
        with stage(*kind, on=on) as play:
            life = Life(play, on, **kind)
            for _, end in life.stages():
                look(end)
            for end in (life.active, life.passive, life.listener):
                end.call("DESTROY_ID")


def test_life_of_a_32_bit_program(stage):
    """It is another process, and so stays on host A."""
    with stage(on="hca", bits=32) as play:
        for _, end in Life(play, "hca").stages():
            look(end)


def test_only_a_native_address_chooses_its_qkey(stage):
    for on in ("rxe", "hca"):
        with stage(on=on) as play:
            Life(play, on, datagrams=True).until("requested").accept(qkey=0x77, **GRANTED)


def test_rejections(stage):
    for kind in ({}, dict(datagrams=True)):
        for reason in (0, 28, 35):
            with stage(*kind, reason) as play:
                Life(play, "rxe", **kind).until("requested").call("REJECT", reason=reason, data=b"r" * 136)
    with stage("of a reply") as play:
        Life(play, "rxe").until("answered").call("REJECT", data=b"changed my mind")
    with stage("before the reply is read") as play:
        life = Life(play, "rxe")
        life.until("requested").accept(**GRANTED)
        life.passive.call("DESTROY_ID")
    with stage("before the accept") as play:
        life = Life(play, "rxe")
        life.until("connecting").call("DESTROY_ID")
        life.passive.attempt("ACCEPT", **life.passive.offer(**GRANTED))
    with stage("too much data") as play:
        life = Life(play, "rxe")
        active = life.until("routed")
        active.attempt("CONNECT", **active.offer(data=b"d" * 57))
        passive = active.connect(life.listener, data=b"d" * 56, qp_num=0xFF900001)
        passive.attempt("ACCEPT", **passive.offer(uid=3, data=b"d" * 197))
    with stage("no listener") as play:
        active = play.open().routed()
        active.call("CONNECT", **active.offer())


def test_older_libraries_have_no_vendor_options(stage):
    for cut in (8, 4, 9):
        with stage(cut) as play:
            life = Life(play, "rxe")
            active = life.until("routed")
            size = ucma.COMMANDS["CONNECT"].body.size - cut
            if not active.errno("CONNECT", header={"in": size}, mapped=8 + size, **active.offer(**ASKED)):
                passive = life.server.next_request()
                passive.call("ACCEPT", header={"in": size + 8}, mapped=16 + size, **passive.offer(**GRANTED))


def test_port_spaces(stage):
    for space in (PS_TCP, PS_UDP, PS_IPOIB, PS_IB, 0, 0x107):
        with stage(space) as play:
            file = play.open()
            for qp_type in (0, 2, 3, 4, 9, 200):
                if not (made := file.attempt("CREATE_ID", uid=1, ps=space, qp_type=qp_type))["ret"]:
                    end = ucma.End(file, made["id"], 1)
                    end.attempt("SET_OPTION", **ucma.option(ucma.ACK_TIMEOUT, b"\1"))
                    end.attempt("BIND_IP", addr=address(A.ip))
                    end.attempt("INIT_QP_ATTR", qp_state=1)


def test_no_events_without_a_cookie(stage):
    with stage("resolving") as play:
        end = play.open().create(uid=0)
        end.call("RESOLVE_IP", dst=address(B.ip, PORT), timeout=1000)
        end.call("RESOLVE_ROUTE", timeout=1000)
        end.attempt("WRITE_CM_EVENT", event=ucma.EVENTS["USER"])
        look(end)
    with stage("listening and accepting") as play:
        client, server = play.open(), play.open()
        active = client.routed()
        passive = active.connect(server.listen(uid=0))
        passive.accept()
        client.expect("CONNECT_RESPONSE")
        active.call("ACCEPT")
        active.call("DISCONNECT")


def test_nothing_is_read_until_the_end(stage):
    with stage() as play:
        client, server = play.open(), play.open()
        listener, active = server.listen(), client.create()
        active.set(ucma.ACK_TIMEOUT, b"\x19")
        active.call("RESOLVE_IP", dst=address(B.ip, PORT), timeout=1000)
        active.post(1)
        active.call("RESOLVE_ROUTE", timeout=1000)
        passive = active.connect(listener, **ASKED)
        passive.accept(**GRANTED)
        active.post(2)
        active.call("ACCEPT")
        passive.post(3)
        passive.call("DISCONNECT")
        active.call("DISCONNECT")
        active.post(4)


def test_multicast(stage):
    groups = address("239.1.2.3"), address("239.1.2.4")
    for read in (False, True):
        with stage("read" if read else "unread") as play:
            file, other = play.open(), play.open()
            file.datagram_uids |= {5, 6}
            other.datagram_uids = file.datagram_uids
            end = file.bound(A, address(A.ip), **UD)
            first, second = (end.call("JOIN_MCAST", uid=5 + n, addr=it)["id"] for n, it in enumerate(groups))
            end.post()
            if read:
                play.drain()
            other.attempt("LEAVE_MCAST", id=first)
            file.call("LEAVE_MCAST", id=first)
            file.attempt("LEAVE_MCAST", id=first)
            end.migrate(other)
            play.drain()
            file.attempt("LEAVE_MCAST", id=second)
            play.note("joined", [it in A.sh("ip maddress") for it in ("239.1.2.3", "239.1.2.4")])
            end.call("DESTROY_ID")
            other.attempt("LEAVE_MCAST", id=second)


def test_routes_from_the_subnet_administrator(stage):
    with stage(on="hca") as play:
        look(play.open().routed(B1.address(PS_TCP << 16 | PORT), source=A1.address(PS_TCP << 16)))


def test_services(stage):
    record = struct.pack("!Q16sH2x", 77, B1.gid, 0xFFFF)
    record += random.Random(1).randbytes(176 - len(record))
    with stage(on="hca") as play:
        end = play.open().bound(A, A1.address(PS_TCP << 16))
        switch().drop("service_record")
        end.call("RESOLVE_IB_SERVICE", service=77, name=b"n" * 64, flags=3)
        play.note("question", play.mads[-1].raw[48:])
        switch().replay(table_of(play.mads[-1], record))
        end.file.expect("ADDRINFO_RESOLVED")
        for room in (7, 8, 183, 184, 360):
            end.attempt("QUERY", option=ucma.SERVICE, header={"out": room})
            # The C manager leaves two bytes of the record as they were on the heap.
            if found := play.steps[-1][1].pop("first", None):
                play.note("service", found[:26] + found[28:])
        end.call("QUERY", option=ucma.ADDR)
        end.call("RESOLVE_ROUTE", timeout=1000)
