# SPDX-License-Identifier: GPL-2.0
"""ib_cm_notify and rdma_establish in hard irq, raced against an arriving RTU.

The races themselves are in probe/race.c and rdma_probe/establish.c.
"""

import struct
from collections import Counter
from contextlib import contextmanager, nullcontext
from errno import EISCONN, ENOMEM
from pathlib import Path

from lib import ktap, mad, network
from lib.ktap import equal
from lib.network import A
from lib.peer import HEADERS, Peer
from lib.peer import PORT as ROCE_PORT
from lib.probe import Probe, path
from lib.rdma import MADE_UP_QPN, PORT, PS_TCP, Event, RdmaProbe, address, mask
from lib.rdma_scenes import header
from lib.system import PATIENCE, SOAK, failing_allocations, parameters

BATCH = 500
RACES = 10_000 if SOAK else 1_000


def race(races, during):
    outcomes = Counter()
    mac = bytes.fromhex(Path(f"/sys/class/net/{A.link}/address").read_text().replace(":", ""))
    with Probe() as probe:
        for _ in range(races // BATCH):
            # What still waits to be sent would look up its route, which allocates.
            with A.counting("tx_msgs/rep", BATCH):
                probe.call("race_prepare", dev=A.device, count=BATCH, dmac=mac, **path(A.ip, A.ip))
            # A late RTU must have had its chance to raise a second event.
            with during(probe), A.counting("rx_msgs/rtu", BATCH):
                probe.call("race_run")
            outcomes.update(probe.call("race_finish"))
    del outcomes["ret"]
    print("#", ", ".join(f"{name}: {count}" for name, count in outcomes.items()))
    equal(outcomes.pop("wrong"), 0)
    equal(outcomes.total(), races)
    assert all(outcomes.values()), "each side must win on each CPU"


@contextmanager
def starved(probe):
    with failing_allocations("ib_cm") as failures:
        # Shows that the faults reach ib_cm, and spare the probe that calls it.
        equal(probe.attempt("create", dev=A.device)["ret"], -ENOMEM)
        equal(failures(), 1)
        yield
        equal(failures(), 1)


def test_race():
    race(RACES, nullcontext)


def test_race_with_every_allocation_failing():
    # The REPs wait for their turn. Their resends would allocate, which the race itself must not.
    with parameters("ib_cm", early_resend=0):
        race(1_000 if SOAK else BATCH, starved)


def reply_to(peer, local_id):
    """Returns the id that a REP comes from. Decoding each message in full would take most of the time."""
    peer.socket.settimeout(PATIENCE)
    while True:
        attribute, theirs, ours = struct.unpack_from("!16xH6xII", peer.socket.recv(512), len(HEADERS))
        if (attribute, ours) == (mad.ATTRIBUTES["rep"], local_id):
            return theirs


def establish_races(peer, count):
    """Yields who won on which CPU. A DREQ follows each race at once, and its handler destroys the id."""
    with RdmaProbe() as probe:
        listener = probe.listen(A, terse=1, proceed_as=MADE_UP_QPN, destroy_on=mask(Event.DISCONNECTED))
        way = dict(socket=peer.socket.fileno(), to=address(A.ip, ROCE_PORT))
        hello = header()
        for number in range(count):
            local_id = peer.request(PS_TCP << 16 | PORT, data=hello, ack_timeout=1)["local_id"]
            ids = dict(tid=local_id, local_id=local_id, remote_id=reply_to(peer, local_id))
            rtu, dreq = peer.packet(mad.encode("rtu", **ids)), peer.packet(mad.encode("dreq", qpn=MADE_UP_QPN, **ids))
            end = listener.next_request()
            result = probe.attempt("race", id=end.index, cpu=number % 2, rival=rtu, then=dreq, **way)
            assert result["in_hardirq"] and result["ret"] in (0, -EISCONN), result
            end.expect(Event.ESTABLISHED)
            end.expect(Event.DISCONNECTED)
            yield f"{'rtu' if result['ret'] else 'establish'}_cpu{result['cpu']}"
        listener.pending()
        equal([events for events in probe.events.values() if events], [])


def test_establish_race():
    races, batch = (10_000 if SOAK else 500), 250
    outcomes = Counter()
    with Peer() as peer:
        for done in range(batch, races + 1, batch):
            outcomes.update(establish_races(peer, batch))
            if done % 1000 == 0 or done == races:
                print(f"# after {done}:", ", ".join(f"{name}: {n}" for name, n in sorted(outcomes.items())), flush=True)
    equal(outcomes.total(), races)
    assert len(outcomes) == 4, "each side must win on each CPU"


if __name__ == "__main__":
    network.set_up(modules="cm_probe rdma_probe", devices=(A,))
    ktap.main(globals())
