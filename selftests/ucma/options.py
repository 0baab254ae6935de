# SPDX-License-Identifier: GPL-2.0
"""The options of rdma_user_cm_ext.h."""

import subprocess
from errno import EINVAL, ENOSYS, EOPNOTSUPP

from lib import tool, ucma
from lib.hca import A1, A2, B1, B2, Switch
from lib.ktap import equal, includes
from lib.network import A, B
from lib.peer import Peer
from lib.rdma import PORT, PS_TCP, QpState
from lib.system import PATIENCE, PROGRAMS, parameters, stock
from lib.ucma import ALT_PATH, CM_TIMEOUT, option

from .scenes import accepted

UNSUPPORTED, PATH_MIG = 2, 6
PRIMARY = ucma.packed_path(A1.gid, B1.gid, A1.lid, B1.lid)
ALTERNATE = ucma.packed_path(A2.gid, B2.gid, A2.lid, B2.lid)


def requests_of_the_sample(peer, response_timeout, retries):
    sample = [f"{PROGRAMS}/rdmacm_timeout", B.ip, str(PORT), str(response_timeout), str(retries)]
    ran = subprocess.run(sample, capture_output=True, text=True, timeout=PATIENCE)
    equal((ran.returncode, ran.stderr), (1, "rdmacm_timeout: cannot connect: Connection timed out\n"))
    requests = [it for it in peer.sync() if it["kind"] == "req"]
    includes(requests[0], remote_timeout=response_timeout, cm_retries=retries)
    return len(requests)


def test_librdmacm_program_sets_its_timeout():
    with Peer() as peer:
        equal([requests_of_the_sample(peer, 14, retries) for retries in (0, 3)], [1, 4])
        assert tool.rows("failures", cause="peer silent after 4 tries", process="rdmacm_timeout")
        with parameters("ib_cm", early_resend=1):
            equal(requests_of_the_sample(peer, 14, 0), 1)
            print(f"# with early resends, 3 retries make {requests_of_the_sample(peer, 14, 3)} requests")


def test_listener_passes_its_timeout_on():
    with Peer() as peer, ucma.File() as file:
        listener = file.listen(A)
        for value in (b"\x20\0", b"\0\x10", b"", b"\1", b"\1\1\1\1"):
            equal(listener.errno("SET_OPTION", **option(CM_TIMEOUT, value)), EINVAL)
        listener.set(CM_TIMEOUT, bytes([16, 2]))
        accepted(listener, peer, ack_timeout=10)
        file.expect("UNREACHABLE")
        equal([it["kind"] for it in peer.sync()].count("rep"), 2)


def routed(file):
    active = file.resolved(B1.address(PS_TCP << 16 | PORT), source=A1.address(PS_TCP << 16))
    active.set(ucma.IB_PATH, PRIMARY)
    file.expect("ROUTE_RESOLVED")
    return active


def test_alternate_path_in_the_request():
    with Switch() as switch, ucma.File() as client, ucma.File() as server:
        listener, active = server.listen(A, B1.address(PS_TCP << 16 | PORT)), routed(client)
        for value in (ALTERNATE[:-1], ALTERNATE * 2, ucma.packed_path(B2.gid, A2.gid)):
            equal(active.errno("SET_OPTION", **option(ALT_PATH, value)), EINVAL)
        active.set(ALT_PATH, ALTERNATE)
        passive = active.join(listener)
        includes(active.call("QUERY_ROUTE"), num_paths=2, alt_gids=B2.gid + A2.gid)
        includes(passive.call("QUERY_ROUTE"), num_paths=2, alt_gids=A2.gid + B2.gid)
        includes(active.call("INIT_QP_ATTR", qp_state=QpState.RTR), alt_dlid=B2.lid, alt_port=2)
        active.call("NOTIFY", event=PATH_MIG)
        active.call("DISCONNECT")
        equal(switch.expect("dreq").route, (A2.lid, B2.lid))
        server.expect("DISCONNECTED")


def test_alternate_path_of_an_established_connection():
    with ucma.File() as client, ucma.File() as server:
        listener, active = server.listen(A, B1.address(PS_TCP << 16 | PORT)), routed(client)
        passive = active.join(listener)
        active.set(ALT_PATH, ALTERNATE)
        includes(client.expect("ALT_PATH_ERROR"), status=UNSUPPORTED)
        passive.set(ALT_PATH, b"")
        active.set(ALT_PATH, ALTERNATE)
        for end, far in ((active, B2), (passive, A2)):
            includes(end.file.expect("ALT_PATH_LOADED"), id=end.number, status=0)
            includes(end.call("INIT_QP_ATTR", qp_state=QpState.RTS), alt_dlid=far.lid)
        equal(client.routed().errno("SET_OPTION", **option(ALT_PATH, ALTERNATE)), EOPNOTSUPP)


def test_options_among_the_c_modules():
    for twin, errno in (("rdma_ucm", ENOSYS), ("rdma_cm", EOPNOTSUPP)):
        with stock(twin, users="rdma_ucm"), ucma.File() as file:
            for name, value in ((CM_TIMEOUT, b"\1\1"), (ALT_PATH, b"")):
                equal(file.create().errno("SET_OPTION", **option(name, value)), errno)
