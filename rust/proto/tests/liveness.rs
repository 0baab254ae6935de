// SPDX-License-Identifier: GPL-2.0

//! Probing, over hours of virtual time. The model covers its races with the handshake.

#[path = "support/rng.rs"]
mod rng;
#[path = "support/sentries.rs"]
mod sentries;

use rdma_proto::{
    ib::Loss,
    liveness::{
        Buckets,
        Census,
        Duty,
        Member,
        Pair,
        PeerTimeout,
        ProbeRate, //
        Vigil,
    },
    time::{
        Instant,
        Millis, //
    },
    wire::{
        CommId,
        Guid, //
    }, //
};
use sentries::{
    Host,
    Network, //
};
use std::collections::VecDeque;

const SECOND: Millis = Millis(1000);
const MINUTE: Millis = Millis(60_000);
const HOUR: Millis = Millis(3_600_000);

/// Returns two hosts with so many connections, somewhere between two rounds.
fn two_hosts(connections: usize, seconds: u32, seed: u64) -> (Network, Vec<Pair>) {
    let mut network = Network::new(2, seed);
    let pairs = Vec::from_iter((0..connections).map(|_| network.connect(1, 0, seconds)));
    network.run(Millis(30_000 + 1500 * (seed % 20) as u32));
    (network, pairs)
}

/// Returns a host that has an adapter with this number, and no connections.
fn blank(guid: u64) -> Host {
    let mut host = Host::default();
    host.guid = Guid(guid);
    host
}

fn losses(network: &Network, kind: Loss) -> usize {
    let all = network.hosts.iter().flat_map(|it| &it.losses);
    all.inspect(|it| assert_eq!(it.1, kind)).count()
}

#[test]
fn an_hour_of_30_percent_loss_gives_no_false_alarm() {
    for (seed, seconds) in (0..).zip([0, 1, 5, 10, 30, 60, 600].repeat(3)) {
        let (mut network, pairs) = two_hosts(1000, seconds, seed);
        (network.loss_percent, network.echo) = (30, (seed % 3 == 1).then_some(MINUTE));
        let mut pairs = VecDeque::from(pairs);
        for _ in 0..HOUR.0 / SECOND.0 {
            network.run(SECOND);
            if seed % 3 == 2 {
                pairs.push_back(network.connect(1, 0, seconds));
                network.disconnect(1, 0, pairs.pop_front().unwrap());
            }
        }
        assert!(network.hosts[0].probes.len() > 120);
        assert_eq!(losses(&network, Loss::Silence), 0);
    }
}

#[test]
fn a_restart_is_noticed_within_a_minute() {
    for (seed, connections) in (0..).zip([1, 1000].repeat(20).into_iter().chain([100_000])) {
        let (mut network, _) = two_hosts(connections, 0, seed);
        network.hosts[1].away_until = Instant::NEVER;
        network.run(Millis(7000 * seed as u32));
        network.replace(1, blank(0));
        network.run(MINUTE);
        assert_eq!(losses(&network, Loss::Forgotten), connections);
    }
}

#[test]
fn a_restart_is_noticed_under_loss() {
    for seed in 0..20 {
        let (mut network, _) = two_hosts(1000, 0, seed);
        network.loss_percent = 30;
        network.replace(1, blank(0));
        network.run(MINUTE + MINUTE + MINUTE);
        assert_eq!(losses(&network, Loss::Forgotten), 1000);
    }
}

#[test]
fn one_forgotten_connection_is_found_whatever_the_traffic() {
    let (mut network, pairs) = two_hosts(100_000, 0, 1);
    network.forget(1, 0, pairs[54_321]);
    for &pair in &pairs[..6000] {
        network.run(Millis(10));
        network.connect(1, 0, 0);
        network.disconnect(1, 0, pair);
    }
    assert_eq!(losses(&network, Loss::Forgotten), 1);
    assert_eq!(network.hosts[0].losses[0].2.remote, pairs[54_321].local);
}

#[test]
fn idle_connections_cost_a_few_datagrams_a_minute() {
    let (mut network, _) = two_hosts(100_000, 0, 1);
    network.datagrams = 0;
    network.run(HOUR);
    // Both ends ask, and both answer.
    assert!(
        (8 * 60..10 * 60).contains(&network.datagrams),
        "{}",
        network.datagrams
    );
}

#[test]
fn silence_ends_only_the_connections_whose_time_is_over() {
    for seed in 0..20 {
        let (mut network, _) = two_hosts(10, 0, seed);
        let pairs = [20, 120].map(|seconds| (seconds, network.connect(0, 1, seconds)));
        network.run(MINUTE);
        assert_eq!(network.silent_for(0, 1), None);
        let died = network.now;
        network.hosts[1].away_until = Instant::NEVER;
        network.run(HOUR);
        assert_eq!(losses(&network, Loss::Silence), 2);
        for ((seconds, pair), &(time, _, lost)) in pairs.into_iter().zip(&network.hosts[0].losses) {
            assert_eq!(lost, pair);
            assert!((1000 * seconds..1300 * seconds).contains(&died.until(time).0));
        }
        assert!(network.silent_for(0, 1).unwrap() > Millis(HOUR.0 - MINUTE.0));
        network.hosts[1].away_until = Instant(0);
        network.run(MINUTE);
        assert_eq!(network.silent_for(0, 1), None);
    }
}

