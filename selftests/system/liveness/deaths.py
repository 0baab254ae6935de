# SPDX-License-Identifier: GPL-2.0
"""Peers that have forgotten a connection, and peers that are silent."""

import time
from errno import EINVAL, ETIMEDOUT

from lib import apm, tool, ucma
from lib.hca import B1
from lib.ktap import equal, includes
from lib.probe import Event as IbEvent
from lib.rdma import QpState
from lib.rdma_scenes import hang_up
from lib.system import parameters, sh, wait_until

from .stage import LONG, SHORT, both_families, c_only, ends_with, ours_only, stay_quiet

REM_ABORT_ERR = 16
LONGEST = 43_200


def every_kind(stage, **options):
    """Returns the near and the far ends of a connection each way, over each family."""
    made = [it.connection(outgoing=way, **options) for it in stage.families() for way in (True, False)]
    return [near for near, _ in made], [far for _, far in made]


@ours_only
def test_by_default_silence_is_shown_and_a_restart_is_noticed(stage):
    ends, _ = every_kind(stage)
    # The neighbour entries fail too, which is no reason for an event.
    stage.forget_neighbours()
    with stage.dead(stage.far):
        for it in stage.families():
            peer = {"device": stage.near.device, "peer": it.ip(stage.far)}
            wait_until(lambda at=peer: any("silent_ms" in row for row in tool.rows("peers", **at)), "silence to show")
        shown = tool.rows("connections", device=stage.near.device, state="ESTABLISHED")
        equal(["silent_ms" in row for row in shown], [True] * len(ends))
        assert "Silent" in sh("rdma-cm connections")
        stay_quiet(*ends)
        stage.restart(stage.far)
    # An event is waited for for a minute.
    for end in ends:
        ends_with(end)
    tool.row("failures", cause="the peer has forgotten the connection", module="rdma_probe")
    stay_quiet(*ends)


@ours_only
def test_by_default_a_lost_dreq_is_noticed_whatever_the_traffic(stage):
    (lost, gone), (kept, _) = every_kind(stage, qps=True), every_kind(stage)

    def is_noticed():
        for it in stage.families():
            for end in it.connection():
                end.call("destroy")
        return all(end.pending(0) for end in lost)

    with stage.near.dropping_goodbyes():
        for end in gone:
            end.call("destroy")
        wait_until(is_noticed, "the lost connections to end")
    for end in lost:
        ends_with(end)
        end.call("disconnect")
        includes(end.call("query_qp"), qp_state=QpState.ERR)
    stay_quiet(*lost, *kept)


@ours_only
def test_many_connections_cost_a_few_probes_and_all_end(stage):
    listener = stage.listener(stage.far)
    ends = [stage.client(stage.near) for _ in range(200)]
    for end in ends:
        end.join(listener)
    with parameters("ib_cm", peer_timeout=LONG):
        before = stage.near.counter("probes/sent")
        stay_quiet(*ends, seconds=LONG / 2)
        assert 1 <= stage.near.counter("probes/sent") - before <= 4
        with stage.near.counting("probes/forgotten", len(ends)):
            stage.restart(stage.far)
        for end in ends:
            ends_with(end)


def test_silent_peer_ends_the_connections_that_have_a_time(stage):
    (timed, _), (patient, others) = every_kind(stage, seconds=SHORT), every_kind(stage)
    stay_quiet(*timed, seconds=SHORT)
    with stage.dead(stage.far), stage.near.counting("probes/timed_out", len(timed)):
        began = time.monotonic()
        ends_with(timed[0], ETIMEDOUT)
        assert time.monotonic() - began > SHORT - 1
        for end in timed[1:]:
            ends_with(end, ETIMEDOUT)
        stay_quiet(*timed, *patient)
    tool.row("failures", cause="peer silent for the time that is set", module="rdma_probe")
    for pair in zip(patient, others, strict=True):
        hang_up(*pair)


