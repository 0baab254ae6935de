# SPDX-License-Identifier: GPL-2.0
"""For each kind of event, the handler has its id destroyed by what it returns.

Nobody else destroys that id, so if it lived on, its module would not unload in silence.
"""

from contextlib import contextmanager
from errno import EBADF, EIO, ENOENT, ENOTTY

from lib import apm, iwarp
from lib.hca import A1, ALWAYS, B1, Switch
from lib.ktap import equal
from lib.network import A, B, Host
from lib.probe import Event
from lib.rdma import COMM_EST, PS_TCP, address, ib_address, mask
from lib.rdma import Event as RdmaEvent
from lib.rdma_scenes import SILENT
from lib.system import sh, wait_until

from .allocations import HASTY, listener_on_b
from .consumers import Exchange, IbProbe, RoceProbe, UcmFile
from .disruptions import IW_PEER, IW_PLACE
from .hosts import SIW, Rdma, check_service, new_port

# The script up to the event and the one that brings it on, which end is doomed, and what its peer then hears.
CONNECTION_EVENTS = {
    Event.MRA: ("req", "<mra", "active", Event.REJ),
    Event.REJ: ("req", "<rej", "active", None),
    Event.REP: ("req", "<rep", "active", Event.REJ),
    Event.RTU: ("req <rep", "rtu", "passive", Event.DREQ),
    Event.DREQ: ("req <rep rtu", "dreq", "passive", Event.DREP),
    Event.DREP: ("req <rep rtu dreq", "<drep", "active", None),
    Event.LAP: ("req <rep rtu", "lap", "passive", Event.DREQ),
    Event.APR: ("req <rep rtu lap", "<apr", "active", Event.DREQ),
}
TIMEOUTS = {
    Event.REP_ERROR: ("req", "rep"),
    Event.DREQ_ERROR: ("req <rep rtu", "dreq"),
    Event.LAP_ERROR: ("req <rep rtu", "lap"),
}


def test_ib_cm_handlers():
    ended = set()

    def check(end, event):
        assert end.errno("show") in (EBADF, ENOTTY), event
        ended.add(event)

    def doomed(end, event):
        if isinstance(end.probe, RoceProbe):
            end.call("set", errno=EIO, on_events=1 << event)
        else:
            end.call("behave", destroy_on=int(event))
        return end

    with IbProbe(A1) as probe, UcmFile(B1) as peer, Switch() as switch:
        own, foreign = probe.listen(), peer.listen()

        def exchange(role, script, **timing):
            it = Exchange(*((probe, foreign) if role == "active" else (peer, own)), script, **timing)
            return it, *((it.active, it.passive) if role == "active" else (it.passive, it.active))

        for event, (before, cause, role, farewell) in CONNECTION_EVENTS.items():
            it, end, other = exchange(role, before)
            doomed(end, event)
            it.play(cause)
            check(end, event)
            if farewell:
                other.expect(farewell)
        for event, (before, unanswered) in TIMEOUTS.items():
            end = doomed(exchange("passive", before, timeout=22)[1], event)
            end.call("set_timeout", **HASTY)
            end.send(unanswered)
            end.expect(event)
            check(end, event)

        _, end, _ = exchange("passive", "req <rep")
        doomed(end, event := Event.USER_ESTABLISHED).call("notify", event=COMM_EST)
        end.expect(event)
        check(end, event)
        it, end, _ = exchange("active", "req <rep rtu dreq", timeout=22)
        doomed(end, event := Event.TIMEWAIT_EXIT)
        it.play("<drep").active.expect(event)
        check(end, event)
        doomed(own, event := Event.REQ)
        it, end, other = exchange("passive", "req")
        other.expect(Event.REJ)
        check(end, event)
        switch.drop("req", ALWAYS)
        (end := doomed(probe.create(), event := Event.REQ_ERROR)).send("req", **HASTY)
        end.expect(event)
        check(end, event)

    with RoceProbe(A) as probe:
        listener = listener_on_b(probe)
        it = Exchange(probe, listener, "sidr_req")
        doomed(it.active, Event.SIDR_REP)
        check(it.play("<sidr_rep").active, Event.SIDR_REP)
        end = doomed(probe.create(), event := Event.SIDR_REQ_ERROR)
        end.send("sidr_req", service=listener_on_b(probe).service, **HASTY)
        end.expect(event)
        check(end, event)
        it = Exchange(probe, doomed(listener, Event.SIDR_REQ), "sidr_req")
        assert it.active.expect(Event.SIDR_REP)["status"]
        check(it.passive, Event.SIDR_REQ)
    equal(ended, set(Event))


