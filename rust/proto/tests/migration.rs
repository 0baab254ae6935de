// SPDX-License-Identifier: GPL-2.0

//! Alternate paths, between two machines in virtual time.

#[path = "support/rng.rs"]
mod rng;
#[path = "support/scenes.rs"]
#[expect(dead_code)]
mod scenes;
#[path = "support/world.rs"]
#[expect(dead_code)]
mod world;

use rdma_proto::{
    ib::{
        Notice::*,
        *, //
    },
    time::{
        Millis,
        TimeCode, //
    },
    wire::*, //
};
use rng::Rng;
use scenes::*;
use world::{
    Seen::*,
    *, //
};

/// Paths are told apart by their packet life, which shows in the ACK timeout.
fn propose(world: &mut World, end: usize, packet_life: u8) -> Result<(), Refusal> {
    let load = LapParam {
        path: path(packet_life.into(), packet_life),
        ..LapParam::default()
    };
    world.call(end, Command::SendLap(&load))
}

fn answer(world: &mut World, end: usize, status: AprStatus) -> Result<(), Refusal> {
    let outcome = AprParam {
        status,
        ..AprParam::default()
    };
    world.call(end, Command::SendApr(&outcome))
}

/// Returns the packet life of the path that each end would arm its QP with.
fn armed(world: &World) -> [Option<u8>; 2] {
    [CLIENT, SERVER].map(|end| {
        world
            .connection(end)
            .rearm_ack_timeout()
            .ok()
            .map(|it| it.get() - 1)
    })
}

fn laps(world: &World) -> [LapState; 2] {
    [CLIENT, SERVER].map(|end| world.connection(end).lap_state())
}

fn connected(world: World) -> World {
    let mut world = established(world);
    world.ends.iter_mut().for_each(|end| end.seen.clear());
    world
}

fn exchange(world: &mut World, packet_life: u8, status: AprStatus, time: Millis) {
    propose(world, CLIENT, packet_life).unwrap();
    world.run(time);
    answer(world, SERVER, status).unwrap();
    world.run(time);
}

#[test]
fn a_path_is_loaded_once_whichever_message_is_lost() {
    for lost in [Kind::Lap, Kind::Apr, Kind::Drep] {
        let mut world = connected(losing(lost, 1));
        exchange(&mut world, 10, AprStatus::SUCCESS, INTERVAL + MOMENT);
        assert_eq!(
            (armed(&world), laps(&world)),
            ([Some(10); 2], [LapState::Idle; 2])
        );
        assert_eq!(world.ends[CLIENT].seen, [Got(Kind::Apr)]);
        assert_eq!(world.ends[SERVER].seen, [Got(Kind::Lap)]);
    }
}

#[test]
fn a_refused_path_shows_until_the_answer_and_is_not_kept() {
    let mut world = connected(perfect());
    exchange(&mut world, 10, AprStatus::SUCCESS, MOMENT);
    propose(&mut world, CLIENT, 12).unwrap();
    world.run(MOMENT);
    assert_eq!(armed(&world), [Some(12); 2]);
    answer(&mut world, SERVER, AprStatus::REJECT).unwrap();
    world.run(MOMENT);
    assert_eq!(armed(&world), [Some(10); 2]);
}

#[test]
fn a_lap_that_times_out_leaves_the_id_usable() {
    let mut world = connected(losing(Kind::Lap, 16));
    propose(&mut world, CLIENT, 10).unwrap();
    world.run(AGES);
    assert_eq!(times_sent(&world, Kind::Lap).len(), 16);
    assert_eq!(world.ends[CLIENT].seen, [Told(LapTimedOut)]);
    assert_eq!(
        (armed(&world)[CLIENT], laps(&world)[CLIENT]),
        (None, LapState::Idle)
    );
    exchange(&mut world, 12, AprStatus::SUCCESS, MOMENT);
    assert_eq!(armed(&world), [Some(12); 2]);
}

#[test]
fn a_late_copy_of_the_lap_before_is_dropped() {
    let mut first = true;
    let mut world = connected(World::new(Box::new(move |kind| {
        match kind == Kind::Lap && core::mem::take(&mut first) {
            true => vec![Millis(1), INTERVAL],
            false => vec![Millis(1)],
        }
    })));
    exchange(&mut world, 10, AprStatus::SUCCESS, MOMENT);
    exchange(&mut world, 12, AprStatus::SUCCESS, MOMENT);
    world.run(INTERVAL);
    assert_eq!(
        (armed(&world), laps(&world)),
        ([Some(12); 2], [LapState::Idle; 2])
    );
}

#[test]
fn an_apr_that_cannot_be_sent_answers_the_repeated_lap() {
    let mut world = connected(perfect());
    propose(&mut world, CLIENT, 10).unwrap();
    world.run(MOMENT);
    world.sends_fail = true;
    answer(&mut world, SERVER, AprStatus::SUCCESS).unwrap();
    world.sends_fail = false;
    world.run(INTERVAL);
    assert_eq!(world.ends[CLIENT].seen, [Got(Kind::Apr)]);
}

