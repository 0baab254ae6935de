// SPDX-License-Identifier: GPL-2.0

//! Many hosts in virtual time, each with one CPU and a receive queue that can overflow.

use crate::rng::Rng;
use rdma_proto::{
    ib::*,
    pacing::*,
    time::{
        Instant,
        Millis,
        TimeCode, //
    },
    wire::*,
};
use std::collections::{
    BTreeMap,
    HashMap,
    VecDeque, //
};

/// As in Linux.
const RECEIVE_BUFFERS: usize = 512;

/// In microseconds, like all times of this module.
const LATENCY: u64 = 20;
const TIME_PER_MESSAGE: u64 = 50;

/// What it takes to connect all that was asked for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outcome {
    pub(crate) seconds: f64,
    pub(crate) messages: usize,
    /// How many of them found a receive queue full.
    pub(crate) overflowed: usize,
    /// How many ends gave up.
    pub(crate) failed: usize,
}

struct End {
    machine: Machine<Packet>,
    host: usize,
    peer: usize,
    slot: Option<Lane>,
}

#[derive(Default)]
struct Link {
    pace: Pace,
    window: Window,
    waiting: VecDeque<usize>,
}

#[derive(Default)]
struct Host {
    /// The first is being worked on.
    received: VecDeque<(usize, Box<Mad>)>,
    links: HashMap<usize, Link>,
    probes: ProbeBudget,
}

enum Happening {
    Arrival {
        from: usize,
        to: usize,
        mad: Box<Mad>,
    },
    Processed {
        host: usize,
    },
    Timer {
        end: usize,
    },
}

pub(crate) struct Cluster {
    eager: bool,
    loss_percent: u64,
    /// What a consumer takes to make its QP and accept.
    accept_time: u64,
    rng: Rng,
    now: u64,
    agenda: BTreeMap<(u64, u64), Happening>,
    planned: u64,
    hosts: Vec<Host>,
    ends: Vec<End>,
    /// The passive end for each active one.
    passive: HashMap<CommId, usize>,
    outcome: Outcome,
}

impl Cluster {
    pub(crate) fn new(hosts: usize, eager: bool, loss_percent: u64, accept_time: u64) -> Self {
        Self {
            eager,
            loss_percent,
            accept_time,
            rng: Rng(1),
            now: 0,
            agenda: BTreeMap::new(),
            planned: 0,
            hosts: (0..hosts).map(|_| Host::default()).collect(),
            ends: Vec::new(),
            passive: HashMap::new(),
            outcome: Outcome::default(),
        }
    }

    /// Connects with `rdma_cm`'s timing on RoCE.
    pub(crate) fn connect(&mut self, host: usize, peer: usize) {
        let params = Connect {
            primary: Path {
                mtu: 3,
                packet_life: TimeCode::new(16),
                ..Path::default()
            },
            remote_response_timeout: Timeout::USUAL.response,
            local_response_timeout: Timeout::USUAL.response,
            max_cm_retries: Timeout::USUAL.retries,
            ..Connect::default()
        };
        let end = self.add_end(host, peer, Machine::new);
        let connect = Command::Connect(&params, Adapter::default());
        self.feed(end, Input::Command(connect), None);
    }

    /// Runs until nothing is left to happen.
    pub(crate) fn run(mut self) -> Outcome {
        while let Some(((time, _), happening)) = self.agenda.pop_first() {
            self.now = time;
            match happening {
                Happening::Arrival { from, to, mad } => self.arrive(from, to, mad),
                Happening::Processed { host } => self.process(host),
                Happening::Timer { end } => self.expire(end),
            }
        }
        let unfinished = |end: &&End| end.machine.connection().state() != State::Established;
        self.outcome.failed = self.ends.iter().filter(unfinished).count();
        self.outcome
    }

    fn add_end(
        &mut self,
        host: usize,
        peer: usize,
        machine: impl FnOnce(CommId) -> Machine<Packet>,
    ) -> usize {
        let end = self.ends.len();
        self.ends.push(End {
            machine: machine(CommId(end as u32)),
            host,
            peer,
            slot: None,
        });
        end
    }

    fn at(&mut self, time: u64, happening: Happening) {
        self.planned += 1;
        self.agenda.insert((time, self.planned), happening);
    }

    fn clock(&self) -> Instant {
        Instant(self.now / 1000)
    }

    fn link(&mut self, end: usize) -> &mut Link {
        let End { host, peer, .. } = self.ends[end];
        self.hosts[host].links.entry(peer).or_default()
    }

