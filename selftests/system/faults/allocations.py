# SPDX-License-Identifier: GPL-2.0
"""Each allocation of a story fails in turn. The caller is told, or a resend makes up for it."""

from errno import ENOMEM
from functools import partial

from lib import rdma, ucma
from lib.apm import LOADED, NOT_LOADED, PRIMARY, RdmaEnd, RdmaPair
from lib.apm import address as ib_address
from lib.hca import A1, B1, Switch
from lib.ktap import equal
from lib.network import A, B
from lib.probe import PATH_MIG, QP_RTS, Event
from lib.rdma import UD, address
from lib.rdma import Event as RdmaEvent
from lib.rdma_scenes import hang_up
from lib.scenes import WINDOW
from lib.system import SOAK, parameters
from lib.ucm import COMMANDS, Ioctl, Write

from .consumers import Exchange, IbProbe, RoceProbe, UcmFile, numbers
from .hosts import SIW, Rdma, new_port
from .sweep import BRISK, persistent, sweep

# Two resends and the end come within a fifth of a second.
HASTY = dict(timeout=13, retries=2)
# A resend allocates only by chance, unless its flow label is not that of the connection which opened the route.
OPENING, LABELLED = dict(hop_limit=2), dict(hop_limit=2, flow_label=7)


def test_ib_cm_connection():
    def story(fault):
        with persistent(RoceProbe(A)) as probe, fault.armed():
            Exchange(probe, listener_on_b(probe), "req <mra <rep rtu dreq <drep")

    sweep(story, ib_cm="call receive")


def listener_on_b(probe):
    probe.place = B
    listener = probe.listen()
    probe.place = A
    return listener


def test_ib_cm_other_endings():
    def story(fault):
        with persistent(RoceProbe(A)) as probe:
            listener = listener_on_b(probe)
            rejected, destroyed = Exchange(probe, listener, "req"), Exchange(probe, listener, "req <rep rtu")
            # With no memory to remember the rejection, a resend that crosses it comes to `listener` as new.
            stray, resolver = probe.create(), listener_on_b(probe)
            with fault.armed():
                rejected.play("<rej")
                destroyed.active.call("destroy")
                destroyed.passive.expect(Event.DREQ)
                stray.send("req", service=next(numbers))
                stray.expect(Event.REJ)
                Exchange(probe, resolver, "sidr_req <sidr_rep", timeout=BRISK)

    sweep(story, ib_cm="call receive")


def test_ib_cm_timers():
    """Whichever resend fails, the end is reported."""

    def story(fault):
        with persistent(IbProbe(A1)) as probe, UcmFile(B1) as peer, UcmFile(A1) as asker:
            listener = peer.listen()
            ends = {
                kind: Exchange(probe, listener, "req <rep rtu", timeout=BRISK, **way).active
                for kind, way in (("dreq", OPENING), ("lap", LABELLED))
            }
            probe.place = B1
            ends["rep"] = Exchange(asker, probe.listen(), "req", timeout=BRISK).passive
            probe.place = A1
            with fault.armed():
                for kind, end in ends.items():
                    end.call("set_timeout", **HASTY)
                    end.send(kind)
                for kind, end in ends.items():
                    end.expect(Event[f"{kind.upper()}_ERROR"])

    def requests(fault):
        with persistent(UcmFile(A1)) as file, Switch() as switch:
            switch.drop("req", 1 + 3)
            switch.drop("sidr_req", 3)
            file.create().send("req", **OPENING)
            ends = {kind: file.create() for kind in ("req", "sidr_req")}
            with fault.armed():
                for kind, end in ends.items():
                    end.send(kind, **HASTY, **LABELLED)
                for kind, end in ends.items():
                    end.expect(Event[f"{kind.upper()}_ERROR"])

    with parameters("ib_cm", early_resend=0):
        sweep(story, ib_cm="call timer")
        sweep(requests, ib_cm="call timer")


