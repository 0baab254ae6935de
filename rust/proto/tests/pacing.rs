// SPDX-License-Identifier: GPL-2.0

//! The rules of early resending, between two machines and for one peer's pace and window.

#[path = "support/scenes.rs"]
#[expect(dead_code)]
mod scenes;
#[path = "support/world.rs"]
mod world;

use rdma_proto::{
    ib::*,
    pacing::*,
    time::{
        Instant,
        Millis,
        TimeCode, //
    },
    wire::*, //
};
use scenes::*;
use world::{
    Seen::*, //
    *,
};

const PATIENCE: Millis = Millis(16 * INTERVAL.0);
/// What a prepared MRA asks for, and the path's round trip.
const SERVICE_TIME: u64 = 65_536 + 512;

fn eager(mut world: World) -> World {
    world.hasten();
    world
}

/// Returns a world whose server has the request, and answers each repeat with an MRA.
fn thinking(world: World) -> World {
    let mut world = eager(world);
    connect(&mut world).unwrap();
    world.run(MOMENT);
    world.call(SERVER, Command::PrepareMra).unwrap();
    world
}

fn time_of_giving_up(world: &mut World) -> u64 {
    while world.state(CLIENT) != State::Idle {
        world.run(Millis(1));
    }
    assert_eq!(
        world.ends[CLIENT].seen.last(),
        Some(&Told(Notice::ReqTimedOut))
    );
    world.now.0
}

#[test]
fn a_silent_peer_gets_doubling_gaps_and_the_stock_patience() {
    let mut world = eager(losing(Kind::Req, usize::MAX));
    connect(&mut world).unwrap();
    assert_eq!(time_of_giving_up(&mut world), u64::from(PATIENCE.0));

    let sent = times_sent(&world, Kind::Req);
    let gaps: Vec<u64> = sent.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let (early, regular) = gaps.split_at(5);
    for (doublings, gap) in early.iter().enumerate() {
        assert!(
            (128 << doublings..=160 << doublings).contains(gap),
            "{gaps:?}"
        );
    }
    assert!(
        regular.iter().all(|gap| (3456..=4608).contains(gap)),
        "{gaps:?}"
    );
    assert!(regular.iter().any(|&gap| gap != regular[0]), "no jitter");
}

#[test]
fn mras_move_the_deadline_up_to_the_limit_and_set_the_interval() {
    let mut world = thinking(perfect());
    assert_eq!(time_of_giving_up(&mut world), u64::from(MRA_LIMIT.0));
    assert_eq!(world.ends[CLIENT].seen.len(), 2);
    let sent = times_sent(&world, Kind::Req);
    let gaps = Vec::from_iter(sent[1..].windows(2).map(|it| it[1] - it[0]));
    assert_eq!(gaps, [SERVICE_TIME + 2; 4]);
}

#[test]
fn after_one_mra_a_silent_peer_has_all_the_time_that_it_asked_for() {
    let mut answered = 0;
    let mut world = thinking(World::new(Box::new(move |kind| {
        answered += usize::from(kind == Kind::Mra);
        Vec::from_iter((answered <= 1).then_some(Millis(1)))
    })));
    assert_eq!(time_of_giving_up(&mut world), u64::from(MRA_LIMIT.0));
}

#[test]
fn a_rejection_lost_after_an_mra_is_asked_for_again() {
    let mut world = thinking(losing(Kind::Rej, 1));
    world.run(Millis(200));
    let reject = RejParam::default();
    world.call(SERVER, Command::SendRej(&reject)).unwrap();
    world.run(Millis(SERVICE_TIME as u32));
    assert_eq!(world.ends[CLIENT].seen, [Got(Kind::Mra), Got(Kind::Rej)]);
}

#[test]
fn an_mra_does_not_turn_a_short_interval_into_a_flood() {
    let hasty = ReqParam {
        primary: path(1, 8),
        remote_response_timeout: TimeCode::new(11),
        max_cm_retries: 15,
        ..ReqParam::default()
    };
    let mut world = eager(perfect());
    let request = Command::SendReq(&hasty, Adapter::default());
    world.call(CLIENT, request).unwrap();
    world.run(MOMENT);
    world.call(SERVER, Command::PrepareMra).unwrap();
    world.run(Millis(60_000));
    assert_eq!(world.state(CLIENT), State::MraReqRcvd);
    assert!(times_sent(&world, Kind::Req).len() < 30);
}

#[test]
fn a_reply_lost_after_an_mra_is_soon_repeated() {
    let mut world = thinking(losing(Kind::Rep, 1));
    world.run(Millis(200));
    accept(&mut world).unwrap();
    world.run(Millis(200));
    assert_eq!(world.ends[CLIENT].seen, [Got(Kind::Mra), Got(Kind::Rep)]);
}

#[test]
fn a_destroyed_id_gets_through_three_losses_in_two_seconds_however_slow_its_peer() {
    let mut world = eager(established(losing(Kind::Dreq, 3)));
    let pace = world.paces.as_mut().unwrap()[CLIENT].of(SERVER);
    pace.answered(sent_at(0), Instant(10));
    (0..50).for_each(|_| pace.answered(sent_at(0), Instant(900)));
    world.run(INTERVAL);
    world.call(CLIENT, DESTROY).unwrap();
    world.run(Millis(2000));
    assert_eq!(world.state(SERVER), State::DreqRcvd);
}

