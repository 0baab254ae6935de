// SPDX-License-Identifier: GPL-2.0

//! Storms on large fabrics, with fixed timers and with ours. `make bench` shows the figures.

#[path = "support/cluster.rs"]
mod cluster;
#[path = "support/rng.rs"]
mod rng;

use cluster::{
    Cluster,
    Outcome, //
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
        let mut cluster = Cluster::new(4097, eager, loss, ACCEPT);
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
        let mut cluster = Cluster::new(256, eager, loss, ACCEPT);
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
        let mut cluster = Cluster::new(2, eager, loss, 20 * ACCEPT);
        (0..5000).for_each(|_| cluster.connect(1, 0));
        cluster.run()
    });
    for (fixed, ours) in outcomes {
        assert!(ours.seconds < 1.05 * fixed.seconds);
        assert_eq!(ours.overflowed, 0);
    }
    assert!(outcomes[0].1.messages < 3 * 5000 * 102 / 100);
}
