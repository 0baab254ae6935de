# SPDX-License-Identifier: GPL-2.0
"""What must go on when memory is too short to start a worker."""

from contextlib import contextmanager
from errno import ETIMEDOUT

from lib.ktap import includes
from lib.network import B
from lib.rdma import MADE_UP_QPN, PORT, Event, address, mask
from lib.system import failing_under, sh


@contextmanager
def no_workers(probe):
    first, end = sh(
        "awk 'found { print $1; exit } $3 == \"create_worker\" { print $1; found = 1 }' /proc/kallsyms"
    ).split()
    with failing_under(int(first, 16), int(end, 16), frames=8):
        probe.call("occupy_workers")
        try:
            yield
        finally:
            probe.call("release_workers")


def test_route_is_resolved_without_workers(probe):
    end = probe.resolved()
    with no_workers(probe):
        end.resolve_route()


def test_request_times_out_without_workers(probe):
    end = probe.create()
    end.call("set_ack_timeout", value=10)
    end.call("set_cm_timeout", timeout=14, retries=2)
    end.resolve_addr(address(B.ip, PORT))
    end.resolve_route()
    with B.losing(100, surely=False), no_workers(probe):
        end.call("connect", qp_num=MADE_UP_QPN)
        includes(end.expect(Event.UNREACHABLE), status=-ETIMEDOUT)


def test_handlers_may_flush_where_they_may_on_the_c_module(probe):
    """The work queues would warn if these ran on one with a rescuer."""
    flushing = mask(Event.ADDR_RESOLVED, Event.CONNECT_REQUEST, Event.CONNECT_RESPONSE, Event.ESTABLISHED)
    listener = probe.listen(flush_on=flushing)
    probe.routed(flush_on=flushing).join(listener)
