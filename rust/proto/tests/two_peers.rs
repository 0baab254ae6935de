// SPDX-License-Identifier: GPL-2.0

//! Two machines talking in virtual time.

#[path = "support/rng.rs"]
mod rng;
#[path = "support/scenes.rs"]
mod scenes;
#[path = "support/world.rs"]
mod world;

use rdma_proto::{
    ib::{
        Notice::*, //
        *,
    },
    pacing::Timing,
    time::{
        Instant,
        Millis, //
    },
    wire::{
        Kind,
        RejectReason, //
    }, //
};
use rng::Rng;
use scenes::*;
use world::{
    Seen::*, //
    *,
};

const DREP: Command<'static> = Command::SendDrep(&[]);

fn assert_ends_agree(world: &World) {
    let [client, server] = [CLIENT, SERVER].map(|end| world.connection(end));
    for (one, other, qpn) in [(client, server, 0x22), (server, client, 0x11)] {
        let (rtr, rts) = (one.rtr_attrs().unwrap(), other.rts_attrs().unwrap());
        assert_eq!(one.peer().id, other.local_id());
        assert_eq!((rtr.remote_qpn.get(), rtr.receive_psn), (qpn, rts.send_psn));
        assert_eq!(
            rtr.responder_resources,
            rts.requester.map(|it| it.initiator_depth)
        );
    }
}

#[test]
fn a_whole_life_survives_the_loss_of_any_one_message() {
    // One loss costs a resend, and a lost DREP must find the server still in timewait or after it.
    let patience = INTERVAL + MOMENT;
    for kind in [
        Kind::Apr,
        Kind::Req,
        Kind::Rep,
        Kind::Rtu,
        Kind::Dreq,
        Kind::Drep,
    ] {
        let mut world = until_rtu(losing(kind, 1), patience);
        world.run(patience);
        assert_ends_agree(&world);
        world.call(CLIENT, DREQ).unwrap();
        world.run(patience);
        world.call(SERVER, DREP).unwrap();
        world.run(AGES);

        let client = [Got(Kind::Rep), Got(Kind::Drep), Told(TimewaitExit)];
        let server = [
            Got(Kind::Req),
            Got(Kind::Rtu),
            Got(Kind::Dreq),
            Told(TimewaitExit),
        ];
        assert_eq!(world.ends[CLIENT].seen, client, "losing {kind:?}");
        assert_eq!(world.ends[SERVER].seen, server, "losing {kind:?}");
    }
}

#[test]
fn a_silent_peer_gets_sixteen_tries_in_74_seconds() {
    let mut world = losing(Kind::Req, usize::MAX);
    connect(&mut world).unwrap();
    world.run(Millis(16 * INTERVAL.0 - 1));
    assert_eq!(world.ends[CLIENT].seen, []);
    world.run(Millis(1));
    assert_eq!(world.ends[CLIENT].seen, [Told(ReqTimedOut)]);
    let expected = (0..16).map(|n| n * u64::from(INTERVAL.0));
    assert!(times_sent(&world, Kind::Req).into_iter().eq(expected));
}

#[test]
fn an_mra_buys_a_slow_server_time() {
    let mut world = perfect();
    connect(&mut world).unwrap();
    world.run(MOMENT);
    world.call(SERVER, Command::PrepareMra).unwrap();
    world.run(Millis(200_000));
    accept(&mut world).unwrap();
    world.run(MOMENT);
    assert_eq!(world.ends[CLIENT].seen, [Got(Kind::Mra), Got(Kind::Rep)]);
}

#[test]
fn notify_and_rtu_establish_once_in_either_order() {
    let mut early = until_rtu(perfect(), MOMENT);
    assert_eq!(early.call(SERVER, Command::Establish), Ok(()));
    early.run(AGES);
    assert_eq!(early.ends[SERVER].seen[1..], [Told(UserEstablished)]);

    let mut late = established(perfect());
    assert_eq!(
        late.call(SERVER, Command::Establish),
        Err(Refusal::AlreadyEstablished)
    );
    assert_eq!(late.ends[SERVER].seen[1..], [Got(Kind::Rtu)]);
}

