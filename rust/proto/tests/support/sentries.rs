// SPDX-License-Identifier: GPL-2.0

//! Hosts that do nothing but probe each other, in virtual time, as `ib_cm` drives its rolls.

use crate::rng::Rng;
use rdma_proto::{
    ib::Loss,
    liveness::*,
    time::{
        Instant,
        Millis, //
    },
    wire::*, //
};
use std::collections::{
    BTreeMap,
    HashSet, //
};

pub(crate) type Address = usize;

struct Roll {
    members: BTreeMap<u64, Member>,
    census: Census,
    vigil: Vigil,
}

#[derive(Default)]
pub(crate) struct Host {
    /// Connections name the adapter that a host has had first, which is zero.
    pub(crate) guid: Guid,
    /// Until then it neither runs nor hears.
    pub(crate) away_until: Instant,
    /// When it has sent each probe.
    pub(crate) probes: Vec<Instant>,
    /// When it has ended each connection.
    pub(crate) losses: Vec<(Instant, Loss, Pair)>,
    rolls: BTreeMap<Address, Roll>,
    pairs: HashSet<Pair>,
    rate: ProbeRate,
}

enum Happening {
    Wake,
    Arrive(Box<Mad>),
}

pub(crate) struct Network {
    pub(crate) now: Instant,
    pub(crate) hosts: Vec<Host>,
    pub(crate) loss_percent: u64,
    /// Each datagram comes a second time, up to so much later.
    pub(crate) echo: Option<Millis>,
    pub(crate) datagrams: usize,
    rng: Rng,
    /// With the host that it happens at, and the peer that it concerns.
    agenda: BTreeMap<(Instant, u64), (Address, Address, Happening)>,
    serial: u32,
}

fn reversed(pair: Pair) -> Pair {
    Pair {
        local: pair.remote,
        remote: pair.local,
    }
}

impl Network {
    pub(crate) fn new(hosts: usize, seed: u64) -> Self {
        Self {
            now: Instant(1000),
            hosts: (0..hosts).map(|_| Host::default()).collect(),
            loss_percent: 0,
            echo: None,
            datagrams: 0,
            rng: Rng(seed),
            agenda: BTreeMap::new(),
            serial: 0,
        }
    }