def test_ib_cm_request_that_waits_for_the_window():
    def story(fault):
        waiting = probe.create()
        with fault.armed():
            waiting.send("req", service=listener.service)
            waiting.call("destroy")

    with parameters("ib_cm", early_resend=0), persistent(RoceProbe(A)) as probe, B.dropping("req"):
        listener = listener_on_b(probe)
        for _ in range(WINDOW):
            probe.create().send("req", service=listener.service)
        sweep(story, ib_cm="call")


def test_lap():
    def story(fault):
        with persistent(IbProbe(A1)) as probe, persistent(UcmFile(B1)) as peer:
            listener = peer.listen()
            exchange = Exchange(probe, listener, "req <rep rtu", timeout=BRISK)
            with fault.armed():
                exchange.play("lap <apr <lap apr")

    sweep(story, ib_cm="call receive")


def every_ucm_command(interface, fault):
    def opened(port):
        try:
            return persistent(UcmFile(port, interface))
        except OSError as error:
            equal(error.errno, ENOMEM)
            return persistent(UcmFile(port, interface))

    with fault.armed(), opened(A1) as client, opened(B1) as server:
        used = set()
        for file in (client, server):
            file.ucm.call = partial(noting, used, file.ucm.call)
        listener = server.listen()
        exchange = Exchange(client, listener, "req <rep rtu lap <mra <apr", timeout=BRISK)
        for end in (exchange.active, exchange.passive):
            end.call("show")
            end.call("qp_attr", qp_state=QP_RTS)
            end.call("notify", event=PATH_MIG)
        exchange.play("dreq <drep").active.call("destroy")
        Exchange(client, listener, "req <rej")
        Exchange(client, listener, "sidr_req <sidr_rep", timeout=BRISK)
        equal(used, set(COMMANDS))


def noting(used, call, command, **fields):
    used.add(command)
    return call(command, **fields)


def test_ucm_ioctl():
    sweep(partial(every_ucm_command, Ioctl), ib_ucm="call event", **{"ib_cm": "call receive"} if SOAK else {})


def test_ucm_write():
    sweep(partial(every_ucm_command, Write), ib_ucm="call event")


class PersistentFile(ucma.File):
    """Repeats a call that fails for want of memory, and must so have changed nothing."""

    def attempt(self, command, **fields):
        result = super().attempt(command, **fields)
        return super().attempt(command, **fields) if result["ret"] == -ENOMEM else result


def test_rdma_ucm():
    def story(fault):
        with PersistentFile() as client, PersistentFile() as server, fault.armed():
            at = address(B.ip, new_port())
            try:
                active = client.routed(at)
            except AssertionError as error:
                equal(str(error), f"expected ADDR_RESOLVED, got ADDR_ERROR {-ENOMEM}")
                fault.excuse(error)
                active = client.routed(at)
            passive = active.connect(server.listen(B, at))
            if server.attempt("ACCEPT", id=passive.number, **passive.offer(uid=passive.uid))["ret"]:
                # A manager that cannot send its answer rejects the request, as on C.
                client.expect("REJECTED")
                return fault.excuse("accept")
            active.finish(passive)
            passive.migrate(client)
            active.post()
            client.expect("USER")
            active.call("DISCONNECT")
            client.expect("DISCONNECTED")
            member = server.bound(A, address(A.ip), **UD)
            group = member.call("JOIN_MCAST", uid=1, addr=address("239.1.2.3"))["id"]
            server.expect("MULTICAST_JOIN")
            equal(server.call("LEAVE_MCAST", id=group)["reported"], 1)

    sweep(story, rdma_ucm="call receive")


def resolve(fault, end, **addresses):
    """A query that ends in an error can be repeated."""
    queries = ("resolve_addr", addresses, RdmaEvent.ADDR_RESOLVED), ("resolve_route", {}, RdmaEvent.ROUTE_RESOLVED)
    for command, args, success in queries:
        end.call(command, **args)
        if (event := end.next_event())["type"] != success:
            fault.excuse(event)
            equal((event["type"], event["status"]), (success + 1, -ENOMEM))
            end.call(command, **args)
            end.expect(success)


