# SPDX-License-Identifier: GPL-2.0
"""Listeners that come before their address, or outlive their device."""

import socket
from contextlib import contextmanager
from dataclasses import replace
from errno import EADDRINUSE, EADDRNOTAVAIL, EINVAL, ENODEV

from lib import storage, ucma
from lib.ktap import equal, includes
from lib.network import A, B, W
from lib.rdma import PORT, Event, address
from lib.rdma_scenes import hang_up
from lib.system import sh, wait_until

from .stage import YIELDING, both_families, ours_only, stay_quiet, sysctl


def nonlocal_bind(ipv6):
    return sysctl(f"net/ipv{6 if ipv6 else 4}/ip_nonlocal_bind", 1)


def serves(stage, listener):
    stage.repair()
    ends = (active := stage.client(stage.far)), active.join(listener)
    hang_up(*ends)
    for end in ends:
        end.call("destroy")


def early(stage, at, freebind=True, **kind):
    listener = stage.here.create(stage.near, **YIELDING | kind)
    if freebind:
        listener.call("set_freebind")
    listener.call("bind", addr=at)
    listener.call("listen")
    return listener


def comes_and_goes(stage, listener):
    serves(stage, listener)
    with stage.near.without_device():
        stay_quiet(listener)
    serves(stage, listener)
    stage.remove_address(stage.near)
    serves(stage, listener)
    stay_quiet(listener)


@both_families
def test_option_listens_whenever_a_device_has_the_address(stage):
    stage.remove_address(stage.near)
    equal(stage.here.create(stage.near).errno("bind", addr=stage.at(stage.near)), EADDRNOTAVAIL)
    comes_and_goes(stage, early(stage, stage.at(stage.near)))


@both_families
def test_sysctl_allows_an_early_bind(stage):
    stage.remove_address(stage.near)
    with nonlocal_bind(not stage.ipv6):
        equal(stage.here.create(stage.near).errno("bind", addr=stage.at(stage.near)), EADDRNOTAVAIL)
    with nonlocal_bind(stage.ipv6):
        comes_and_goes(stage, early(stage, stage.at(stage.near), freebind=False, user=1))


@both_families
def test_sysctl_lets_a_kernel_listener_outlive_its_device(stage):
    with nonlocal_bind(stage.ipv6):
        program = early(stage, stage.at(stage.near, PORT + 1), freebind=False, user=1)
        listener = stage.listener(stage.near)
        equal(listener.call("show")["device"], stage.near.device.encode())
        comes_and_goes(stage, listener)
        program.expect(Event.DEVICE_REMOVAL)


@contextmanager
def link_without_adapter(stage):
    ip = "fd09::1" if stage.ipv6 else "10.0.9.1"
    sh(f"ip link add plain0 up type dummy; ip addr add {ip}/{'64 nodad' if stage.ipv6 else 24} dev plain0")
    try:
        yield ip
    finally:
        sh("ip link del plain0")


@ours_only
@both_families
def test_sysctl_does_no_more(stage):
    absent = address("fd00::7" if stage.ipv6 else "10.0.0.7", PORT)
    with link_without_adapter(stage) as plain, nonlocal_bind(stage.ipv6):
        equal(stage.here.create().errno("bind", addr=address(plain, PORT)), ENODEV)
        early(stage, address(plain, PORT))
        equal(stage.here.create().errno("resolve_addr", src=absent, dst=stage.at(stage.far)), EADDRNOTAVAIL)
        bound = stage.here.bound(at=absent)
        equal(bound.errno("resolve_addr", dst=stage.at(stage.far)), EADDRNOTAVAIL)
        equal(stage.here.create().errno("bind", addr=absent), EADDRINUSE)


@ours_only
@both_families
def test_listener_takes_only_its_own_address(stage):
    listener = early(stage, address("fd00::7" if stage.ipv6 else "10.0.0.7", PORT))
    client = stage.client(stage.far)
    client.call("connect", qp_num=1)
    client.expect(Event.REJECTED)
    stay_quiet(listener)


@ours_only
@both_families
def test_program_sets_the_option(stage):
    with ucma.File() as server, ucma.File() as client:
        listener = server.create(A)
        listener.set(ucma.FREEBIND, b"\1\0\0\0")
        for bad in b"\2\0\0\0", b"\0", bytes(8):
            equal(listener.errno("SET_OPTION", **ucma.option(ucma.FREEBIND, bad)), EINVAL)
        with A.without_device():
            listener.call("BIND", addr=stage.at(A))
            equal(listener.errno("SET_OPTION", **ucma.option(ucma.FREEBIND, bytes(4))), EINVAL)
            listener.call("LISTEN")
        stage.repair()
        client.routed(stage.at(A), B).join(listener)


@ours_only
@both_families
def test_iwarp_listens_once_the_address_is_there(stage):
    def connects():
        wait_until(lambda: f":{PORT} " in sh("ss -tln"), "siw to listen")
        active = stage.here.routed(stage.at(W), W, **YIELDING).with_qp()
        ends = active, active.join(listener)
        for end in ends:
            end.call("destroy")

    stage.remove_address(W)
    listener = early(stage, stage.at(W))
    stage.add_address(W)
    connects()
    with W.without_device():
        stay_quiet(listener)
    connects()


@ours_only
def test_nvme_port_outlives_its_device(stage):
    with nonlocal_bind(False), storage.nvme_target(A.ip):
        with A.without_device():
            pass
        stage.repair()
        with storage.nvme_session(A.ip) as disk:
            storage.write_and_read_back(disk, 1 << 16)


@ours_only
def test_sysctl_does_not_take_a_roce_listener_to_iwarp(stage):
    beside = replace(A, device="siw9", driver="siw")
    beside.add_device()
    try:
        with nonlocal_bind(False), socket.create_server((A.ip, PORT)):
            serves(stage, stage.listener(A))
    finally:
        beside.remove_device()


@ours_only
def test_iwarp_waits_for_a_link_local_address(stage):
    early(stage, address("fe80::77", PORT, scope=socket.if_nametoindex(W.link)))
    sh(f"ip addr add fe80::77/64 dev {W.link} nodad")
    try:
        wait_until(lambda: f":{PORT} " in sh("ss -tln"), "siw to listen")
    finally:
        sh(f"ip addr del fe80::77/64 dev {W.link}")


@ours_only
def test_resolving_keeps_the_address(stage):
    for to in stage.at(B), address("0.0.0.0", PORT):
        end = stage.here.create()
        end.call("set_freebind")
        end.call("bind", addr=stage.at(A))
        end.resolve_addr(to)
        includes(end.call("show"), src=stage.at(A), device=A.device.encode())
        end.call("destroy")