    fn next_serial(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    fn plan(&mut self, time: Instant, here: Address, peer: Address, happening: Happening) {
        let key = (time.max(self.now), self.next_serial().into());
        self.agenda.insert(key, (here, peer, happening));
    }

    /// Changes a roll, and has its host wake if that moves its next probe.
    fn change<T>(
        &mut self,
        here: Address,
        peer: Address,
        change: impl FnOnce(&mut Roll) -> T,
    ) -> T {
        let roll = self.hosts[here].rolls.entry(peer).or_insert_with(|| Roll {
            members: BTreeMap::new(),
            census: Census::default(),
            vigil: Vigil::new(self.rng.next()),
        });
        let before = roll.vigil.due();
        let result = change(roll);
        roll.vigil
            .set_duty(roll.census.duty(PeerTimeout::NONE), self.now);
        let due = roll.vigil.due();
        if due != before {
            self.plan(due, here, peer, Happening::Wake);
        }
        result
    }

    /// Makes a connection whose ends let their peer be silent for so many seconds. Returns it as `from` has it.
    pub(crate) fn connect(&mut self, from: Address, to: Address, seconds: u32) -> Pair {
        let [local, remote] = [(); 2].map(|()| CommId(self.next_serial()));
        let (pair, timeout) = (Pair { local, remote }, PeerTimeout::new(seconds).unwrap());
        for (here, peer, pair) in [(from, to, pair), (to, from, reversed(pair))] {
            let member = Member {
                pair,
                is_compared: true,
                has_alternate: false,
                timeout,
            };
            self.hosts[here].pairs.insert(pair);
            self.change(here, peer, |roll| {
                roll.members.insert(member.key(), member);
                roll.census.enter(&member);
                roll.vigil.heard();
            });
        }
        pair
    }

    /// Has one end drop a connection without a word. Returns whether it has had that.
    pub(crate) fn forget(&mut self, here: Address, peer: Address, pair: Pair) -> bool {
        let leave = |roll: &mut Roll| {
            roll.members
                .remove(&pair.local.0.into())
                .map(|it| roll.census.leave(&it))
        };
        self.hosts[here].pairs.remove(&pair) && self.change(here, peer, leave).is_some()
    }

    pub(crate) fn disconnect(&mut self, from: Address, to: Address, pair: Pair) {
        self.forget(from, to, pair);
        self.forget(to, from, reversed(pair));
    }

    /// Has another host take its place, and returns the one that was there.
    pub(crate) fn replace(&mut self, here: Address, host: Host) -> Host {
        std::mem::replace(&mut self.hosts[here], host)
    }

    pub(crate) fn silent_for(&self, here: Address, peer: Address) -> Option<Millis> {
        self.hosts[here].rolls[&peer].vigil.silent_for(self.now)
    }

    pub(crate) fn run(&mut self, time: Millis) {
        let end = self.now + time;
        while let Some(entry) = self.agenda.first_entry().filter(|it| it.key().0 <= end) {
            let ((time, _), (here, peer, happening)) = entry.remove_entry();
            self.now = time;
            let back = self.hosts[here].away_until;
            match happening {
                Happening::Wake if time < back => self.plan(back, here, peer, Happening::Wake),
                Happening::Wake => while self.take_turn(here, peer).is_some() {},
                Happening::Arrive(_) if time < back => (),
                Happening::Arrive(mad) => self.receive(here, peer, &mad),
            }
        }
        self.now = end;
    }

    fn send(&mut self, from: Address, to: Address, mad: Mad) {
        self.datagrams += 1;
        let again = self
            .echo
            .map(|most| Millis(self.rng.below(most.0.into()) as u32));
        for delay in [Some(Millis(1)), again].into_iter().flatten() {
            if self.rng.below(100) >= self.loss_percent {
                self.plan(self.now + delay, to, from, Happening::Arrive(mad.into()));
            }
        }
    }

    fn lose(&mut self, here: Address, peer: Address, loss: Loss, pair: Pair) {
        if self.forget(here, peer, pair) {
            self.hosts[here].losses.push((self.now, loss, pair));
        }
    }

    fn take_turn(&mut self, here: Address, peer: Address) -> Option<()> {
        let (now, mut rate, mut mad) = (self.now, self.hosts[here].rate, [0; MAD_SIZE]);
        let (is_written, outlasted) = self.change(here, peer, |roll| {
            let order = roll.vigil.poll(now, || rate.reserve(now));
            let members = roll
                .members
                .values()
                .take_while(|_| roll.vigil.is_overdue());
            let outlasted = members.filter(|it| {
                roll.vigil
                    .has_outlasted(it.timeout.limit(PeerTimeout::NONE))
            });
            let outlasted = Vec::from_iter(outlasted.map(|it| it.pair));
            (order.map(|it| roll.write(&it, now, &mut mad)), outlasted)
        });
        self.hosts[here].rate = rate;
        outlasted
            .into_iter()
            .for_each(|it| self.lose(here, peer, Loss::Silence, it));
        if is_written?.is_some() {
            self.hosts[here].probes.push(now);
            self.send(here, peer, mad);
        }
        Some(())
    }

    fn receive(&mut self, here: Address, peer: Address, mad: &Mad) {
        let (packet, now) = (Packet::parse(mad).unwrap(), self.now);
        if let Some(probe) = Probe::read(&packet, mad) {
            let ours = self.change(here, peer, |roll| {
                roll.vigil.heard();
                *roll.census.digests()
            });
            let (host, mut answer) = (&self.hosts[here], [0; MAD_SIZE]);
            let has = |pair| host.pairs.contains(&reversed(pair));
            let ours = if has(probe.sample()) {
                ours
            } else {
                Digests::default()
            };
            probe.answer(host.guid, |it| it.differences(&ours), has, &mut answer);
            return self.send(here, peer, answer);
        }
        let answer = Answer::read(&packet, mad).unwrap();
        let take = |roll: &mut Roll| roll.vigil.answered(answer.nonce(), answer.finding(), now);
        if self.hosts[here].pairs.contains(&answer.sample()) && self.change(here, peer, take) {
            for (pair, guid) in answer.forgotten() {
                if guid == Guid(0) || self.change(here, peer, |it| it.vigil.doubt(now)) {
                    self.lose(here, peer, Loss::Forgotten, pair);
                }
            }
        }
    }
}

impl Roll {
    fn write(&mut self, order: &Order, now: Instant, mad: &mut Mad) -> Option<()> {
        let Task::Audit(suspects, from) = order.task else {
            Question::Compare(self.census.digests()).write(
                self.members.values().next()?.pair,
                order,
                mad,
            );
            return Some(());
        };
        let (mut pairs, mut rest) = (Pairs::default(), self.members.range(from..));
        while let Some((_, member)) = (!pairs.is_full())
            .then(|| rest.find(|it| suspects.contain(it.1.pair)))
            .flatten()
        {
            pairs.push(member.pair);
        }
        self.vigil.audited(
            now,
            rest.next().map(|it| *it.0),
            !pairs.as_slice().is_empty(),
        );
        Question::Audit(&pairs).write(*pairs.as_slice().first()?, order, mad);
        Some(())
    }
}
