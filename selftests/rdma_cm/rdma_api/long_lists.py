# SPDX-License-Identifier: GPL-2.0
"""Nothing walks a long list with interrupts off."""

import time
from contextlib import contextmanager
from errno import ETIMEDOUT
from pathlib import Path

from lib.ktap import equal, includes, soak_only
from lib.network import A, B
from lib.rdma import UD, Event, address, mask
from lib.system import SOAK, sh

IDS = 1000 if SOAK else 50
FEW = 5
OTHER_MAC = "02:00:00:00:00:99"
SEND_ONLY = 1 << 3
TRACING = Path("/sys/kernel/tracing")


def locks_taken_by(command):
    """Runs `ip` on A, and returns how often it has taken a lock of rdma_cm."""
    if not (TRACING / "trace").exists():
        sh(f"mount -t tracefs tracefs {TRACING}")
    event = TRACING / "events/lock/lock_acquire"
    (event / "filter").write_text('name ~ "rdma_cm::*" && comm == "ip"')
    (TRACING / "trace").write_text("")
    (event / "enable").write_text("1")
    try:
        A.sh(f"ip {command}")
    finally:
        (event / "enable").write_text("0")
    return (TRACING / "trace").read_text().count("lock_acquire:")


def update(mac, state="permanent"):
    return locks_taken_by(f"neigh replace {B.ip} lladdr {mac} dev {A.link} nud {state}")


@contextmanager
def neighbour_restored():
    try:
        yield
    finally:
        A.pin_neighbour(B.ip, B.mac)


def test_neighbour_update_takes_few_locks(probe):
    """The oldest id does the telling, though its handler is stuck."""
    ends = [probe.routed(terse=1) for _ in range(IDS)]
    with neighbour_restored():
        taken = update(B.mac, "noarp")
        assert 0 < taken < FEW, f"{taken} locks for a refresh"
        equal(ends[0].pending(), [])

        ends[0].call("behave", hold_on=mask(Event.UNREACHABLE))
        for mac in (OTHER_MAC, "02:00:00:00:00:98"):
            taken = update(mac)
            assert 0 < taken < FEW, f"{taken} locks for a change"
            for end in ends[1:]:
                includes(end.expect(Event.UNREACHABLE), status=-ETIMEDOUT)
        ends[0].call("behave", hold_on=0)
        equal(ends[0].pending(), [Event.UNREACHABLE] * 2)
        equal([end.pending(0) for end in ends[1:]], [[]] * (IDS - 1))


def test_only_ids_with_another_address_are_told(probe):
    with neighbour_restored():
        old = [probe.routed() for _ in range(2)]
        A.pin_neighbour(B.ip, OTHER_MAC)
        for end in old:
            end.expect(Event.UNREACHABLE)
        new = [probe.routed() for _ in range(2)]
        for mac, told, spared in ((B.mac, new, old), (OTHER_MAC, old, new)):
            A.pin_neighbour(B.ip, mac)
            for end in told:
                end.expect(Event.UNREACHABLE)
            equal([end.pending() for end in spared], [[]] * 2)


def test_leave_by_another_pointer(probe):
    """With no join of that very name, the latest of the address goes. Only a full member is in the list."""

    def is_member():
        return "030201EF" in Path("/proc/net/igmp").read_text()

    end, group = probe.bound(**UD), address("239.1.2.3")
    for join in (
        dict(addr=group, join_state=SEND_ONLY),
        dict(addr=group),
        dict(addr=address("239.1.2.2")),
        dict(addr=address("239.1.2.4")),
    ):
        end.call("join", slot=0, **join)
    assert is_member()
    end.call("leave", addr=group, slot=1)
    assert not is_member()


@soak_only
def test_leave_among_many_groups(probe):
    """The search takes one lock either way, so only the time can tell. The best of many tries is taken."""

    def cost():
        started = time.thread_time()
        end.call("leave", addr=address("239.9.9.9"))
        return time.thread_time() - started

    end = probe.bound(terse=1, **UD)
    alone = min(cost() for _ in range(50))
    for number in range(5000):
        end.call("join", addr=address(f"239.1.{number // 250}.{number % 250}"), join_state=SEND_ONLY)
        end.expect(Event.MULTICAST_JOIN)
    crowded = min(cost() for _ in range(50))
    print(f"# {alone * 1e3:.2f} ms with no group, {crowded * 1e3:.2f} ms with 5,000")
    assert crowded < 2 * alone