def test_rdma_cm_handlers():
    """ADDRINFO_RESOLVED would take an administrator that knows services."""
    ended = set()

    def check(end, event):
        while end.next_event()["type"] != event:
            pass
        assert end.errno("show") in (EBADF, ENOTTY), event
        ended.add(event)

    def doomed(end, event):
        end.call("behave", destroy_on=mask(event) if isinstance(end.probe, Rdma) else int(event))
        return end

    with Rdma() as probe:
        for client, server in ((A, B), (SIW, SIW)):
            with client.entered():
                connection_events(probe, client, server, doomed, check)
        active, passive = probe.connection(A, B, "requested")
        doomed(active, event := RdmaEvent.CONNECT_RESPONSE)
        passive.accept()
        check(active, event)
        passive.expect(RdmaEvent.REJECTED)

        # The QP cannot be readied for the reply.
        listener = probe.listen(B, place := address(B.ip, new_port()))
        active = doomed(probe.routed(place).with_qp(), event := RdmaEvent.CONNECT_ERROR)
        passive = active.connect(listener)
        active.call("free_qp")
        passive.accept()
        check(active, event)

        active = probe.nearby(place)
        passive = doomed(active.join(listener), event := RdmaEvent.TIMEWAIT_EXIT)
        passive.call("disconnect")
        active.expect(RdmaEvent.DISCONNECTED)
        active.call("disconnect")
        check(passive, event)

        passive = probe.nearby(place).connect(listener)
        doomed(passive, event := RdmaEvent.UNREACHABLE).call("set_cm_timeout", **HASTY)
        with A.dropping("rep"):
            passive.accept()
            check(passive, event)

        end = doomed(probe.create(), event := RdmaEvent.ADDR_ERROR)
        end.call("resolve_addr", src=address(A.ip), dst=address(SILENT, 1), timeout_ms=50)
        check(end, event)
        here, nowhere = apm.address(A1, PS_TCP << 16), ib_address("fe80::99", PS_TCP << 16 | 1)
        doomed(end := probe.resolved(nowhere, source=here), event := RdmaEvent.ROUTE_ERROR).call("resolve_route")
        check(end, event)
        doomed(end := probe.bound(A, here), event := RdmaEvent.ADDRINFO_ERROR).call("resolve_ib_service", service=1)
        check(end, event)

        with bond() as host:
            ends = {
                it: doomed(probe.bound(host, address(host.ip)), it)
                for it in (RdmaEvent.ADDR_CHANGE, RdmaEvent.DEVICE_REMOVAL)
            }
            host.sh(f"ip link set {host.link} type bond active_slave two")
            check(ends[RdmaEvent.ADDR_CHANGE], RdmaEvent.ADDR_CHANGE)
        check(ends[RdmaEvent.DEVICE_REMOVAL], RdmaEvent.DEVICE_REMOVAL)

    with apm.stage() as (probe, switch):
        # Without QPs, since the probe would look for them in an id that is gone.
        for event in (apm.LOADED, apm.NOT_LOADED):
            listener, active = apm.RdmaEnd.listening(probe), apm.RdmaEnd.routed(probe)
            if event == apm.LOADED:
                listener.call("set_alt_path")
            active.call("connect")
            (passive := listener.next_request()).call("accept")
            active.expect(RdmaEvent.CONNECT_RESPONSE)
            active.call("accept", bare=1)
            passive.expect(RdmaEvent.ESTABLISHED)
            doomed(active, event).call("set_alt_path", alternate=apm.ALTERNATE)
            check(active, event)
            listener.call("destroy")

    # What a handler returns for a multicast event is ignored.
    spared = {"MULTICAST_JOIN", "MULTICAST_ERROR", "ADDRINFO_RESOLVED"}
    equal({event.name for event in ended}, set(apm.RdmaEvent.__members__) - spared)
    check_service()