def test_time_of_the_system_holds_at_once_unless_the_id_has_its_own(stage):
    (usual, _), (exempt, _) = every_kind(stage), every_kind(stage, seconds=0)
    with stage.dead(stage.far), parameters("ib_cm", peer_timeout=SHORT):
        for end in usual:
            ends_with(end, ETIMEDOUT)
        stay_quiet(*exempt, seconds=1)
        for end in exempt:
            end.call("set_peer_timeout", value=1)
            ends_with(end, ETIMEDOUT)


@ours_only
def test_our_own_link_down_is_silence(stage):
    (timed, _), (patient, others) = every_kind(stage, seconds=SHORT), every_kind(stage)
    stage.near.sh(f"ip link set {stage.near.link} down")
    for end in timed:
        ends_with(end, ETIMEDOUT)
    stay_quiet(*patient)
    stage.repair()
    for pair in zip(patient, others, strict=True):
        hang_up(*pair)


@c_only
def test_other_stack_is_probed_only_with_a_time_and_cannot_say_what_it_has(stage):
    ends, _ = every_kind(stage)
    before = stage.far.counter("rx_msgs/dreq")
    stay_quiet(*ends, seconds=32)
    equal(stage.far.counter("rx_msgs/dreq"), before)
    stage.restart(stage.far)
    stage.repair()
    with parameters("ib_cm", peer_timeout=SHORT), stage.near.counting("probes/answered", 4):
        stay_quiet(*ends, seconds=1.5 * SHORT)


@ours_only
def test_one_parameter_turns_it_off(stage):
    ends, _ = every_kind(stage, seconds=1000)
    with parameters("ib_cm", probe_peers=0):
        before = stage.near.counter("probes/sent")
        for end in ends:
            end.call("set_peer_timeout", value=2)
        with stage.dead(stage.far):
            stay_quiet(*ends, seconds=4)
        equal(stage.near.counter("probes/sent"), before)
        for end in ends:
            end.call("set_peer_timeout", value=LONG)
        stage.restart(stage.far)
    for end in ends:
        ends_with(end)


@ours_only
def test_direct_user_gets_the_dreq_event(_):
    with apm.stage() as (probe, switch):
        pair = apm.IbPair(probe, alternate=None)
        pair.active.call("set_peer_timeout", value=LONG)
        switch.drop("dreq")
        with parameters("ib_cm", early_resend=0):
            pair.passive.call("dreq")
        includes(pair.active.expect(IbEvent.DREQ), send_status=REM_ABORT_ERR)
        pair.active.call("drep")

        pair = apm.IbPair(probe, alternate=None)
        pair.active.call("set_peer_timeout", value=SHORT)
        B1.pull()
        includes(pair.active.expect(IbEvent.DREQ), send_status=apm.RESP_TIMEOUT_ERR)
        pair.active.call("drep")


@ours_only
@both_families
def test_program_sets_a_time(stage):
    with ucma.File() as client, ucma.File() as server:
        listener = server.listen(stage.far, stage.at(stage.far))
        active = client.routed(stage.at(stage.far))
        for end in listener, active:
            end.set(ucma.PEER_TIMEOUT, SHORT.to_bytes(4, "little"))
            for bad in (LONGEST + 1).to_bytes(4, "little"), b"\xff" * 4, b"\0", bytes(8):
                equal(end.errno("SET_OPTION", **ucma.option(ucma.PEER_TIMEOUT, bad)), EINVAL)
        active.join(listener)
        with stage.dead(stage.far):
            for file in client, server:
                includes(file.expect("DISCONNECTED"), status=-ETIMEDOUT)


@ours_only
def test_parameters_refuse_what_is_out_of_range(_):
    for name, value, usual in ("peer_timeout", LONGEST + 1, "0"), ("probe_peers", 2, "1"):
        file = f"/sys/module/ib_cm/parameters/{name}"
        equal(sh(f"! /bin/echo {value} 2>/dev/null >{file}; cat {file}").strip(), usual)