#[test]
fn sidr_lap_and_requests_without_retries_keep_the_fixed_timing() {
    let resolve = SidrReqParam {
        timing: Timing {
            interval: INTERVAL,
            retries: 15,
        },
        ..SidrReqParam::default()
    };
    let load = LapParam {
        path: path(5, 16),
        ..LapParam::default()
    };
    let once = ReqParam {
        remote_response_timeout: Timeout::USUAL.response,
        ..ReqParam::default()
    };
    let adapter = Adapter::default();
    for (kind, command) in [
        (Kind::SidrReq, Command::SendSidrReq(&resolve, adapter)),
        (Kind::Lap, Command::SendLap(&load)),
        (Kind::Req, Command::SendReq(&once, adapter)),
    ] {
        let mut world = eager(losing(kind, usize::MAX));
        if kind == Kind::Lap {
            world = established(world);
        }
        world.call(CLIENT, command).unwrap();
        world.run(Millis(INTERVAL.0 - 1));
        assert_eq!(times_sent(&world, kind).len(), 1, "{kind:?}");
    }
}

#[test]
fn the_late_answer_to_an_ids_last_request_is_not_taken_for_the_next() {
    let mut world = World::new(Box::new(|kind| match kind {
        Kind::Rej => vec![Millis(1), Millis(50)],
        _ => vec![Millis(1)],
    }));
    connect(&mut world).unwrap();
    world.run(MOMENT);
    world
        .call(SERVER, Command::SendRej(&RejParam::default()))
        .unwrap();
    world.run(MOMENT);

    connect(&mut world).unwrap();
    world.run(Millis(100));
    assert_eq!(world.state(CLIENT), State::ReqSent);
}

#[test]
fn a_rejection_after_the_reply_is_replayed_as_one_of_the_request() {
    let mut world = losing(Kind::Rep, usize::MAX);
    connect(&mut world).unwrap();
    world.run(MOMENT);
    accept(&mut world).unwrap();
    assert!(!world.machine(SERVER).unwrap().connection().is_replayed());
    world.call(SERVER, DESTROY).unwrap();
    world.run(MOMENT);
    assert_eq!(world.state(CLIENT), State::ReqSent);
    let replay = world.ends[SERVER].host.history.values().next().cloned();
    world.arrive(CLIENT, &replay.flatten().unwrap());
    assert_eq!(world.ends[CLIENT].seen, [Got(Kind::Rej)]);
}

fn sent_at(time: u64) -> Flight {
    Schedule::start(Timing::default(), Instant(time)).flight()
}

/// Returns how many of a full window, all sent at 0, are resent at `time`.
fn resent(pace: &mut Pace, time: u64) -> usize {
    let port = &mut ProbeBudget::default();
    let resends = (0..WINDOW_SIZE).map(|_| pace.resends_early(sent_at(0), port, Instant(time)));
    resends.filter(|&it| it).count()
}

#[test]
fn a_silent_peer_gets_a_few_probes_in_ever_longer_rounds() {
    let mut pace = Pace::default();
    let counts = [127, 128, 255, 256, 511, 512].map(|time| resent(&mut pace, time));
    assert_eq!(counts, [0, 4, 0, 4, 0, 4]);
}

#[test]
fn only_the_answer_to_a_later_message_shows_a_loss() {
    let (mut busy, mut lossy) = (Pace::default(), Pace::default());
    for (pace, sent) in [(&mut busy, 0), (&mut lossy, 1)] {
        (0..30).for_each(|_| pace.answered(sent_at(0), Instant(10)));
        pace.answered(sent_at(sent), Instant(20));
        pace.answered(sent_at(0), Instant(40));
    }
    assert_eq!(resent(&mut busy, 55), 0);
    assert_eq!(resent(&mut lossy, 55), 16 + 32 / 8);
}

#[test]
fn resends_that_do_no_good_come_to_one_a_second() {
    let mut pace = Pace::default();
    pace.answered(sent_at(1), Instant(10));
    let total: usize = (1..=1000).map(|it| resent(&mut pace, it * 100)).sum();
    assert!((100..=117).contains(&total), "{total}");
}

#[test]
fn the_timeout_follows_the_round_trip_within_limits() {
    let mut pace = Pace::default();
    let timeouts = [200, 1, 60_000].map(|time| {
        (0..50).for_each(|_| pace.answered(sent_at(0), Instant(time)));
        pace.timeout().0
    });
    assert_eq!(timeouts, [400, 32, 1000]);
}

#[test]
fn a_window_is_shared_fairly_between_services() {
    let mut window = Window::default();
    let mut fill = |service| {
        let errand = Errand::Service(ServiceId(service));
        let entries = Vec::from_iter((0..200).map(|_| window.enter(errand)));
        let admitted = entries.iter().filter(|entry| entry.1 == Turn::Now).count();
        (entries[0].0, admitted)
    };
    let [(paused, first), (live, second)] = [1, 2].map(&mut fill);
    assert_eq!([first, second], [WINDOW_SIZE, LANE_SHARE]);
    assert_eq!([3, 4, 5].map(|it| fill(it).1), [LANE_SHARE, LANE_SHARE, 0]);

    assert_eq!(window.release(live), Some(live));
    let farewells = (0..200).filter(|_| window.enter(Errand::Farewell).1 == Turn::Now);
    assert_eq!(farewells.count(), WINDOW_SIZE);
    let excess = 3 * LANE_SHARE;
    assert!((0..excess).all(|_| window.release(paused).is_none()));
    assert_eq!(window.release(paused), Some(live));
}