    fn send(&mut self, from: usize, to: usize, mad: Mad) {
        self.outcome.messages += 1;
        if self.rng.below(100) >= self.loss_percent {
            let mad = Box::new(mad);
            self.at(self.now + LATENCY, Happening::Arrival { from, to, mad });
        }
    }

    fn arrive(&mut self, from: usize, to: usize, mad: Box<Mad>) {
        let received = &mut self.hosts[to].received;
        if received.len() == RECEIVE_BUFFERS {
            self.outcome.overflowed += 1;
            return;
        }
        received.push_back((from, mad));
        if received.len() == 1 {
            self.start_processing(to);
        }
    }

    fn start_processing(&mut self, host: usize) {
        let Some((_, mad)) = self.hosts[host].received.front() else {
            return;
        };
        let extra = match Packet::parse(mad).unwrap().message {
            Message::Req(req) if !self.passive.contains_key(&req.local_id) => self.accept_time,
            _ => 0,
        };
        let done = self.now + TIME_PER_MESSAGE + extra;
        self.at(done, Happening::Processed { host });
    }

    fn process(&mut self, host: usize) {
        let (from, mad) = self.hosts[host].received.pop_front().unwrap();
        let packet = Packet::parse(&mad).unwrap();
        match (Addressee::of(&packet.message), &packet.message) {
            (Addressee::Local(id), _) => {
                self.feed(id.0 as usize, Input::Received(&packet), Some(packet))
            }
            (_, Message::Req(req)) if !self.passive.contains_key(&req.local_id) => {
                let machine =
                    |id| Machine::for_req(id, Adapter::default(), packet.tid, req, Transport::Rc);
                let end = self.add_end(host, from, machine);
                self.passive.insert(req.local_id, end);
                let mailbox = &mut self.ends[end].machine.mailbox;
                mailbox.enter_to_announce(Task(1));
                mailbox.leave();
                let accept = Accept::default();
                self.feed(end, Input::Command(Command::Accept(&accept)), None);
            }
            _ => (),
        }
        self.start_processing(host);
    }

    fn expire(&mut self, end: usize) {
        let (now, it) = (self.clock(), &self.ends[end]);
        let Host { links, probes, .. } = &mut self.hosts[it.host];
        let pace = &mut links.entry(it.peer).or_default().pace;
        let input = match it.machine.connection().early_resend(now) {
            Some(flight) if !pace.resends_early(flight, probes, now) => Input::Postpone,
            _ => Input::Timer,
        };
        self.feed(end, input, None);
    }

    /// Does what `ib_cm` does with an input, and what a consumer does with the event.
    fn feed(&mut self, end: usize, input: Input<'_>, mut packet: Option<Packet>) {
        let (now, End { host, peer, .. }) = (self.clock(), &self.ends[end]);
        let (host, peer, before) = (*host, *peer, *self.ends[end].machine.connection());
        let Ok(mut step) = self.ends[end].machine.plan(input, now) else {
            return;
        };
        if let Some(&Outgoing { mad, purpose }) = step.outgoing() {
            let mut turn = Turn::Now;
            if purpose == Purpose::Request {
                let lane;
                (lane, turn) = self.link(end).window.enter(before.service_id());
                self.ends[end].slot = Some(lane);
            }
            if turn == Turn::Now {
                self.send(host, peer, mad);
            } else {
                self.link(end).waiting.push_back(end);
                step.hold();
            }
        }
        if self.eager {
            let pace = &mut self.link(end).pace;
            if let Some(flight) = step.answers() {
                pace.answered(flight, now);
            }
            step.hasten(|| Eagerness {
                timeout: pace.timeout(),
                mra_limit: Millis(0),
            });
        }
        self.ends[end].machine.commit(&step, &mut packet);
        self.settle(end, &before);
    }

    fn settle(&mut self, end: usize, before: &Connection) {
        let it = *self.ends[end].machine.connection();
        if let Some(deadline) = it.deadline().filter(|&due| Some(due) != before.deadline()) {
            self.at(self.now.max(deadline.0 * 1000), Happening::Timer { end });
        }
        if it.state() == State::Established && before.state() != State::Established {
            self.outcome.seconds = self.now as f64 / 1e6;
        }
        if let Some(lane) = self.ends[end].slot.take_if(|_| !it.needs_slot()) {
            let link = self.link(end);
            if let Some(next) = (link.window.release(lane)).and_then(|_| link.waiting.pop_front()) {
                self.feed(next, Input::Slot, None);
            }
        }
        let mailbox = &mut self.ends[end].machine.mailbox;
        if mailbox.enter_with_event(Task(1)).is_some() {
            mailbox.leave();
            let confirm = Command::Confirm(&Bytes([0; 224]));
            self.feed(end, Input::Command(confirm), None);
        }
    }
}