#[test]
fn migration_uses_up_the_path_and_sets_timewait() {
    let mut world = connected(perfect());
    assert!(world.call(CLIENT, Command::Migrate).is_err());
    exchange(&mut world, 10, AprStatus::SUCCESS, MOMENT);
    propose(&mut world, CLIENT, 20).unwrap();
    assert!(world.call(CLIENT, Command::Migrate).is_err());
    world.run(MOMENT);
    answer(&mut world, SERVER, AprStatus::SUCCESS).unwrap();
    world.run(MOMENT);

    world.call(CLIENT, Command::Migrate).unwrap();
    assert_eq!(armed(&world)[CLIENT], None);
    assert!(world.call(CLIENT, Command::Migrate).is_err());
    world.call(CLIENT, DREQ).unwrap();
    world.run(MOMENT);
    world.call(SERVER, Command::SendDrep(&[])).unwrap();
    world.run(TimeCode::new(21).millis());
    assert_eq!(world.state(CLIENT), State::Timewait);
    world.run(MOMENT);
    assert_eq!(world.state(CLIENT), State::Idle);
}

#[test]
fn of_crossed_laps_the_clients_wins() {
    let mut world = connected(perfect());
    propose(&mut world, CLIENT, 10).unwrap();
    propose(&mut world, SERVER, 12).unwrap();
    world.run(INTERVAL + MOMENT);
    assert_eq!(world.ends[SERVER].seen, [Got(Kind::Apr), Got(Kind::Lap)]);
    answer(&mut world, SERVER, AprStatus::SUCCESS).unwrap();
    world.run(AGES);
    assert_eq!(world.ends[CLIENT].seen, [Got(Kind::Apr)]);
    assert_eq!(armed(&world), [Some(10); 2]);
}

#[test]
fn an_mra_buys_time_for_a_lap() {
    for on_repeat_only in [false, true] {
        let mut world = connected(perfect());
        propose(&mut world, CLIENT, 10).unwrap();
        world.run(MOMENT);
        let delay = MraParam {
            service_timeout: TimeCode::new(26),
            on_repeat_only,
            ..MraParam::default()
        };
        world.call(SERVER, Command::SendMra(&delay)).unwrap();
        assert!(world.call(SERVER, Command::SendMra(&delay)).is_err());
        world.run(Millis(200_000));
        assert_eq!(laps(&world), [LapState::MraRcvd, LapState::MraSent]);
        assert_eq!(
            times_sent(&world, Kind::Lap).len(),
            1 + usize::from(on_repeat_only)
        );
        answer(&mut world, SERVER, AprStatus::SUCCESS).unwrap();
        world.run(MOMENT);
        assert_eq!(world.ends[CLIENT].seen, [Got(Kind::Mra), Got(Kind::Apr)]);
    }
}

#[test]
fn a_dreq_cancels_a_lap_without_an_event() {
    for end in [CLIENT, SERVER] {
        let mut world = connected(losing(Kind::Lap, 1));
        propose(&mut world, CLIENT, 10).unwrap();
        world.call(end, DREQ).unwrap();
        world.run(AGES);
        assert_eq!(times_sent(&world, Kind::Lap).len(), 1);
        assert!(!world.ends[CLIENT].seen.contains(&Told(LapTimedOut)));
    }
}

#[test]
fn a_lap_right_after_a_lost_rtu_does_not_strand_the_server() {
    let mut world = until_rtu(losing(Kind::Rtu, 1), MOMENT);
    propose(&mut world, CLIENT, 10).unwrap();
    world.run(INTERVAL + MOMENT);
    assert_eq!(
        world.ends[SERVER].seen,
        [Got(Kind::Req), Got(Kind::Rtu), Got(Kind::Lap)]
    );
}

/// Messages are lost and doubled, but keep their order, as they do on one path.
#[test]
fn the_ends_agree_whatever_is_lost_or_crosses() {
    let mut loaded = 0;
    for seed in 0..500 {
        let (mut rng, mut weather) = (Rng(seed), Rng(!seed));
        let mut world = connected(World::new(Box::new(move |kind| {
            let copies = if matches!(kind, Kind::Lap | Kind::Apr) {
                weather.below(4).min(2)
            } else {
                1
            };
            vec![Millis(1); copies as usize]
        })));
        for _ in 0..30 {
            let end = rng.below(2) as usize;
            let _refused = match rng.below(3) {
                0 => propose(&mut world, end, 5 + rng.below(20) as u8),
                1 => answer(&mut world, end, AprStatus(3 * rng.below(2) as u8)),
                _ => Ok(()),
            };
            world.run([Millis(0), Millis(1), INTERVAL][rng.below(3) as usize]);
        }
        while laps(&world).iter().any(|state| state.is_under_way()) {
            for end in [CLIENT, SERVER] {
                let _none_owed = answer(&mut world, end, AprStatus::SUCCESS);
            }
            world.run(INTERVAL);
        }
        // One that gave up cannot know what the other went on to answer.
        if world
            .ends
            .iter()
            .all(|end| !end.seen.contains(&Told(LapTimedOut)))
        {
            let [client, server] = armed(&world);
            assert_eq!(client, server, "seed {seed}");
            loaded += usize::from(client.is_some());
        }
    }
    assert!(loaded > 300, "only {loaded} runs loaded a path");
}