#[test]
fn a_host_that_was_suspended_blames_nobody() {
    for seed in 0..40 {
        let (mut network, _) = two_hosts(1, 10, seed);
        // It goes while a probe of its own is unanswered, and so does its peer.
        network.loss_percent = 100;
        network.run(Millis(4000));
        let back = network.now + HOUR;
        network.hosts.iter_mut().for_each(|it| it.away_until = back);
        network.loss_percent = 0;
        network.run(HOUR + MINUTE);
        assert_eq!(losses(&network, Loss::Silence), 0);
    }
}

#[test]
fn another_adapter_is_believed_only_if_it_stays() {
    for seed in 0..20 {
        let (mut network, _) = two_hosts(100, 0, seed);
        for _ in 0..20 {
            let own = network.replace(1, blank(7));
            network.run(Millis(14_000));
            network.replace(1, own);
            network.run(Millis(37_000));
        }
        assert_eq!(losses(&network, Loss::Forgotten), 0);
        network.replace(1, blank(7));
        network.run(MINUTE);
        assert_eq!(losses(&network, Loss::Forgotten), 100);
    }
}

#[test]
fn probes_of_4096_peers_keep_to_the_rate() {
    type Fate = fn(&mut Network, usize);
    let lives: Fate = |_, _| ();
    let dies: Fate = |network, peer| network.hosts[peer].away_until = Instant::NEVER;
    let restarts: Fate = |network, peer| drop(network.replace(peer, blank(0)));
    for (name, seconds, fate, lost) in [
        ("live", 0, lives, 0),
        ("live, 10 s", 10, lives, 0),
        ("dead", 0, dies, 0),
        ("restarted", 0, restarts, 4096),
    ] {
        let mut network = Network::new(4097, 1);
        (1..=4096).for_each(|peer| _ = network.connect(0, peer, seconds));
        (1..=4096).for_each(|peer| fate(&mut network, peer));
        network.run(MINUTE);
        assert_eq!(network.hosts[0].losses.len(), lost);
        network.run(MINUTE + MINUTE);
        assert_eq!(losses(&network, Loss::Forgotten), lost);
        let probes = &network.hosts[0].probes;
        let in_a_second =
            |from: usize| probes[from..].partition_point(|&it| it < probes[from] + SECOND);
        let most = (0..probes.len()).map(in_a_second).max().unwrap();
        println!(
            "{name}: {} probes in three minutes, at most {most} in a second",
            probes.len()
        );
        assert!(probes.len() >= 4096 && most as u32 <= ProbeRate::PER_SECOND + ProbeRate::BURST);
    }
}

#[test]
fn silence_from_before_a_time_was_set_does_not_count() {
    let (mut vigil, mut now) = (Vigil::new(1), Instant(0));
    let duty = |limit| Duty {
        compares: true,
        limit,
    };
    let mut ask_in_vain = |vigil: &mut Vigil, probes| {
        for _ in 0..probes {
            now = vigil.due();
            vigil.poll(now, || now).unwrap();
        }
        now
    };
    vigil.set_duty(duty(None), Instant(0));
    let set = ask_in_vain(&mut vigil, 1000);
    vigil.set_duty(duty(Some(MINUTE)), set);
    ask_in_vain(&mut vigil, 32);
    assert!(!vigil.is_overdue());
    ask_in_vain(&mut vigil, 16);
    assert!(vigil.is_overdue());
}

fn member(local: u32, remote: u32, seconds: u32) -> Member {
    Member {
        pair: Pair {
            local: CommId(local),
            remote: CommId(remote),
        },
        is_compared: true,
        has_alternate: false,
        timeout: PeerTimeout::new(seconds).unwrap(),
    }
}

#[test]
fn a_lone_end_shows_in_a_roll_that_is_compared_with_itself() {
    let mut census = Census::default();
    [(1, 2), (2, 1), (3, 4), (4, 3)]
        .into_iter()
        .for_each(|(one, other)| census.enter(&member(one, other, 0)));
    assert_eq!(census.digests().differences(census.digests()), Buckets(0));
    census.leave(&member(4, 3, 0));
    assert!(census
        .digests()
        .differences(census.digests())
        .contain(member(3, 4, 0).pair));
}

#[test]
fn a_short_time_goes_with_its_last_member() {
    let (mut census, members) = (
        Census::default(),
        [member(1, 2, 1), member(3, 4, 1), member(5, 6, 60)],
    );
    members.iter().for_each(|it| census.enter(it));
    census.leave(&members[0]);
    assert!(!census.is_stale());
    census.leave(&members[1]);
    assert!(census.is_stale());
}
