# SPDX-License-Identifier: GPL-2.0
"""Addresses that go and come back, and neighbours that answer late."""

import time
from contextlib import contextmanager
from errno import ETIMEDOUT

from lib import ucma
from lib.ktap import includes
from lib.rdma import Event
from lib.system import sh

from .far import CabledHost
from .stage import LONG, SHORT, both_families, ends_with, ours_only, stay_quiet


def say_goodbye_after(stage, change, new_mac=False):
    """By a disconnect, a destroy and an exit at the near end, and by the first two at the far end."""
    pairs = [stage.connection(outgoing=way) for way in (True, False) for _ in range(4)]
    listener = stage.listener(stage.far)
    with ucma.File() as file:
        exiting = file.routed(stage.at(stage.far), stage.near)
        exiting.call("CONNECT", **exiting.offer(qp_num=1))
        left = listener.next_request()
        left.accept()
        file.expect("CONNECT_RESPONSE")
        exiting.call("ACCEPT")
        left.expect(Event.ESTABLISHED)
        change()
    ends_with(left)
    for _, client in pairs[4:] if new_mac else ():
        client.expect(Event.UNREACHABLE)
    for number, pair in enumerate(pairs):
        first, second = pair[:: -1 if number & 1 else 1]
        first.call("destroy" if number & 2 else "disconnect")
        ends_with(second)
        second.call("disconnect")
        if not number & 2:
            ends_with(first)


@both_families
def test_goodbye_after_the_address_has_come_back(stage):
    def change():
        stage.remove_address(stage.near)
        time.sleep(0.5)
        stage.repair()

    say_goodbye_after(stage, change)


@contextmanager
def second_adapter(stage):
    """Yields a function that moves the near address to another adapter on the same cable."""
    near, far = stage.near, stage.far
    other = CabledHost("rxe9", "moved0", near.ip, near.ip6)
    hook = "type filter hook ingress device {} priority 0"
    sh(f"""ip link add {other.link} up type veth peer name moved1
        ip link set moved1 up
        ip link set {near.link} promisc on""")
    sh(f"""nft 'table netdev splice {{
        chain in {{ {hook.format(near.link)}; ether daddr {other.mac} dup to moved1 drop; }}
        chain out {{ {hook.format("moved1")}; dup to {near.link} drop; }}; }}'""")
    other.add_device()

    def move():
        stage.remove_address(near)
        stage.add_address(near, other.link)
        stage.await_gid(near)
        far.pin_neighbour(stage.ip(near), other.mac)
        other.pin_neighbour(stage.ip(far), far.mac)

    try:
        yield move
    finally:
        other.remove_device()
        sh(f"nft delete table netdev splice; ip link del {other.link}")


@both_families
def test_goodbye_after_the_address_has_moved_to_another_adapter(stage):
    with second_adapter(stage) as move:
        say_goodbye_after(stage, move, new_mac=True)


@ours_only
def test_connection_outlives_an_adapter_that_it_has_moved_to(stage):
    (end, other), (timed, _) = (stage.connection(seconds=LONG) for _ in range(2))
    with second_adapter(stage) as move:
        move()
        with CabledHost("rxe9", "", "", "").counting("probes/answered"):
            pass
    stage.repair()
    other.call("disconnect")
    ends_with(end)
    with stage.dead(stage.far):
        timed.call("set_peer_timeout", value=2)
        ends_with(timed, ETIMEDOUT)


@ours_only
@both_families
def test_goodbye_after_both_addresses_have_moved_to_a_vlan(stage):
    hosts = stage.near, stage.far

    def move():
        for host in hosts:
            stage.remove_address(host)
            stage.add_address(host, "vlan5")
            stage.await_gid(host)

    for host in hosts:
        host.sh(f"ip link add vlan5 link {host.link} up type vlan id 5")
    try:
        say_goodbye_after(stage, move)
    finally:
        for host in hosts:
            host.sh("ip link del vlan5")


@both_families
def test_probing_goes_on_once_the_address_is_back(stage):
    end, other = stage.connection(seconds=SHORT)
    stage.remove_address(stage.near)
    time.sleep(0.5)
    stage.repair()
    stay_quiet(end, other, seconds=1.5 * SHORT)


@both_families
def test_resolving_goes_on_for_as_long_as_the_caller_allows(stage):
    stage.forget_neighbours()
    patient, hasty, gone = (stage.here.create(stage.near) for _ in range(3))
    with stage.dead(stage.far):
        began = time.monotonic()
        for end, seconds in (patient, 30), (hasty, 4), (gone, 30):
            end.call("resolve_addr", dst=stage.at(stage.far), timeout_ms=1000 * seconds)
        includes(hasty.expect(Event.ADDR_ERROR), status=-ETIMEDOUT)
        assert time.monotonic() - began > 3.9
        gone.call("destroy")
        stay_quiet(patient, seconds=1)
    patient.expect(Event.ADDR_RESOLVED)
    print(f"# resolved after {time.monotonic() - began:.1f} s")
    patient.resolve_route()
    patient.join(stage.listener(stage.far))
