# SPDX-License-Identifier: GPL-2.0
"""Failover and failback on the software InfiniBand adapters, and what else needs those."""

from contextlib import contextmanager
from pathlib import Path

from lib import ktap
from lib.apm import PRIMARY, RETRY_EXC_ERR, ROUNDS, IbEnd, IbPair, Migration, RdmaPair, stage
from lib.hca import A1, A2, B1, B2, path
from lib.ktap import equal, includes
from lib.probe import Event
from lib.system import sh, stock

from . import common, lap, rdma, sa, ucm


def survive_rounds(pair, switch):
    """Each round loses both paths in turn. Which end loses its cable, and which sends the LAP, varies."""
    pair.start().await_armed()
    for number in range(ROUNDS):
        for _ in range(2):
            pair.fail_over(side=number & 1).plug()
            asking = number >> 1 & 1
            pair.rearm(asking)
            route = pair.ports[asking].lid, pair.ports[1 - asking].lid
            equal({it.route for it in switch.take("lap")}, {route})
            equal({it.route for it in switch.take("apr")}, {route[::-1]})
    pair.fail_over()
    print(f"# {pair.migrations} migrations, {pair.stop()} messages")
    switch.take()
    pair.disconnect()
    equal([switch.expect(kind).route for kind in ("dreq", "drep")], [(A2.lid, B2.lid), (B2.lid, A2.lid)])


def test_rounds(probe, switch):
    survive_rounds(IbPair(probe, qps=True), switch)


def test_rounds_through_rdma_cm(probe, switch):
    survive_rounds(RdmaPair(probe), switch)


def test_second_pull_fails_without_rearming(probe, switch):
    for kind in (lambda: IbPair(probe, qps=True), lambda: RdmaPair(probe)):
        pair = kind().start()
        pair.await_armed()
        pair.fail_over().plug()
        A2.pull()
        for end in pair.ends:
            includes(end.call("await", migrations=2), status=RETRY_EXC_ERR, migrations=1)
        A2.plug()


def test_one_rearmed_end_is_not_enough(probe, switch):
    pair = IbPair(probe, qps=True, alternate=None).start()
    pair.active.call("lap", alternate=pair.spare_path(0))
    pair.passive.expect(Event.LAP)
    pair.passive.call("apr")
    pair.active.expect(Event.APR)
    pair.active.call("qp_attr", apply=1)
    pair.active.flow(more=4)
    includes(pair.active.call("query_qp"), path_mig_state=Migration.REARM)
    B1.pull()
    includes(pair.active.call("await", migrations=1), status=RETRY_EXC_ERR, migrations=0)


def test_silent_end_follows_a_migration(probe, switch):
    """With a hop limit, the messages have a global route header, and each path holds on to a GID."""
    pair = IbPair(probe, qps=True, path=path(A1, B1, hop_limit=1), alternate=path(A2, B2, hop_limit=1))
    pair.passive.call("receive")
    pair.active.call("send")
    pair.passive.flow(more=3)
    B1.pull()
    includes(pair.passive.flow(migrations=1, more=3), migrations=1, sent=0)
    pair.stop()
    pair.disconnect()


def test_destroy_returns_though_a_send_never_completes(probe, switch):
    """Each completion comes only after its id is gone, when KASAN would see a buffer that went with it."""

    def destroy(end, kind):
        switch.expect(kind)
        end.call("destroy")
        assert switch.release(), f"no {kind} was withheld"

    switch.withhold("req")
    lone = IbEnd.on(probe, A1)
    lone.call("req", service=1, path=PRIMARY)
    destroy(lone, "req")

    pair = IbPair(probe)
    switch.withhold("lap")
    pair.active.call("lap", alternate=pair.spare_path(0))
    destroy(pair.active, "lap")

    switch.withhold("rtu")
    destroy(RdmaPair(probe).active, "rtu")


def staged(test):
    def run():
        with stage() as arguments:
            test(*arguments)

    return run


def tests_of(names):
    return {name: staged(test) for name, test in names.items() if name.startswith("test_")}


@contextmanager
def stock_under_probe(*managers, users):
    with stock(*managers, users=users):
        Path("/sys/module/apm_probe/parameters/defer_notify").write_text("Y")
        yield


def on_the_stock_managers():
    """The same tests pass on the C modules, so the adapter does not favour ours."""
    with stock_under_probe("ib_cm", "rdma_cm", users="apm_probe"):
        for name, test in tests_of(vars(common)).items():
            print(f"# {name}", flush=True)
            test()


def on_the_stock_ib_cm():
    with stock_under_probe("ib_cm", users="apm_probe rdma_cm"):
        staged(rdma.over_the_stock_ib_cm)()


def unload():
    """ib_core warns if a GID of the devices is still held."""
    sh("rmmod soft_hca apm_probe")


if __name__ == "__main__":
    sh("modprobe -a soft_hca apm_probe")
    suite = tests_of(vars(common) | vars(lap) | vars(rdma) | globals())
    suite |= {"test_stock_managers": on_the_stock_managers, "test_stock_ib_cm": on_the_stock_ib_cm}
    suite |= tests_of(vars(ucm)) | sa.TESTS | {"test_roce": lap.on_roce, "test_unload": unload}
    ktap.main(suite)
