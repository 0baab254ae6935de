// SPDX-License-Identifier: GPL-2.0

//! Many hosts in virtual time. Each has one CPU, a receive queue that can overflow, a send queue of
//! fixed size, and an application that can be slow, stopped or dead.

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
const SEND_QUEUE: usize = 128;

/// In microseconds, like all times of this module.
pub(crate) const SECOND: u64 = 1_000_000;
const LATENCY: u64 = 20;
const TIME_PER_MESSAGE: u64 = 50;

/// How long a send to a dead host stays in the send queue, as it would for a neighbour.
const TIME_TO_FAIL: u64 = 3 * SECOND;

/// What has happened during a run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outcome {
    /// Until the last end was established, or told of a disconnect.
    pub(crate) seconds: f64,
    pub(crate) messages: usize,
    /// How many of them were REQs or DREQs.
    pub(crate) requests: usize,
    /// How many found a receive queue full.
    pub(crate) overflowed: usize,
    /// How many ends gave up.
    pub(crate) failed: usize,
    /// How many ends heard that their peer has disconnected.
    pub(crate) told: usize,
}

/// How a host's application behaves. Times count from the start of the run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Habits {
    /// How many requests may wait for it; others are dropped. With `None` it accepts in the manager.
    pub(crate) backlog: Option<usize>,
    /// What it takes to make a QP and accept.
    pub(crate) accept_time: u64,
    /// What it takes to answer a DREQ.
    pub(crate) close_time: u64,
    pub(crate) stopped_until: u64,
    /// Until then the whole host is.
    pub(crate) dead_until: u64,
}

impl Habits {
    pub(crate) fn accepting_in(accept_time: u64) -> Self {
        Self {
            backlog: None,
            accept_time,
            close_time: 0,
            stopped_until: 0,
            dead_until: 0,
        }
    }
}

struct End {
    machine: Machine<Packet>,
    host: usize,
    peer: usize,
    place: Option<Lane>,
    /// Whether a datagram of it is yet to leave.
    sending: bool,
}

#[derive(Default)]
struct Link {
    pace: Pace,
    window: Window,
    waiting: [VecDeque<usize>; LANES],
    posted: usize,
    outbox: VecDeque<(usize, Box<Mad>)>,
}

struct Host {
    habits: Habits,
    /// The first is being worked on.
    received: VecDeque<(usize, Box<Mad>)>,
    /// The ends that wait for the application, likewise.
    unread: VecDeque<usize>,
    posted: usize,
    /// Posted, but beyond the send queue.
    overflow: VecDeque<(usize, Box<Mad>)>,
    links: HashMap<usize, Link>,
    probes: ProbeBudget,
}

enum Happening {
    Sent { end: usize, mad: Box<Mad> },
    Processed { host: usize },
    Read { host: usize },
    Timer { end: usize },
}

pub(crate) struct Cluster {
    eager: bool,
    loss_percent: u64,
    rng: Rng,
    now: u64,
    started: u64,
    agenda: BTreeMap<(u64, u64), Happening>,
    planned: u64,
    hosts: Vec<Host>,
    ends: Vec<End>,
    /// The passive end for each active one.
    passive: HashMap<CommId, usize>,
    outcome: Outcome,
}

impl Cluster {
    /// Without `eager` the timers are fixed. Towards one peer, that is how the C manager sends.
    pub(crate) fn new(hosts: usize, eager: bool, loss_percent: u64, habits: Habits) -> Self {
        let host = |_| Host {
            habits,
            received: VecDeque::new(),
            unread: VecDeque::new(),
            posted: 0,
            overflow: VecDeque::new(),
            links: HashMap::new(),
            probes: ProbeBudget::default(),
        };
        Self {
            eager,
            loss_percent,
            rng: Rng(1),
            now: 0,
            started: 0,
            agenda: BTreeMap::new(),
            planned: 0,
            hosts: (0..hosts).map(host).collect(),
            ends: Vec::new(),
            passive: HashMap::new(),
            outcome: Outcome::default(),
        }
    }

