# SPDX-License-Identifier: GPL-2.0
"""What must leave a live connection alone."""

from lib import apm, scenes
from lib.hca import ALWAYS
from lib.ktap import equal, soak_only
from lib.probe import QP_XRC_INI, Probe, path
from lib.probe import Event as IbEvent
from lib.rdma import Event, mask
from lib.rdma_scenes import hang_up
from lib.system import parameters, sh, wait_until

from .deaths import every_kind
from .stage import LONG, SHORT, both_families, c_only, ours_only, stay_quiet, sysctl


def test_loss_and_a_handler_that_is_stuck(stage):
    listener, stuck = stage.listener(stage.far, 7001), stage.client(stage.near, 7001)
    # A kernel handler that blocks stops the whole of the C manager.
    if stage.is_far_ours:
        listener.call("behave", hold_on=mask(Event.ESTABLISHED))
    stuck.call("set_peer_timeout", value=SHORT)
    held = stuck.join(listener)
    ends, others = every_kind(stage, seconds=SHORT)
    with stage.near.losing(30), stage.far.losing(30):
        stay_quiet(stuck, held, *ends, *others, seconds=2 * SHORT)
    for pair in zip(ends, others, strict=True):
        hang_up(*pair)


def test_handshake_under_way(stage):
    listener, active = stage.listener(stage.far), stage.client(stage.near)
    active.call("set_peer_timeout", value=SHORT)
    with stage.far.dropping("rtu"), stage.near.counting("probes/answered", 4):
        passive = active.with_qp().connect(listener)
        passive.with_qp().accept()
        active.expect(Event.ESTABLISHED)
        stay_quiet(active, passive, seconds=1.5 * SHORT)
    passive.expect(Event.ESTABLISHED)
    hang_up(active, passive)


@ours_only
def test_path_migration(_):
    with apm.stage() as (probe, _), parameters("ib_cm", peer_timeout=SHORT):
        pair = apm.RdmaPair(probe).start()
        pair.await_armed()
        pair.fail_over()
        stay_quiet(*pair.ends, seconds=1.5 * SHORT)
        pair.stop()
        pair.disconnect()


@ours_only
def test_primary_path_that_fails_while_nothing_is_sent(_):
    with apm.stage() as (probe, switch), parameters("ib_cm", peer_timeout=SHORT):
        pair = apm.IbPair(probe)
        pair.ports[1].pull()
        stay_quiet(*pair.ends, seconds=1.5 * SHORT)
        switch.drop("drep", ALWAYS)
        switch.drop("dreq", ALWAYS)
        for end in pair.ends:
            end.expect(IbEvent.DREQ)


@ours_only
def test_xrc_target_may_give_up_its_id(stage):
    with Probe() as probe, parameters("ib_cm", peer_timeout=SHORT):
        listener, active = probe.listen(1, stage.far), probe.create(stage.near)
        active.call("req", service=1, qp_type=QP_XRC_INI, **path(stage.near.ip, stage.far.ip))
        passive = scenes.shake_hands(active, listener)
        passive.call("destroy")
        with stage.near.counting("probes/answered", 3):
            stay_quiet(active, seconds=1.5 * SHORT)


@both_families
def test_neighbour_entry_that_fails_is_no_event(stage):
    end, other = stage.connection()
    stage.forget_neighbours()
    with stage.dead(stage.far):
        sh(f"ip neigh replace {stage.ip(stage.far)} dev {stage.near.link} use")
        wait_until(lambda: "FAILED" in sh(f"ip neigh show {stage.ip(stage.far)}"), "the entry to fail")
    stay_quiet(end)
    hang_up(end, other)


@ours_only
@both_families
def test_probes_leave_room_in_the_neighbour_table(stage):
    end, _ = stage.connection()
    stage.forget_neighbours()
    with stage.near.counting("probes/answered"):
        end.call("set_peer_timeout", value=LONG)
    with sysctl(f"net/ipv{6 if stage.ipv6 else 4}/neigh/default/gc_thresh3", 1):
        stage.near.sh(f"ip neigh del {stage.ip(stage.far)} dev {stage.near.link}")
        end.call("set_peer_timeout", value=2)
        stay_quiet(end, seconds=4)
        equal(sh(f"ip neigh show {stage.ip(stage.far)} dev {stage.near.link}"), "")


def probed_for(stage, connections, seconds):
    listener = stage.listener(stage.far)
    ends = [stage.client(stage.near) for _ in range(connections)]
    others = [end.join(listener) for end in ends]
    before = stage.near.counter("probes/answered")
    with parameters("ib_cm", peer_timeout=SHORT):
        stay_quiet(listener, *ends, *others, seconds=seconds)
    answered = stage.near.counter("probes/answered") - before
    print(f"# {answered} probes were answered in {seconds} s")
    assert answered >= seconds / SHORT
    for pair in zip(ends, others, strict=True):
        hang_up(*pair)


@c_only
def test_probed_c_host_notices_nothing(stage):
    probed_for(stage, 20, 2 * SHORT)


@soak_only
@c_only
def test_c_host_with_1000_connections_is_probed_for_ten_minutes(stage):
    probed_for(stage, 1000, 600)
