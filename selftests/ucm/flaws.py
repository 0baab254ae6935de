# SPDX-License-Identifier: GPL-2.0
"""The flaws for which Linux removed its ib_ucm. Those of limits, removal and access are in system.py."""

import threading
from concurrent.futures import ThreadPoolExecutor
from errno import EAGAIN, EBUSY, EFAULT, EHOSTUNREACH, EINVAL, ENETUNREACH, ENOENT, ENOMEM

from lib.caller import NOWHERE
from lib.ktap import equal, includes
from lib.network import A, B, gid
from lib.system import failing_allocations, wait_until
from lib.ucm import COMMANDS, Event, Ioctl, Write, errno_of, path
from lib.ucm_abi import SIZES
from lib.ucm_scenes import A_TO_B, QPN, REQ, SERVICE, SIDR_REQ, connected, rep_rcvd, req_rcvd, req_sent, sidr_request

ALL = 2**64 - 1


def without_room(file, command):
    """Makes a call whose outputs cannot be written."""
    if isinstance(file, Write):
        return file.errno(command, response=NOWHERE)
    return errno_of(file.raw, command, file.caller.read_only(file.caller.place(file.encode(command))))


def test_short_structures(file, peer):
    with Write(file.caller) as file:
        for command, (_, body, _) in COMMANDS.items():
            equal((command, file.errno(command, header={"in": SIZES[f"ib_ucm_{body}"] - 1})), (command, EINVAL))


def test_failed_create_leaves_nothing(file, peer):
    before = file.create()
    equal(without_room(file, "CREATE_ID"), EFAULT)
    equal(file.create(), before + 2)
    equal(file.errno("DESTROY_ID", id=before + 1), ENOENT)


def test_failed_fetches_make_no_handle(file, peer):
    listener = file.listen(SERVICE)
    peer.request(SERVICE)
    assert file.poll(60)
    for _ in range(3):
        equal(without_room(file, "EVENT"), EFAULT)
        equal(file.errno("DESTROY_ID", id=listener + 1), ENOENT)
    equal(file.expect(Event.REQ)["id"], listener + 1)
    equal((file.create(), file.errno("EVENT"), file.destroy(listener)), (listener + 2, EAGAIN, 1))
    peer.expect_nothing()


def test_events_of_an_unfetched_request_are_its_own(file, peer):
    listener = file.listen(SERVICE, 7)
    req = peer.request(SERVICE)
    assert file.poll(60)
    peer.withdraw(req)
    peer.sync()
    passive = file.expect(Event.REQ, new_uid=8)["id"]
    if isinstance(file, Write):
        equal((file.poll(0.3), file.errno("EVENT")), (0, EAGAIN))
        equal(file.errno("SEND_REQ", id=passive, **REQ), EINVAL)
        equal(file.errno("SEND_REP", id=passive, uid=8), EINVAL)
    includes(file.expect(Event.REJ), id=passive, uid=8, status=4)
    equal((file.destroy(listener), file.destroy(passive)), (1, 1))


def test_commands_on_a_handle_take_turns(file, peer):
    together = threading.Barrier(4)

    def connect(handle):
        together.wait()
        return file.errno("SEND_REQ", id=handle, **REQ)

    with ThreadPoolExecutor(4) as threads:
        for _ in range(5):
            equal(sorted(threads.map(connect, [file.create()] * 4)), [0, EINVAL, EINVAL, EINVAL])
    equal([message["kind"] for message in peer.sync()], ["req"] * 5)

    active, _ = rep_rcvd(file, peer)
    equal(file.errno("SEND_SIDR_REQ", id=active, **SIDR_REQ | {"path": path(A.ip, A.ip), "service_id": 1}), EINVAL)
    includes(file.call("ATTR_ID", id=active), service_id=SERVICE)
    file.call("SEND_RTU", id=active)
    peer.expect("rtu")


def test_missing_and_unusable_paths(file, peer):
    handle = file.create()
    equal(file.errno("SEND_REQ", id=handle, qp_type=2), EINVAL)
    equal([file.errno(command, id=handle) for command in ("SEND_LAP", "SEND_SIDR_REQ")], [EINVAL] * 2)
    for source, destination, errno in (
        ("10.0.0.7", B.ip, EINVAL),
        (A.ip, B.ip6, EINVAL),
        (A.ip, "224.0.0.1", EINVAL),
        (A.ip, "0.0.0.0", EINVAL),
        (A.ip6, "fd77::1", ENETUNREACH),
        (A.ip, "10.0.0.99", EHOSTUNREACH),
    ):
        got = file.errno("SEND_REQ", id=handle, **REQ | {"primary_path": path(source, destination)})
        equal((source, destination, got), (source, destination, errno))
    equal(file.errno("SEND_REQ", id=handle, **REQ | {"primary_path": A_TO_B | {"pkey": 0x8001}}), EINVAL)
    for differing in ({}, {"mtu": 2}, {"pkey": 0x7FFF}):
        equal(file.errno("SEND_REQ", id=handle, **REQ, alternate_path=A_TO_B | differing), EINVAL)
    equal(list(file.call("ATTR_ID", id=handle)), ["local_id"])
    peer.expect_nothing()


