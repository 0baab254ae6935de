# SPDX-License-Identifier: GPL-2.0
"""Failures whose errno points at the wrong end. Each test demands all the causes, and so no other."""

import time
from contextlib import contextmanager
from errno import EINVAL, ENETUNREACH, ENODEV

from lib import storage, tool
from lib.kernel_log import KernelLog
from lib.ktap import equal, includes
from lib.network import A, B, W
from lib.probe import Probe, path
from lib.rdma import Event, QpState, RdmaProbe, address
from lib.rdma_scenes import SILENT, carry_on, connection, hang_up
from lib.system import running, sh, stock, wait_until

from .scenery import AS_NOBODY, NOBODY, causes_at, link_down, route, run


def hasty(probe, to, timeout=14, retries=1):
    end = probe.create()
    end.call("set_ack_timeout", value=8)
    end.call("set_cm_timeout", timeout=timeout, retries=retries)
    end.resolve_addr(to)
    end.resolve_route()
    return end


def time_out(end):
    end.call("connect", qp_num=1)
    end.expect(Event.UNREACHABLE)


def test_peers_link_is_down(probe):
    end = hasty(probe, address(B.ip, 1400))
    with link_down(B):
        time_out(end)
    equal(causes_at(":1400"), {"our link a0 has no carrier"})


def test_peer_behind_a_switch_is_down(probe):
    """Its entry in the neighbour table fails, which is no new address."""
    A.pin_neighbour(SILENT, B.mac)
    end = hasty(probe, address(SILENT, 1401))
    sh(f"ip neigh del {SILENT} dev {A.link}")
    time_out(end)
    equal(causes_at(":1401"), {"the next hop does not answer ARP or ND"})


def test_our_link_is_down(probe):
    routed, resolved = probe.routed(address(B.ip, 1402)), probe.resolved(address(B.ip, 1403))
    with link_down(A):
        equal(probe.create().errno("resolve_addr", dst=address(B.ip, 1404)), ENETUNREACH)
        equal(probe.create().errno("resolve_addr", dst=address(B.ip6, 1405)), ENETUNREACH)
        resolved.resolve_route()
        for end in routed, resolved:
            if not end.errno("connect", qp_num=1):
                end.call("destroy")
    for port in 1402, 1403, 1404:
        equal({it.removeprefix("gave up after T: ") for it in causes_at(f":{port}")}, {"our link a0 is down"})
    # Its IPv6 addresses have gone with it.
    equal(causes_at(":1405"), {"our link a0 is down, and no other leads to the peer"})


@contextmanager
def qp1_in_error():
    """rxe fails it when its link goes down, and only our ib_cm brings it back."""
    with stock("ib_cm", users="rdma_ucm rdma_probe cm_probe ib_ucm rdma_cm"):
        with link_down(A):
            pass
        yield


def test_our_qp1_is_in_error():
    with qp1_in_error(), RdmaProbe() as probe:
        end = probe.routed(address(B.ip, 1407))
        if not end.errno("connect", qp_num=1):
            end.call("destroy")
        equal({it.removeprefix("gave up after T: ") for it in causes_at(":1407")}, {"our QP1 is in error"})
        status, said = run("check")
        assert status == 1 and f"{A.device}/1: our QP1 is in error" in said, said


def test_server_never_accepts(probe):
    active, passive = connection(probe, "requested", port=1408)
    tool.row("connections", remote=f"{B.ip}:1408", state="MRA_REQ_RCVD")
    active.call("destroy")
    passive.expect(Event.REJECTED)
    unanswered = "gave up after T: the peer acknowledges, but its application has not answered"
    equal(causes_at("--peer :1408"), {unanswered})
    equal(causes_at("--local :1408"), {"the client gave up before our application accepted"})
    connection(probe, "requested", host=W, qps=True, port=1409)[0].call("disconnect")
    equal(causes_at("--peer :1409"), {"gave up after T: the peer has not answered the request"})


def test_users_of_ib_cm_give_up(_probe):
    with Probe() as probe:
        listener, active = probe.listen(0x1410, B), probe.create()
        active.call("req", service=0x1410, **path(A.ip, B.ip))
        listener.next_request()
        active.call("destroy")
        wait_until(lambda: len(tool.rows("failures", module="cm_probe")) >= 2, "both ends")
    causes = causes_at("--process cm_probe")
    causes.discard("no listener on service 0xabcd0000abcd")
    equal(causes, {"gave up after T: peer silent after N tries", "the client gave up before our application accepted"})