def connection_events(probe, client, server, doomed, check):
    """Those that both transports have."""
    listener = probe.listen(server, place := address(server.ip, new_port()))
    doomed(end := probe.create(client), event := RdmaEvent.ADDR_RESOLVED).call("resolve_addr", dst=place)
    check(end, event)
    doomed(end := probe.resolved(place, client), event := RdmaEvent.ROUTE_RESOLVED).call("resolve_route")
    check(end, event)
    active = doomed(probe.routed(place, client).with_qp(), event := RdmaEvent.REJECTED)
    passive = active.connect(doomed(listener, RdmaEvent.CONNECT_REQUEST))
    check(active, event)
    listener.probe.events[passive.index].append(passive.request)
    check(passive, RdmaEvent.CONNECT_REQUEST)

    listener.call("behave", destroy_on=0)
    for side in (0, 1):
        active = probe.routed(place, client).with_qp()
        ends = active, active.connect(listener).with_qp()
        doomed(ends[side], event := RdmaEvent.ESTABLISHED)
        ends[1].accept()
        check(ends[side], event)
        while ends[1 - side].next_event()["type"] != RdmaEvent.DISCONNECTED:
            pass
        active = probe.routed(place, client).with_qp()
        ends = active, active.join(listener)
        doomed(ends[side], event := RdmaEvent.DISCONNECTED)
        ends[1 - side].call("disconnect")
        check(ends[side], event)
        ends[1 - side].expect(event)


@contextmanager
def bond():
    host = Host("rxe2", "bond", "10.0.3.1", "fd03::1")
    sh("modprobe bonding max_bonds=0")
    host.ip_batch("""link add bond type bond mode active-backup fail_over_mac active
        link add one address 02:00:00:00:00:01 master bond type dummy
        link add two address 02:00:00:00:00:02 master bond type dummy""")
    host.bring_up()
    host.add_device()
    yield host
    host.remove_device()
    host.ip_batch("link del bond\nlink del one\nlink del two")


def test_iw_cm_handlers():
    events = iwarp.Event
    with iwarp.Provider() as provider, iwarp.Consumer() as consumer:
        (listener := consumer.create()).run("listen", local=IW_PLACE, status=4)
        door = provider.take(iwarp.Call.LISTEN)

        def request():
            provider.event(door, events.REQUEST, local=IW_PLACE, remote=IW_PEER)
            return listener.next_request()[0]

        for event in events.REPLY, events.ESTABLISHED, events.CLOSE:
            end, call = (consumer.create(), "connect") if event == events.REPLY else (request(), "accept")
            end.run(call, local=IW_PLACE, remote=IW_PEER, number=1)
            endpoint = provider.take(iwarp.Call[call.upper()])
            end.behave(iwarp.Behaviour.FAIL)
            provider.event(endpoint, event)
            end.expect(event)
            if event != events.CLOSE:
                equal(provider.take(iwarp.Call.MODIFY_QP).option, iwarp.QP_ERR)
            wait_until(lambda end=end: iwarp.errno_of(end.run, "qp_attr") == ENOENT, "the id to go")
            wait_until(lambda: not provider.run("qp_references"), "the QP to be released")
        (listener := consumer.create()).run("listen", local=IW_PLACE, status=4)
        door = provider.take(iwarp.Call.LISTEN)
        listener.behave(iwarp.Behaviour.FAIL)
        request()
        provider.take(iwarp.Call.REJECT)
        provider.run("unplug")
