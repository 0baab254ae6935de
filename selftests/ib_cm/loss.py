# SPDX-License-Identifier: GPL-2.0
"""Each kind of message is dropped once between two hosts, and both ends still finish right."""

from contextlib import contextmanager
from itertools import product

from lib import ktap, network
from lib.ktap import equal, includes
from lib.network import A, B
from lib.probe import Event, Probe, State, path
from lib.scenes import A_TO_B, SERVICE, WINDOW
from lib.system import parameters, wait_until

# At most two seconds between tries, and half a minute in all.
TIMING = dict(remote_timeout=19, local_timeout=19, cm_retries=15)


@contextmanager
def hosts():
    with Probe() as probe:
        yield probe.create(A), probe.listen(SERVICE, B)


def request(active, listener, **timing):
    active.call("req", service=SERVICE, **A_TO_B | TIMING | timing)
    return listener.next_request()


def establish(active, passive):
    passive.call("rep")
    active.expect(Event.REP)
    active.call("rtu", data=b"ready")
    includes(passive.expect(Event.RTU), data=b"ready")
    equal((active.state, passive.state), (State.ESTABLISHED, State.ESTABLISHED))


def disconnect(active, passive):
    active.call("dreq")
    passive.expect(Event.DREQ)
    passive.call("drep")
    active.expect(Event.DREP)
    for end in (active, passive):
        end.expect(Event.TIMEWAIT_EXIT)
    assert_idle(active, passive)


def assert_idle(*ends):
    equal([(end.state, end.pending()) for end in ends], [(State.IDLE, [])] * len(ends))


def whole_life_losing(host, kind):
    def test(active, listener):
        with host.dropping(kind, first=1):
            passive = request(active, listener)
            establish(active, passive)
            disconnect(active, passive)
        equal(listener.pending(), [])

    return test


test_req = whole_life_losing(B, "req")
test_rep = whole_life_losing(A, "rep")
test_rtu = whole_life_losing(B, "rtu")
test_dreq = whole_life_losing(B, "dreq")
test_drep = whole_life_losing(A, "drep")


def test_mra(active, listener):
    with A.dropping("mra", first=1):
        passive = request(active, listener)
        passive.call("mra")
        includes(active.expect(Event.MRA), service_timeout=24)
    equal((active.state, passive.state), (State.MRA_REQ_RCVD, State.MRA_REQ_SENT))
    establish(active, passive)
    disconnect(active, passive)


def test_rej_of_req(active, listener):
    with A.dropping("rej", first=1):
        first = request(active, listener)
        first.call("rej", data=b"no")
        includes(active.expect(Event.REJ), reason=28, data=b"no")
    assert_idle(active, first)
    equal(listener.pending(), [])


def test_rep_after_an_mra(active, listener):
    """With minutes between regular resends, only early ones can do it."""
    with A.dropping("rep", first=1):
        passive = request(active, listener, remote_timeout=26, local_timeout=26)
        passive.call("mra")
        active.expect(Event.MRA)
        passive.call("rep")
        active.expect(Event.REP)
    equal(listener.pending(), [])


def test_rej_of_rep(active, listener):
    with B.dropping("rej", first=1):
        passive = request(active, listener)
        passive.call("rep")
        active.expect(Event.REP)
        active.call("rej")
        includes(passive.expect(Event.REJ), reason=6)
    assert_idle(active, passive)


def test_dreq_of_a_destroyed_id(active, listener):
    passive = request(active, listener)
    establish(active, passive)
    with B.dropping("dreq", first=1):
        active.call("destroy")
        passive.expect(Event.DREQ)
    passive.call("drep")
    wait_until(lambda: passive.state == State.IDLE, "the end of timewait")


def resolve(active, listener):
    active.call("sidr_req", service=SERVICE, timeout_ms=2000, **A_TO_B)
    passive = listener.next_request(Event.SIDR_REQ)
    passive.call("sidr_rep", qpn=5, qkey=6)
    includes(active.expect(Event.SIDR_REP), status=0, qpn=5, qkey=6)
    assert_idle(active, passive)
    equal(listener.pending(), [])


def test_sidr_req(active, listener):
    with B.dropping("sidr_req", first=1):
        resolve(active, listener)


def test_sidr_rep(active, listener):
    with A.dropping("sidr_rep", first=1):
        resolve(active, listener)


def test_two_hosts_fill_their_windows(active, listener):
    """With the fixed timing no resend frees a slot, and each REP must pass a queue of REQs."""
    probe, actives = active.probe, []
    listeners = listener, probe.listen(SERVICE, A)
    with parameters("ib_cm", early_resend=0):
        for qpn, (here, there) in product(range(1, WINDOW + 20), ((A, B), (B, A))):
            actives.append(probe.create(here))
            actives[-1].call("req", service=SERVICE, qpn=qpn, remote_timeout=26, **path(here.ip, there.ip))
        for qpn in range(1000, 1000 + len(actives)):
            listeners[qpn % 2].next_request().call("rep", qpn=qpn)
        for end in actives:
            end.expect(Event.REP)


if __name__ == "__main__":
    network.set_up(modules="cm_probe")
    ktap.main(globals(), hosts)