#[test]
fn establishment_is_still_reported_after_a_quick_dreq() {
    let mut world = until_rtu(losing(Kind::Rtu, 1), MOMENT);
    world.ends[SERVER].busy = true;
    world.call(SERVER, Command::Establish).unwrap();
    world.call(CLIENT, DREQ).unwrap();
    world.run(MOMENT);
    world.ends[SERVER].busy = false;
    world.dispatch(SERVER);
    assert_eq!(
        world.ends[SERVER].seen[1..],
        [Told(UserEstablished), Got(Kind::Dreq)]
    );
}

#[test]
fn crossed_dreqs_end_both_sides() {
    let mut world = established(perfect());
    for command in [DREQ, DREP] {
        for end in [CLIENT, SERVER] {
            world.call(end, command).unwrap();
        }
        world.run(MOMENT);
    }
    world.run(AGES);
    for end in &world.ends {
        assert!(end.seen.ends_with(&[Got(Kind::Dreq), Told(TimewaitExit)]));
    }
}

#[test]
fn a_destroyed_id_resends_its_dreq_and_then_finishes() {
    for (lost, tries) in [(3, 4), (usize::MAX, 16)] {
        let mut world = established(losing(Kind::Dreq, lost));
        world.call(CLIENT, DESTROY).unwrap();
        world.run(Millis(3 * INTERVAL.0) + MOMENT);
        assert_eq!(world.call(SERVER, DREP).is_ok(), lost == 3);
        world.run(AGES);
        assert_eq!(times_sent(&world, Kind::Dreq).len(), tries);
        assert!(world.machine(CLIENT).unwrap().is_finished());
        assert_eq!(world.ends[CLIENT].seen, [Got(Kind::Rep)]);
    }
}

#[test]
fn a_failed_send_cancels_an_opening_but_not_a_teardown() {
    let mut world = perfect();
    world.sends_fail = true;
    connect(&mut world).unwrap();
    assert_eq!(world.state(CLIENT), State::Idle);

    let mut world = established(perfect());
    world.sends_fail = true;
    world.call(CLIENT, DREQ).unwrap();
    assert_eq!(world.state(CLIENT), State::Timewait);
}

#[test]
fn a_restarted_client_ends_its_old_connection_and_makes_a_new_one() {
    let mut world = established(perfect());
    world.ends[CLIENT].host.restart();
    world.ends[CLIENT].host.create(SERVER);
    connect(&mut world).unwrap();
    world.run(MOMENT);
    assert_eq!(world.ends[CLIENT].seen.last(), Some(&Got(Kind::Rej)));
    assert_eq!(world.ends[SERVER].seen.last(), Some(&Got(Kind::Drep)));
    world.run(AGES);
    assert_ends_agree(&established(world));
}

#[test]
fn resolution_is_retried() {
    let mut world = losing(Kind::SidrReq, 1);
    let params = SidrReqParam {
        timing: Timing {
            interval: Millis(100),
            retries: 1,
        },
        ..SidrReqParam::default()
    };
    world
        .call(CLIENT, Command::SendSidrReq(&params, Adapter::default()))
        .unwrap();
    world.run(Millis(100) + MOMENT);
    world
        .call(SERVER, Command::SendSidrRep(&SidrRepParam::default()))
        .unwrap();
    world.run(AGES);
    assert_eq!(world.ends[CLIENT].seen, [Got(Kind::SidrRep)]);
}

#[test]
fn a_held_request_starts_its_clock_when_it_is_sent() {
    let params = SidrReqParam {
        timing: Timing {
            interval: Millis(100),
            retries: 0,
        },
        ..SidrReqParam::default()
    };
    let mut machine = Machine::new(Default::default());
    let resolve = Input::Command(Command::SendSidrReq(&params, Adapter::default()));
    let mut step = machine.plan(resolve, Instant(0)).unwrap();
    step.hold();
    let (mut request, mut again) = ([0; 256], [0; 256]);
    assert!(step.keeps());
    machine
        .compose(&step, &resolve, None, &mut request)
        .unwrap();
    machine.commit(&step);
    assert_eq!(machine.connection().deadline(), None);

    let sent = machine.plan(Input::Slot, Instant(500)).unwrap();
    machine
        .compose(&sent, &Input::Slot, Some(&request), &mut again)
        .unwrap();
    assert_eq!(again, request);
    assert_eq!(sent.next().deadline(), Some(Instant(600)));
}