    pub(crate) fn habits(&mut self, host: usize) -> &mut Habits {
        &mut self.hosts[host].habits
    }

    /// Destroys all of a host's ids, as the exit of their process does.
    pub(crate) fn exit(&mut self, host: usize) {
        let destroy = Command::Destroy {
            drop_request: false,
            linger: true,
        };
        for end in 0..self.ends.len() {
            if self.ends[end].host == host {
                self.feed(end, Input::Command(destroy), None);
            }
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

    /// Runs until nothing is left to happen, and returns what has since the last run.
    pub(crate) fn run(&mut self) -> Outcome {
        while let Some(((time, _), happening)) = self.agenda.pop_first() {
            self.now = time;
            match happening {
                Happening::Sent { end, mad } => self.complete(end, mad),
                Happening::Processed { host } => self.process(host),
                Happening::Read { host } => self.read(host),
                Happening::Timer { end } => self.expire(end),
            }
        }
        self.started = self.now;
        std::mem::take(&mut self.outcome)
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
            place: None,
            sending: false,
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

    fn is_dead(&self, host: usize) -> bool {
        self.now - self.started < self.hosts[host].habits.dead_until
    }

    fn send(&mut self, end: usize, mad: Mad) {
        self.ends[end].sending = true;
        self.link(end).outbox.push_back((end, Box::new(mad)));
        self.post(end);
    }

    /// Moves datagrams from the outbox of the end's link to the send queue.
    fn post(&mut self, end: usize) {
        let host = self.ends[end].host;
        let link = self.link(end);
        if link.posted < MAX_POSTED && !link.outbox.is_empty() {
            link.posted += 1;
            let next = link.outbox.pop_front();
            self.hosts[host].overflow.extend(next);
        }
        while self.hosts[host].posted < SEND_QUEUE {
            let Some((end, mad)) = self.hosts[host].overflow.pop_front() else {
                break;
            };
            self.hosts[host].posted += 1;
            let time = match self.is_dead(self.ends[end].peer) {
                true => TIME_TO_FAIL,
                false => LATENCY,
            };
            self.at(self.now + time, Happening::Sent { end, mad });
        }
    }

    fn complete(&mut self, end: usize, mad: Box<Mad>) {
        let End { host, peer, .. } = self.ends[end];
        self.ends[end].sending = false;
        self.hosts[host].posted -= 1;
        self.link(end).posted -= 1;
        self.post(end);
        let kind = Header::parse(&mad).kind();
        self.outcome.messages += 1;
        self.outcome.requests += usize::from(matches!(kind, Some(Kind::Req | Kind::Dreq)));
        if self.rng.below(100) >= self.loss_percent && !self.is_dead(peer) {
            self.arrive(host, peer, mad);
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
        let habits = self.hosts[host].habits;
        let extra = match Packet::parse(mad).unwrap().message {
            Message::Req(req) if !self.passive.contains_key(&req.local_id) => {
                habits.backlog.map_or(habits.accept_time, |_| 0)
            }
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
            (_, Message::Req(req)) => match self.passive.get(&req.local_id) {
                Some(&end) => self.feed(end, Input::Received(&packet), Some(packet)),
                None => self.admit(host, from, packet.tid, req),
            },
            _ => (),
        }
        self.start_processing(host);
    }

    fn admit(&mut self, host: usize, from: usize, tid: Tid, req: &Req) {
        let Host { habits, unread, .. } = &self.hosts[host];
        let backlog = habits.backlog;
        if backlog.is_some_and(|it| unread.len() >= it) {
            return;
        }
        let machine = |id| Machine::for_req(id, Adapter::default(), tid, req, Transport::Rc);
        let end = self.add_end(host, from, machine);
        self.passive.insert(req.local_id, end);
        let mailbox = &mut self.ends[end].machine.mailbox;
        mailbox.enter_to_announce(Task(1));
        mailbox.leave();
        if backlog.is_some() {
            self.feed(end, Input::Command(Command::PrepareMra), None);
            self.pass_to_application(end);
        } else {
            self.answer(end);
        }
    }

    fn pass_to_application(&mut self, end: usize) {
        let host = self.ends[end].host;
        self.hosts[host].unread.push_back(end);
        if self.hosts[host].unread.len() == 1 {
            self.start_reading(host);
        }
    }

    fn start_reading(&mut self, host: usize) {
        let Host { habits, unread, .. } = &self.hosts[host];
        let Some(&end) = unread.front() else { return };
        let time = match self.ends[end].machine.connection().state() {
            State::DreqRcvd => habits.close_time,
            _ => habits.accept_time,
        };
        let done = self.now.max(self.started + habits.stopped_until) + time;
        self.at(done, Happening::Read { host });
    }

    fn read(&mut self, host: usize) {
        let end = self.hosts[host].unread.pop_front().unwrap();
        self.answer(end);
        self.start_reading(host);
    }

    fn answer(&mut self, end: usize) {
        let accept = Accept::default();
        let command = match self.ends[end].machine.connection().state() {
            State::DreqRcvd => Command::ConfirmDisconnect(&Bytes([0; 224])),
            _ => Command::Accept(&accept),
        };
        self.feed(end, Input::Command(command), None);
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
        let (now, before) = (self.clock(), *self.ends[end].machine.connection());
        let Ok(mut step) = self.ends[end].machine.plan(input, now) else {
            return;
        };
        let mut former_place = None;
        if let Some(errand) = step.errand() {
            let (lane, turn) = self.link(end).window.enter(errand);
            former_place = self.ends[end].place.replace(lane);
            if turn == Turn::Later {
                self.link(end).waiting[lane.index()].push_back(end);
                step.hold();
            }
        }
        if self.ends[end].sending {
            step.skip_resend();
        }
        if let Some(outgoing) = step.outgoing() {
            self.send(end, outgoing.mad);
        }
        if self.eager {
            let pace = &mut self.link(end).pace;
            if let Some(flight) = step.answers() {
                pace.answered(flight, now);
            }
            step.hasten(|| Eagerness {
                timeout: pace.timeout(),
                mra_limit: Millis(1_050_000),
            });
        }
        self.ends[end].machine.commit(&step, &mut packet);
        self.settle(end, &before);
        if let Some(lane) = former_place {
            self.pass_on(end, lane);
        }
    }

    /// Gives a slot of the end's window to the next request.
    fn pass_on(&mut self, end: usize, lane: Lane) {
        let Link {
            window, waiting, ..
        } = self.link(end);
        if let Some(next) = (window.release(lane)).and_then(|it| waiting[it.index()].pop_front()) {
            self.feed(next, Input::Slot, None);
        }
    }

    fn settle(&mut self, end: usize, before: &Connection) {
        let it = *self.ends[end].machine.connection();
        if let Some(deadline) = it.deadline().filter(|&due| Some(due) != before.deadline()) {
            self.at(self.now.max(deadline.0 * 1000), Happening::Timer { end });
        }
        let arrived = |state| it.state() == state && before.state() != state;
        if arrived(State::Established) || arrived(State::DreqRcvd) {
            self.outcome.seconds = (self.now - self.started) as f64 / 1e6;
        }
        if let Some(lane) = self.ends[end].place.take_if(|_| !it.needs_slot()) {
            let link = self.link(end);
            if before.awaits_slot() && link.waiting[lane.index()].contains(&end) {
                link.waiting[lane.index()].retain(|&other| other != end);
                link.window.withdraw(lane);
            } else {
                self.pass_on(end, lane);
            }
        }
        let mailbox = &mut self.ends[end].machine.mailbox;
        let Some(event) = mailbox.enter_with_event(Task(1)) else {
            return;
        };
        mailbox.leave();
        match (event, it.state()) {
            (Event::Notice(Notice::TimewaitExit), _) => (),
            (Event::Notice(_), _) => self.outcome.failed += 1,
            (_, State::DreqRcvd) => {
                self.outcome.told += 1;
                self.pass_to_application(end);
            }
            _ => self.feed(
                end,
                Input::Command(Command::Confirm(&Bytes([0; 224]))),
                None,
            ),
        }
    }
}
