// SPDX-License-Identifier: GPL-2.0

//! Storms on large fabrics, with fixed timers and with ours. `make bench` shows the figures.

#[path = "support/cluster.rs"]
mod cluster;
#[path = "support/rng.rs"]
mod rng;

use cluster::{
    Cluster,
    Habits,
    Outcome,
    SECOND, //
};

/// In microseconds: about what it takes to make a QP.
const ACCEPT: u64 = 1000;

/// Returns the outcomes with fixed timers and with ours, for each rate of loss.
fn compare(name: &str, run: impl Fn(bool, u64) -> Outcome) -> [(Outcome, Outcome); 4] {
    [0, 1, 5, 10].map(|loss| {
        let (fixed, ours) = (run(false, loss), run(true, loss));
        let show = |it: Outcome| format!("{:6.2} s, {:6} messages", it.seconds, it.messages);
        println!(
            "| {name:24} {loss:2}% loss: fixed {}; ours {}",
            show(fixed),
            show(ours)
        );
        assert_eq!(ours.failed, 0);
        (fixed, ours)
    })
}

#[test]
fn many_nodes_connect_to_one() {
    let outcomes = compare("4,096 nodes to one", |eager, loss| {
        let mut cluster = Cluster::new(4097, eager, loss, Habits::accepting_in(ACCEPT));
        (1..=4096).for_each(|node| cluster.connect(node, 0));
        cluster.run()
    });
    for (fixed, ours) in outcomes {
        assert!(ours.seconds < fixed.seconds / 1.5);
        assert!(ours.messages < 2 * fixed.messages);
    }
}

#[test]
fn all_connect_to_all() {
    let outcomes = compare("All to all among 256", |eager, loss| {
        let mut cluster = Cluster::new(256, eager, loss, Habits::accepting_in(ACCEPT));
        for distance in 1..256 {
            (0..256).for_each(|node| cluster.connect(node, (node + distance) % 256));
        }
        cluster.run()
    });
    let [(fixed, ours), lossy @ ..] = outcomes;
    // With no loss there is nothing to gain.
    assert!(ours.seconds < 1.05 * fixed.seconds);
    for (fixed, ours) in lossy {
        assert!(ours.seconds < fixed.seconds / 1.5);
        assert!(ours.messages < 2 * fixed.messages);
    }
}

#[test]
fn a_slow_server_is_not_flooded() {
    let outcomes = compare("5,000 to a slow server", |eager, loss| {
        let mut cluster = Cluster::new(2, eager, loss, Habits::accepting_in(20 * ACCEPT));
        (0..5000).for_each(|_| cluster.connect(1, 0));
        cluster.run()
    });
    for (fixed, ours) in outcomes {
        assert!(ours.seconds < 1.05 * fixed.seconds);
        assert_eq!(ours.overflowed, 0);
    }
    assert!(outcomes[0].1.messages < 3 * 5000 * 102 / 100);
}

/// Returns what `count` connects to a server come to, with fixed timers and with ours.
fn crowd(count: usize, server: Habits) -> [Outcome; 2] {
    [false, true].map(|eager| {
        let mut cluster = Cluster::new(2, eager, 0, Habits::accepting_in(0));
        *cluster.habits(0) = server;
        (0..count).for_each(|_| cluster.connect(1, 0));
        cluster.run()
    })
}

#[test]
fn a_full_backlog_costs_no_connection_and_few_requests() {
    for backlog in [8, 128] {
        for (count, accept_time, stopped_until, dead_until) in [
            (400, ACCEPT, 130 * SECOND, 0),
            (700, 200 * ACCEPT, 0, 0),
            (400, ACCEPT, 0, 130 * SECOND),
        ] {
            let server = Habits {
                backlog: Some(backlog),
                stopped_until,
                dead_until,
                ..Habits::accepting_in(accept_time)
            };
            let [fixed, ours] = crowd(count, server);
            let story = format!("{server:?}: {ours:?} against {fixed:?}");
            println!("{story}");
            assert!(ours.failed <= fixed.failed, "{story}");
            assert!(backlog < 128 || ours.failed == 0, "{story}");
            assert!(ours.requests * 100 < fixed.requests * 130, "{story}");
        }
    }
}

/// Returns hosts 0 to 2, with `count` connections from 1 to 0.
fn connected(count: usize, loss_percent: u64) -> Cluster {
    let mut cluster = Cluster::new(3, true, loss_percent, Habits::accepting_in(0));
    (0..count).for_each(|_| cluster.connect(1, 0));
    assert_eq!(cluster.run().failed, 0);
    cluster
}

#[test]
fn each_peer_of_a_process_that_exits_gets_about_one_dreq() {
    for (count, close_time, stopped_until) in [
        (50_000, 0, 0),
        (3000, 100, 0),
        (3000, 5 * ACCEPT, 0),
        (3000, 100, 130 * SECOND),
    ] {
        let mut cluster = connected(count, 0);
        let server = cluster.habits(0);
        (server.close_time, server.stopped_until) = (close_time, stopped_until);
        cluster.exit(1);
        let outcome = cluster.run();
        println!("{outcome:?}");
        assert_eq!((outcome.told, outcome.overflowed), (count, 0));
        assert!(outcome.requests < count + count / 5, "{outcome:?}");
        assert!(outcome.seconds < count as f64 / 3000.0, "{outcome:?}");
    }
}

#[test]
fn the_dreqs_of_a_process_that_exits_get_through_loss_and_silence() {
    for (loss_percent, dead_until) in [(10, 0), (0, 20 * SECOND)] {
        let mut cluster = connected(1000, loss_percent);
        cluster.habits(0).dead_until = dead_until;
        cluster.exit(1);
        assert_eq!(cluster.run().told, 1000);
    }
}

#[test]
fn a_dead_host_does_not_fill_the_send_queue() {
    let mut cluster = connected(300, 0);
    cluster.habits(0).dead_until = u64::MAX;
    cluster.exit(1);
    (0..300).for_each(|_| cluster.connect(1, 0));
    cluster.connect(1, 2);
    let outcome = cluster.run();
    assert_eq!(outcome.failed, 300);
    assert!((1e-6..0.01).contains(&outcome.seconds), "{outcome:?}");
}