def test_qp_runs_out_of_retries(probe):
    listener = probe.listen(B, address(B.ip, 1411))
    active = probe.create()
    active.call("set_ack_timeout", value=8)
    active.resolve_addr(address(B.ip, 1411))
    active.resolve_route()
    passive = active.with_qp().connect(listener, retry_count=1).with_qp()
    passive.accept()
    active.finish(passive)
    assert "cause" not in tool.row("connections", remote=f"{B.ip}:1411")
    passive.call("destroy_qp")
    active.call("post_send")
    wait_until(lambda: active.call("query_qp")["qp_state"] == QpState.ERR, "the retries to run out")
    includes(tool.row("connections", remote=f"{B.ip}:1411"), state="ESTABLISHED", cause="QP in error")
    assert sh("rdma-cm connections --peer :1411").endswith("  QP in error\n")


def test_nvme_gives_up_on_a_black_hole():
    connect = f"echo transport=rdma,traddr={B.ip},trsvcid=1412,nqn={storage.NQN} >/dev/nvme-fabrics"
    with B.losing(100):
        sh(f"modprobe nvme_rdma; ! timeout 3 sh -c '{connect}'")
    sh("rmmod nvme_rdma")
    equal(causes_at(":1412"), {"gave up after T: peer silent after N tries"})
    includes(tool.row("failures", remote=f"{B.ip}:1412"), module="nvme_rdma")


def test_owner_hangs_up_on_a_black_hole(probe):
    """As nvme_rdma does with a path that has failed. It never sees a timeout."""
    listener = probe.listen(B, address(B.ip, 1423))
    answered, lost = (carry_on(hasty(probe, address(B.ip, 1423), 17, 15), listener, "established") for _ in "12")
    hang_up(*answered)
    answered[0].call("destroy")
    with B.losing(100):
        lost[0].call("disconnect")
        lost[0].call("destroy")
        equal(causes_at("--peer :1423"), {"we hung up, and the peer has not answered"})
        time.sleep(1.5)
    equal(tool.row("failures", remote=f"{B.ip}:1423")["count"], 1)


def test_owner_gives_up_on_the_address(probe):
    end = probe.create()
    end.call("resolve_addr", dst=address("10.0.0.98", 1413), timeout_ms=60_000)
    time.sleep(0.2)
    end.call("destroy")
    equal(causes_at(":1413"), {"gave up after T: the next hop does not answer ARP or ND"})


def test_routes_that_drop(probe):
    for port, kind in enumerate(("blackhole", "unreachable", "prohibit"), 1414):
        for peer in "192.0.2.7", "2001:db8::7":
            with route(f"{kind} {peer}"):
                errno = probe.create().errno("resolve_addr", dst=address(peer, port))
            assert errno and (kind != "blackhole" or errno == EINVAL), errno
        equal(causes_at(f":{port}"), {f"our route to the peer is of type {kind}"})


def test_loopback(probe):
    for peer in "127.0.0.1", "::1":
        equal(probe.resolved(address(peer, 1417)).errno("resolve_route"), ENODEV)
    equal(causes_at(":1417"), {"a loopback address has no GID"})


def test_removal_names_whom_it_waits_for(probe):
    listener = probe.listen(W, address(W.ip, 1418))
    with KernelLog() as log, running(f"rdma link del {W.device}") as removal:
        said = log.wait_for(f"rdma_cm: the removal of {W.device} waits for ")
        listener.call("destroy")
        removal.wait()
    W.add_device()
    equal(said, f"[rdma_probe] to destroy its id at {W.ip}:1418")


def test_failures_merge_however_they_interleave(probe):
    end = probe.create()
    for _ in range(3):
        for peer in range(1, 41):
            equal(end.errno("resolve_addr", dst=address(f"192.0.2.{peer}", 1419)), ENETUNREACH)
    equal([it["count"] for it in tool.report("failures :1419")["failures"]], [3] * 40)


def test_nobody_pushes_out_anothers_history(probe):
    probe.create().errno("bind", addr=address("10.7.0.1", 1421))
    probe.create(B).errno("bind", addr=address("10.7.0.2", 1421))
    sh("chmod 666 /dev/infiniband/*")
    for host in A, B:
        sh(host.command(f"{AS_NOBODY} python3 -m system.diagnosis.flood 280"))
    equal(len(tool.report("failures :1421")["failures"]), 2)
    equal(len(tool.rows("failures", uid=NOBODY, kind="no_such_address")), 2 * 256)


def test_refused_requests_push_out_nobodys_history(probe):
    probe.create(B).errno("bind", addr=address("10.7.0.2", 1422))
    ends = [probe.routed(address(B.ip, port)) for port in range(30000, 30260)]
    for end in ends:
        end.call("connect", qp_num=1)
        end.expect(Event.REJECTED)
    equal(len(tool.report("failures :1422")["failures"]), 1)


def test_a_user_cannot_take_all_histories(_probe):
    """Each flood is in a namespace of its own."""
    sh("chmod 666 /dev/infiniband/*")
    user = "setpriv --reuid 1001 --regid 1001 --clear-groups"
    sh(f"{user} unshare --user --map-root-user python3 -m system.diagnosis.flood 1 20")
    equal(len(tool.rows("failures", uid=1001)), 16)
