# SPDX-License-Identifier: GPL-2.0
"""Nodes, waiting, limits, access, and devices and modules that come and go."""

import ctypes
import grp
import os
import select
import signal
import stat
from contextlib import ExitStack
from errno import EAGAIN, EBUSY, EHOSTUNREACH, EINTR, EINVAL, EMFILE, ENODEV, ENOMEM, ENOSPC, EOPNOTSUPP, EPERM
from pathlib import Path

from lib.caller import libc
from lib.cgroup import Cgroup
from lib.ktap import equal, includes
from lib.network import A, B, Host
from lib.peer import Peer
from lib.probe import Probe
from lib.sleepers import asleep_in
from lib.system import PROGRAMS, loaded_cm, sh, wait_until
from lib.ucm import CLASS, COMMANDS, Event, Ioctl, Write, errno_of, node, path
from lib.ucm_scenes import (
    REQ,
    SERVICE,
    SIDR_REQ,
    SPARE,
    connected,
    in_child,
    reload,
    rep_sent,
    req_sent,
    sidr_request,
)

from . import commands

SOAK = os.environ.get("SOAK") == "1"
ALL = 2**64 - 1
INTERFACES = (Ioctl, Write)
CAP_NET_RAW = 13


def test_node_and_class(caller, peer):
    equal(node(A), "/dev/infiniband/ucm0")
    status = os.stat(node(A))
    equal((stat.filemode(status.st_mode), status.st_uid, status.st_rdev), ("crw-------", 0, os.makedev(231, 224)))
    equal((CLASS / "abi_version").read_text(), "5\n")
    equal({stat.S_IMODE((CLASS / name).stat().st_mode) for name in ("abi_version", "ucm0/ibdev")}, {0o444})
    assert "231 infiniband_cm\n" in Path("/proc/devices").read_text()
    sh(f"rdma dev set {SPARE.device} name other")
    equal((CLASS / "ucm1/ibdev").read_text(), "other\n")
    sh(f"rdma dev set other name {SPARE.device}; modprobe siw; rdma link add siw0 type siw netdev lo")
    equal(sorted(entry.name for entry in CLASS.iterdir()), ["abi_version", "ucm0", "ucm1"])
    sh("rdma link del siw0; rmmod siw")


def test_udev_rule(caller, peer):
    """The guest has no udev daemon, so udevadm says what one would do. Debian's rules would only slow it."""
    said = sh(f"""exec unshare --mount sh -ec 'mount -t tmpfs rules /usr/lib/udev/rules.d
        cp /src/rust/scripts/package/90-rdma-ucm.rules /usr/lib/udev/rules.d; udevadm test {CLASS}/ucm1'""")
    assert f"rdma (gid={grp.getgrnam('rdma').gr_gid})" in said and "0660" in said, said


def sleeping_in_event(file, count=1):
    return asleep_in("ib_ucm", lambda: file.call("EVENT"), count)


def test_each_event_wakes_one_of_many_sleepers(caller, peer):
    for interface in INTERFACES:
        with interface(caller, blocking=True) as file:
            with sleeping_in_event(file, 4) as (futures, _):
                listener = file.listen(SERVICE)
                sent = {peer.request(SERVICE)["qpn"] for _ in futures}
                equal({future.result(60)["remote_qpn"] for future in futures}, sent)
            os.set_blocking(file.fd, False)
            equal((file.errno("EVENT"), file.destroy(listener)), (EAGAIN, 4))


def test_signals(caller, peer):
    signal.signal(signal.SIGUSR1, lambda *_: None)
    for interface in INTERFACES:
        with interface(caller, blocking=True) as file:
            signal.siginterrupt(signal.SIGUSR1, True)
            with sleeping_in_event(file) as ([future], [task]):
                libc.tgkill(os.getpid(), task, signal.SIGUSR1)
                equal(errno_of(future.result, 60), EINTR)
            signal.siginterrupt(signal.SIGUSR1, False)
            file.listen(SERVICE)
            with sleeping_in_event(file) as ([future], [task]):
                libc.tgkill(os.getpid(), task, signal.SIGUSR1)
                peer.request(SERVICE)
                equal(future.result(60)["event"], Event.REQ)


def test_close_with_everything_in_flight(caller, peer):
    with Ioctl(caller) as file, select.epoll() as watcher:
        watcher.register(file.fd, select.EPOLLIN)
        for scene in (connected, rep_sent, req_sent):
            scene(file, peer)
        file.call("SEND_SIDR_REQ", id=file.create(), **SIDR_REQ)
        peer.expect("sidr_req")
        file.listen(SERVICE)
        peer.request(SERVICE)
        equal(watcher.poll(60), [(file.fd, select.EPOLLIN)])
    told = sorted((message["kind"], message.get("reason")) for message in peer.sync())
    equal(told, [("dreq", None), ("rej", 4), ("rej", 28), ("rej", 28)])
    with Ioctl(caller) as file:
        file.listen(SERVICE)