def test_values_out_of_range(file, peer):
    idle, (passive, _), (established, _) = file.create(), req_rcvd(file, peer), connected(file, peer)
    confirming, _ = rep_rcvd(file, peer)
    file.listen(SERVICE)
    sidr_request(peer)
    resolving = file.expect(Event.SIDR_REQ)["id"]
    bad_paths = ({"mtu": 0}, {"mtu": 8}, {"mtu": 0x103}, {"sl": 16}, {"rate": 64}, {"packet_life_time": 64})
    bad_req = [{"primary_path": A_TO_B | bad} for bad in bad_paths]
    bad_req += [{"qp_type": bad} for bad in (0, 4, 10)] + [{"qpn": 1 << 24}, {"data": bytes(93)}]
    bad_req += [{"remote_cm_response_timeout": 32}, {"local_cm_response_timeout": 32}]
    bad_rep = [{"qpn": 1 << 24}, {"data": bytes(197)}]
    wide = {"psn": 1 << 24, "rnr_retry_count": 8, "flow_control": 2, "srq": 2}
    wide_req, wide_rep = wide | {"retry_count": 8, "max_cm_retries": 16}, wide | {"failover_accepted": 4}
    if isinstance(file, Ioctl):
        bad_req += [dict([it]) for it in wide_req.items()]
        bad_rep += [dict([it]) for it in wide_rep.items()]
        equal(file.errno("SEND_MRA", id=passive, service_timeout=32), EINVAL)
    else:
        bad_req += [{"peer_to_peer": 1}, {"qp_type": 0x102}]

    for command, handle, usual, cases in (
        ("SEND_REQ", idle, REQ, bad_req),
        ("SEND_REP", passive, {}, bad_rep),
        ("SEND_REJ", passive, {}, [{"status": 1 << 16}, {"data": bytes(149)}, {"info": bytes(73)}]),
        ("SEND_RTU", confirming, {}, [{"data": bytes(225)}]),
        ("SEND_DREQ", established, {}, [{"data": bytes(221)}]),
        ("SEND_APR", established, {}, [{"status": 14}, {"info": bytes(73)}]),
        ("SEND_SIDR_REQ", idle, SIDR_REQ, [{"data": bytes(217)}]),
        ("SEND_SIDR_REP", resolving, {}, [{"status": 6}, {"qpn": 1 << 24}, {"data": bytes(137)}, {"info": bytes(73)}]),
        ("INIT_QP_ATTR", established, {}, [{"qp_state": 0}, {"qp_state": 4}]),
    ):
        for case in cases:
            equal((command, case, file.errno(command, id=handle, **usual | case)), (command, case, EINVAL))
    peer.expect_nothing()

    if isinstance(file, Write):
        file.call("SEND_REQ", id=idle, **REQ | {name: value | 1 for name, value in wide_req.items()})
        includes(peer.expect("req"), **dict.fromkeys([*wide, "retry_count", "cm_retries"], 1))
        file.call("SEND_REP", id=passive, **{name: value | 1 for name, value in wide_rep.items()})
        includes(peer.expect("rep"), **dict.fromkeys(wide_rep, 1))


def test_unused_output_is_zero(file, peer):
    active, _ = connected(file, peer)
    includes(file.call("INIT_QP_ATTR", id=active, qp_state=2)["ah_attr"]["grh"], dgid=gid(B.ip))
    equal(
        file.call("INIT_QP_ATTR", id=active, qp_state=1),
        dict(qp_attr_mask=0x39, qp_state=1, qp_access_flags=2, port_num=1),
    )


def test_information_beyond_its_field(file, peer):
    """Our ib_cm drops such a message. For the cap, see system.py's test with the C module."""
    _, req = req_sent(file, peer)
    with A.counting("rx_dropped/malformed"):
        peer.answer(req, "rej", info_len=127)
    equal(file.poll(), 0)


def test_no_event_is_lost_without_memory(file, peer):
    active, rtu = connected(file, peer, primary_path=A_TO_B | {"packet_life_time": 8}, remote_cm_response_timeout=24)
    file.listen(SERVICE)
    with failing_allocations("ib_ucm") as failures:
        equal(file.errno("CREATE_ID"), ENOMEM)
        before = failures()
        req = peer.request(SERVICE)
        wait_until(lambda: failures() > before, "the request to find no memory")
        peer.answer(rtu, "dreq", qpn=QPN)
        includes(file.expect(Event.DREQ), id=active)
        peer.answer(rtu, "drep")
        includes(file.expect(Event.DREP), id=active)
        includes(file.expect(Event.TIMEWAIT_EXIT), id=active)
    peer.expect_nothing()
    peer.resend(req)
    file.expect(Event.REQ)


def test_unfetched_events_limit_reuse(file, peer):
    active, req = req_sent(file, peer)
    peer.answer(req, "rej")
    assert file.poll(60)
    equal(file.errno("SEND_REQ", id=active, **REQ), EBUSY)
    file.expect(Event.REJ)
    file.call("SEND_REQ", id=active, **REQ)
    peer.answer(peer.expect("req"), "rej")
    assert file.poll(60)
    equal((file.destroy(active), file.poll()), (1, 0))


def test_reserved_services_cannot_be_listened_on(file, peer):
    handle = file.create()
    for service in (0x1_0000, 0x1_FFFF, 0x2_0000, 0x2_FFFF, 0x100_0000, 0x106_1234, 0x1FF_FFFF):
        for mask in (0, ALL):
            equal(file.errno("LISTEN", id=handle, service_id=service, service_mask=mask), EINVAL)
    for service, mask in ((0, ALL << 32 & ALL), (0, ALL ^ 0x100_0000), (0x1234, ALL ^ 0x1_0000), (1, 1)):
        equal(file.errno("LISTEN", id=handle, service_id=service, service_mask=mask), EINVAL)
    for service in (0xFFFF, 0x3_0000, 0xFF_FFFF, 0x200_0000, 0x1_0100_0000):
        file.listen(service)