#[test]
fn the_clock_of_a_resend_stands_still_while_it_waits_for_a_slot() {
    let mut world = losing(Kind::Req, 1);
    connect(&mut world).unwrap();
    let mut machine = world.machine(CLIENT).unwrap().clone();
    let mut step = machine.plan(Input::Timer, Instant(0) + INTERVAL).unwrap();
    assert!(step.errand().is_some());
    step.hold();
    machine.commit(&step);
    assert_eq!(machine.connection().deadline(), None);

    let later = Instant(0) + AGES;
    let sent = machine.plan(Input::Slot, later).unwrap();
    assert_eq!(sent.outgoing().unwrap().purpose, Purpose::Resend);
    assert_eq!(sent.next().deadline(), Some(later + INTERVAL));
}

/// Makes one random call, or lets some time pass.
fn random_move(world: &mut World, rng: &mut Rng) {
    let end = rng.below(2) as usize;
    let reject = RejParam::new(RejectReason::CONSUMER_DEFINED, &[]);
    world.sends_fail = rng.below(20) == 0;
    world.ends[end].busy = rng.below(3) == 0;
    let _ = match rng.below(100) {
        0..15 => accept(world),
        15..30 => world.call(end, RTU),
        30..40 => world.call(end, Command::Establish),
        40..45 => world.call(end, Command::PrepareMra),
        45..49 => world.call(end, DREQ),
        49..55 => world.call(end, DREP),
        55 => world.call(end, Command::SendRej(&reject)),
        56 => world.call(end, DESTROY),
        _ => {
            world.run(Millis(1 << rng.below(14)));
            Ok(())
        }
    };
}

#[test]
fn promises_hold_under_loss_duplication_and_reordering() {
    let (mut by_rtu, mut by_notify) = (0, 0);
    for seed in 0..5000 {
        let (mut rng, mut weather) = (Rng(seed), Rng(!seed));
        let mut world = World::new(Box::new(move |_| {
            let copies = [0, 1, 1, 1, 2][weather.below(5) as usize];
            (0..copies)
                .map(|_| Millis(1 << weather.below(13)))
                .collect()
        }));
        if seed % 2 == 0 {
            world.hasten();
        }
        connect(&mut world).unwrap();
        let mut was_established = false;
        for _ in 0..80 {
            random_move(&mut world, &mut rng);
            was_established |= world.state(SERVER) == State::Established;
            if [CLIENT, SERVER].map(|end| world.state(end)) == [State::Established; 2] {
                assert_ends_agree(&world);
            }
        }
        world.ends[SERVER].busy = false;
        world.dispatch(SERVER);

        let (machine, seen) = (world.machine(SERVER), &world.ends[SERVER].seen);
        let count = |event| seen.iter().filter(|&&it| it == event).count();
        let establishments = count(Got(Kind::Rtu)) + count(Told(UserEstablished));
        assert!(establishments <= 1, "seed {seed}: {seen:?}");
        if was_established && !machine.unwrap().mailbox.is_closed() {
            let first = seen
                .iter()
                .find(|it| !matches!(it, Got(Kind::Req | Kind::Mra)));
            assert!(
                matches!(first, Some(Got(Kind::Rtu) | Told(UserEstablished))),
                "seed {seed}"
            );
        }
        by_rtu += count(Got(Kind::Rtu));
        by_notify += count(Told(UserEstablished));

        // A REQ that is still under way may yet make the server's id.
        for end in [CLIENT, SERVER] {
            let _ = world.call(end, DESTROY);
            let told = world.ends[end].seen.len();
            world.run(AGES);
            assert_eq!(
                (world.state(end), world.ends[end].seen.len()),
                (State::Idle, told)
            );
        }
    }
    assert!(by_rtu > 100 && by_notify > 100, "{by_rtu} and {by_notify}");
}