def accepts(fault, end, peer):
    """An accept that fails is a rejection."""
    if errno := end.errno("accept", qp_num=next(numbers)):
        fault.excuse(errno)
        equal(errno, ENOMEM)
        assert peer.next_event()["type"] in (RdmaEvent.REJECTED, RdmaEvent.UNREACHABLE)
    return not errno


def rdma_connection(client, server, fault):
    with client.entered(), persistent(Rdma()) as probe, fault.armed():
        place = address(server.ip, new_port())
        listener, active = probe.listen(server, place), probe.create(client)
        active.call("set_ack_timeout", value=rdma.LONG_TIMEWAIT)
        resolve(fault, active, dst=place)
        active.with_qp().call("connect")
        while not probe.events[listener.index] and not probe.events[active.index]:
            assert probe.read(probe.patience), "neither end has heard anything"
        if not probe.events[listener.index]:
            # iWARP has no resends.
            equal(server, SIW)
            return fault.excuse(active.expect(RdmaEvent.REJECTED))
        passive = listener.next_request().with_qp()
        if not accepts(fault, passive, active):
            return
        if (event := active.next_event())["type"] != RdmaEvent.ESTABLISHED:
            equal((event["type"], event["status"]), (RdmaEvent.CONNECT_ERROR, -ENOMEM))
            return fault.excuse(passive.expect(RdmaEvent.REJECTED))
        passive.expect(RdmaEvent.ESTABLISHED)
        hang_up(active, passive)


def test_rdma_cm_on_roce():
    sweep(partial(rdma_connection, A, B), rdma_cm="call event", ib_cm="call receive event")


def test_rdma_cm_on_iwarp():
    sweep(partial(rdma_connection, SIW, SIW), "siw", rdma_cm="call event", iw_cm="call event")


def test_rdma_cm_wildcard_listener():
    def story(fault):
        with persistent(Rdma()) as probe:
            port = new_port()
            with fault.armed():
                listener = probe.listen(B, address("0.0.0.0", port))
            probe.routed(address(B.ip, port)).connect(listener)

    sweep(story, "siw", rdma_cm="call", **{"ib_cm": "call", "iw_cm": "call"} if SOAK else {})


def test_rdma_cm_datagrams():
    def story(fault):
        with persistent(Rdma()) as probe:
            place = address(B.ip, new_port())
            listener, active = probe.listen(B, place, **UD), probe.routed(place, **UD)
            member = probe.bound(A, address(A.ip), **UD)
            listener.call("behave", proceed_as=next(numbers))
            active.call("set_cm_timeout", timeout=BRISK, retries=15)
            with fault.armed():
                member.call("join", addr=address("239.1.2.3"))
                active.call("connect")
                for end, success in ((member, RdmaEvent.MULTICAST_JOIN), (active, RdmaEvent.ESTABLISHED)):
                    if (event := end.next_event())["type"] != success:
                        fault.excuse(event)
                        assert event["status"], event
                member.call("destroy")

    sweep(story, rdma_cm="call event")


def test_rdma_cm_on_infiniband():
    """The path query, and a new alternate path."""

    def story(fault):
        with persistent(IbProbe(A1)) as probe:
            pair, asker = RdmaPair(probe), RdmaEnd.new(probe)
            with fault.armed():
                resolve(fault, asker, src=ib_address(A1, rdma.PS_IB << 16), dst=ib_address(B1))
                pair.active.call("set_alt_path", alternate=pair.spare_path(0))
                if (event := pair.active.next_event())["type"] != LOADED:
                    fault.excuse(event)
                    equal(event["type"], NOT_LOADED)
            equal(asker.call("show")["path"], PRIMARY)

    with parameters("rdma_cm", response_timeout=BRISK):
        sweep(story, rdma_cm="call event")