def test_device_removal(caller, peer):
    """The connections loop back on the spare device, and the files stay open while it goes."""
    loop = {"primary_path": path(SPARE.ip, SPARE.ip)}
    with ExitStack() as stack:
        files = [stack.enter_context(interface(caller, SPARE, blocking=True)) for interface in INTERFACES]
        listening = stack.enter_context(Ioctl(caller, SPARE))
        listening.listen(SERVICE)
        sleepers = []
        for qpn, file in enumerate(files):
            file.call("SEND_REQ", id=(handle := file.create()), **REQ | loop | {"qpn": qpn})
            sleepers += stack.enter_context(sleeping_in_event(file, 2))[0]
        listening.expect(Event.REQ)
        SPARE.remove_device()
        equal([errno_of(sleeper.result, 60) for sleeper in sleepers], [ENODEV] * 4)
        equal((os.path.exists("/dev/infiniband/ucm1"), (CLASS / "ucm1").exists()), (False, False))
        SPARE.add_device()
        equal(node(SPARE), "/dev/infiniband/ucm1")
        for file in files:
            equal(file.poll(), select.POLLERR | select.POLLHUP)
            for command in COMMANDS:
                equal(file.errno(command, **{} if command in ("CREATE_ID", "EVENT") else {"id": handle}), ENODEV)
        equal(listening.errno("QUERY"), ENODEV)


def test_limits(caller, peer):
    reload("max_handles=6 max_requests=2")
    try:
        with Ioctl(caller) as file, Write(caller) as other:
            includes(file.call("QUERY"), max_handles=6, max_requests=2)
            file.listen(SERVICE)
            *_, dropped = (peer.request(SERVICE) for _ in range(3))
            also_dropped = sidr_request(peer)
            peer.expect_nothing()
            # A second listener's request shows that the first has been offered all of its own.
            other.listen(SERVICE + 1)
            peer.request(SERVICE + 1)
            other.expect(Event.REQ)
            peer.expect_nothing()

            spare = [file.create() for _ in range(3)]
            equal((file.errno("CREATE_ID"), other.errno("CREATE_ID")), (EMFILE, 0))
            file.expect(Event.REQ), file.expect(Event.REQ)
            peer.resend(dropped)
            peer.expect_nothing()
            equal(file.poll(0.3), 0)

            file.destroy(spare[0]), file.destroy(spare[1])
            peer.resend(dropped)
            includes(file.expect(Event.REQ), remote_qpn=dropped["qpn"])
            peer.resend(also_dropped)
            file.expect(Event.SIDR_REQ)
    finally:
        reload()


def test_masked_listeners_are_bounded(caller, peer):
    equal(sh(f"{PROGRAMS}/fill {node(A)} 2000 0xff"), "1024 handles: No space left on device\n")


if SOAK:

    def test_as_many_handles_as_are_promised(caller, peer):
        equal(sh(f"{PROGRAMS}/fill {node(A)} 65536", 1800), "65536 handles: Success\n")

    def test_listeners_in_the_gaps_of_a_mask_are_bounded(caller, peer):
        with Ioctl(caller) as file:
            gappy = {"service_id": 5 << 56, "service_mask": 0xFF << 56 | 1}
            *_, last = (file.listen(5 << 56 | odd) for odd in range(1, 2 * 4097, 2))
            equal(file.errno("LISTEN", id=file.create(), **gappy), ENOSPC)
            file.destroy(last)
            file.listen(**gappy)

    def test_nodes_beyond_the_fixed_numbers(caller, peer):
        more = [Host(f"more{index}", f"m{index}", "", "") for index in range(2, 33)]
        for host in more:
            sh(f"ip link add {host.link} type dummy")
            host.add_device()
        fixed, dynamic = (os.stat(node(host)).st_rdev for host in more[-2:])
        assert fixed == os.makedev(231, 255) and os.major(dynamic) != 231
        with Ioctl(caller, more[-1]) as file:
            file.create()
        for host in more:
            host.remove_device()


def test_memory_is_charged_to_the_opener(caller, peer):
    with (group := Cgroup()).entered():
        file = Ioctl(caller)
    with file:
        file.listen(SERVICE)
        before = group.usage()
        for _ in range(320):
            file.create()
        # An id of ib_cm alone has 1 KiB, and the rest of a handle twice that.
        assert group.usage() - before >= 320 * 3 << 10

        group.limit(0)
        cpus = os.sched_getaffinity(0)
        for cpu in cpus:
            os.sched_setaffinity(0, [cpu])
            equal(next(filter(None, (file.errno("CREATE_ID") for _ in range(300))), 0), ENOMEM)
        os.sched_setaffinity(0, cpus)
        req = peer.request(SERVICE)
        peer.expect_nothing()
        equal(file.poll(0.5), 0)
        assert not group.has_met_the_oom_killer()
        group.limit("max")
        peer.resend(req)
        file.expect(Event.REQ)


def drop_capability(number):
    header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    equal(libc.capget(header, sets), 0)
    sets[0] &= ~(1 << number)
    equal(libc.capset(header, sets), 0)


