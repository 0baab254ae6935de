# SPDX-License-Identifier: GPL-2.0
"""Devices, links and neighbours that change, and the settings in configfs."""

import socket
from errno import EBADF
from pathlib import Path

from lib.ktap import equal, includes
from lib.network import A, B, Host, W
from lib.rdma import COMM_EST, PORT, UD, Event, address, mask
from lib.rdma_scenes import connection
from lib.system import finish, running, sh

from .states import GROUP, MOVES

BOND = Host("rxe2", "bond", "10.0.2.1", "fd02::1", namespace="c")
PASSING_IP = "10.0.0.12"
CONFIGFS = Path("/sys/kernel/config/rdma_cm")
REMOVAL = mask(Event.DEVICE_REMOVAL)


def set_up():
    sh(f"modprobe bonding max_bonds=0; ip netns add {BOND.namespace}")
    BOND.ip_batch("""link add bond type bond mode active-backup fail_over_mac active
        link add one address 02:00:00:00:00:01 master bond type dummy
        link add two address 02:00:00:00:00:02 master bond type dummy""")
    BOND.bring_up()
    BOND.add_device()


def test_device_removal(stage):
    with stage("the handlers destroy the ids") as play:
        wildcard = play.listen(B, address("0.0.0.0", 6100))
        ends = [
            play.bound(B, address(B.ip, 6000), destroy_on=REMOVAL),
            play.routed(address(A.ip, 6001), B, destroy_on=REMOVAL).with_qp(),
            play.listen(B, destroy_on=REMOVAL),
        ]
        ends.append((active := play.routed().with_qp()).join(ends[-1]))
        # Whether the DREQ leaves a device that is going is the driver's affair.
        B.sh(f"ip route add blackhole {A.ip}")
        with B.without_device():
            B.sh(f"ip route del blackhole {A.ip}")
            equal([end.errno("show") for end in ends], [EBADF] * 4)
            equal(wildcard.pending(0), [])
            late = play.listen(B, address("0.0.0.0", 6101))
            active.call("destroy")
        for listener, port in ((wildcard, 6100), (late, 6101)):
            play.routed(address(B.ip, port)).join(listener).call("show")

    with stage("the ids are destroyed later") as play:
        ends = [play.bound(W), play.listen(W, address(W.ip, 6001)), play.routed(address(W.ip, PORT))]
        wildcard = play.listen(W, address("0.0.0.0", 6100))
        with running(f"rdma link del {W.device}") as removal:
            for end in ends:
                end.expect(Event.DEVICE_REMOVAL)
                for call in ("bind", "listen", "resolve_addr", "resolve_route", "connect", "accept", "join"):
                    assert end.errno(MOVES[call][0], **MOVES[call][1])
                end.errno("establish", event=COMM_EST)
                end.call("show")
                assert removal.poll() is None, "the device has gone while an id was on it"
                end.call("destroy")
            finish(removal)
        W.add_device()
        play.routed(address(W.ip, 6100)).with_qp().join(wildcard).call("show")


def test_device_that_a_wildcard_cannot_listen_on(stage):
    with stage() as play:
        with W.without_device():
            wildcard = play.listen(W, address("0.0.0.0", 6102))
            rival = socket.create_server(("", 6102))
        with rival:
            play.create().errno("bind", addr=address(W.ip, PORT))
        wildcard.call("destroy")
    W.remove_device()
    W.add_device()


def test_group_of_a_removed_address(stage):
    with stage() as play:
        A.sh(f"ip addr add {PASSING_IP}/24 dev {A.link}")
        play.settle()
        end = play.bound(A, address(PASSING_IP), **UD)
        A.sh(f"ip addr del {PASSING_IP}/24 dev {A.link}")
        play.settle()
        end.call("join", addr=GROUP)
        end.expect(Event.MULTICAST_ERROR)


def test_bond_failover(stage):
    with stage("one") as play:
        bound, listener = play.bound(BOND, address(BOND.ip, 6000)), play.listen(BOND)
        doomed = play.routed(address(BOND.ip, PORT), BOND, destroy_on=mask(Event.ADDR_CHANGE))
        bystanders = play.bound(A), play.listen(BOND, address("0.0.0.0", 6001))
        BOND.sh("ip link set bond type bond active_slave two")
        for end in (bound, listener, doomed):
            end.expect(Event.ADDR_CHANGE)
        # This brings back the address that the ids know.
        BOND.sh("ip link set bond type bond active_slave one")
        play.settle()
        equal([end.pending(0) for end in (bound, listener, *bystanders)], [[]] * 4)
        bound.call("show")
    with stage("faster than the handler") as play:
        end = play.bound(BOND, hold_on=mask(Event.ADDR_CHANGE))
        for slave in ("two", "one") * 3:
            BOND.sh(f"ip link set bond type bond active_slave {slave}")
            play.settle()
        end.call("behave", hold_on=0)
        end.expect(Event.ADDR_CHANGE)
        end.expect(Event.ADDR_CHANGE)


def test_neighbour_changes_its_address(stage):
    with stage() as play:
        connection(play, "disconnected", port=PORT + 1)
        listener = play.listen()
        resolved, routed, other = play.resolved(), play.routed(), play.routed(address(B.ip6, PORT))
        connecting, established = play.routed(), play.routed()
        connecting.connect(listener)
        established.join(listener)
        doomed = play.routed(destroy_on=mask(Event.UNREACHABLE))
        try:
            A.pin_neighbour(B.ip, "02:00:00:00:00:99")
            for end in (routed, connecting, established, doomed):
                end.expect(Event.UNREACHABLE)
        finally:
            A.pin_neighbour(B.ip, B.mac)
        play.settle()
        equal([end.pending(0) for end in (resolved, routed, other)], [[]] * 3)


def outcome(action, *args):
    try:
        return action(*args)
    except OSError as error:
        return error.strerror


def test_configfs(stage):
    values = {
        "default_roce_mode": ("IB/RoCE v1", "RoCE v2\n", "RoCE v2", "roce v2", "\n"),
        "default_roce_tos": ("0x10", "256", "-1", "many", "96\n"),
    }
    for host in (A, W):
        with stage(host.device) as play:
            directory = CONFIGFS / host.device
            directory.mkdir()
            try:
                play.note("tree", sorted((str(it), it.stat().st_mode) for it in directory.rglob("*")))
                play.note("more", [outcome(Path.mkdir, directory / it) for it in ("x", "ports/2", "../nonesuch")])
                play.note("less", [outcome(Path.rmdir, directory / it) for it in ("ports/1", "ports")])
                for name, texts in values.items():
                    file = directory / "ports/1" / name
                    play.note(name, file.read_text())
                    for text in texts:
                        play.note(text, (outcome(file.write_text, text), file.read_text()))
            finally:
                directory.rmdir()
    with stage("the default type of service outlasts the directory") as play:
        includes(play.routed().call("show"), traffic_class=96)
        end = play.resolved()
        end.call("set_service_type", value=0)
        end.resolve_route()
        sh(f"cd {CONFIGFS}; mkdir rxe0; echo 0 >rxe0/ports/1/default_roce_tos; rmdir rxe0")
    with stage("the directory outlasts the device") as play:
        directory = CONFIGFS / W.device
        directory.mkdir()
        try:
            tos = directory / "ports/1/default_roce_tos"
            with W.without_device():
                play.note("gone", (outcome(tos.read_text), outcome(tos.write_text, "1")))
            equal(tos.read_text(), "0\n")
        finally:
            directory.rmdir()