def test_reserved_services_need_cap_net_raw(caller, peer):
    def refused(file):
        handle = file.create()
        for service in (0x1_0000, 0x2_0001, 0x106_0001):
            equal(file.errno("SEND_REQ", id=handle, **REQ | {"service_id": service}), EPERM)
            equal(file.errno("SEND_SIDR_REQ", id=handle, **SIDR_REQ | {"service_id": service}), EPERM)
        file.call("SEND_SIDR_REQ", id=handle, **SIDR_REQ)

    def without_it():
        drop_capability(CAP_NET_RAW)
        for interface in INTERFACES:
            refused(interface(caller))

    def as_root_of_a_user_namespace():
        os.unshare(os.CLONE_NEWUSER)
        refused(file)

    with Ioctl(caller) as file:
        in_child(without_it)
        in_child(as_root_of_a_user_namespace)
        equal([(it["kind"], it["service"]) for it in peer.sync()], [("sidr_req", SERVICE)] * 3)
        includes(req_sent(file, peer, service_id=0x106_0001)[1], service=0x106_0001)


def test_paths_start_on_the_files_device(caller, peer):
    for interface in INTERFACES:
        with interface(caller, SPARE) as file:
            equal(file.errno("SEND_REQ", id=file.create(), **REQ), EINVAL)
            equal(file.errno("SEND_SIDR_REQ", id=file.create(), **SIDR_REQ), EINVAL)
            file.listen(SERVICE)
            peer.request(SERVICE)
            includes(peer.expect("rej"), reason=8)


def test_addresses_of_other_namespaces_are_out_of_reach(caller, peer):
    with B.entered():
        file = Ioctl(caller)
    with file:
        equal(file.errno("SEND_REQ", id=file.create(), **REQ), EINVAL)
        file.listen(SERVICE)
        peer.request(SERVICE)
        includes(peer.expect("rej"), reason=8)
        sidr_request(peer)
        includes(peer.expect("sidr_rep"), status=1)
        equal(file.poll(), 0)


def test_one_address_in_two_namespaces(caller, peer):
    """Only a path that has found its source gets as far as looking for its neighbour."""
    inner = Host(SPARE.device, "d0.5", SPARE.ip, SPARE.ip6, "v")
    sh("ip netns add v; ip link add link d0 name d0.5 type vlan id 5; ip link set d0.5 netns v")
    with inner.entered():
        file = Ioctl(caller, inner)
    with file:
        fields = SIDR_REQ | {"id": file.create(), "path": path(inner.ip, "10.77.0.1")}
        equal(file.errno("SEND_SIDR_REQ", **fields), EINVAL)
        inner.bring_up()
        inner.sh("ip route add prohibit 10.77.0.1")
        wait_until(lambda: file.errno("SEND_SIDR_REQ", **fields) != EINVAL, "the VLAN's address")
        equal(file.errno("SEND_SIDR_REQ", **fields | {"path": path(inner.ip, "10.0.9.99")}), EHOSTUNREACH)
    sh("ip -n v link del d0.5; ip netns del v")


def test_kernel_and_user_listeners_share_the_services(caller, peer):
    sh("modprobe cm_probe")
    with Probe() as probe, Ioctl(caller) as file:
        probe.listen(0x7001)
        equal(file.errno("LISTEN", id=file.create(), service_id=0x7001), EBUSY)
        equal(file.errno("LISTEN", id=file.create(), service_id=0x7000, service_mask=ALL ^ 0xFF), EBUSY)
        file.listen(0x7100, service_mask=ALL ^ 0xFF)
        equal(probe.create().errno("listen", service=0x7101), EBUSY)
    sh("rmmod cm_probe")


def test_on_the_c_ib_cm(caller, peer):
    stock = f"/lib/modules/{os.uname().release}/kernel/drivers/infiniband/core/ib_cm.ko*"
    sh(f"rmmod ib_ucm ib_cm; insmod {stock}; insmod $(modinfo -n ib_ucm)")
    try:
        equal(loaded_cm(), "c")
        with Ioctl(caller) as file:
            equal(file.call("QUERY").get("features"), None)
            equal(file.errno("LISTEN", id=file.create(), service_id=0x7100, service_mask=ALL ^ 0xFF), EOPNOTSUPP)
            commands.test_passive_side(file, peer)
            active, _ = connected(file, peer)
            equal(file.errno("NOTIFY", id=active, event=6), EOPNOTSUPP)
            equal(file.errno("SEND_APR", id=active), EOPNOTSUPP)
            equal(file.errno("SEND_REJ", id=req_sent(file, peer)[0]), EOPNOTSUPP)
            # This module passes on a length that is beyond the field.
            peer.answer(req_sent(file, peer)[1], "rej", info_len=127, info=b"i" * 72, data=b"d" * 148)
            includes(file.expect(Event.REJ), info=b"i" * 72, data=b"d" * 148)
    finally:
        sh("rmmod ib_ucm ib_cm; modprobe ib_ucm")


def test_ipv6(caller, peer):
    with Peer(B.ip6) as peer, Write(caller) as file:
        connected(file, peer, primary_path=path(A.ip6, B.ip6))
        rep_sent(file, peer)
