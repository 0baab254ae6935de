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
    wire::*, //
};
use rdma_sim::{
    Address,
    Datagram,
    Effect,
    Host,
    Id,
    Paces,
    Surroundings,
    Told, //
};
use std::collections::{
    BTreeMap,
    HashMap,
    HashSet,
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

/// A datagram on its way out, with the id that it is from.
struct Parcel {
    id: Option<CommId>,
    to: Address,
    datagram: Datagram,
}

#[derive(Default)]
struct Link {
    posted: usize,
    outbox: VecDeque<Parcel>,
}

/// What a machine has beside its connection manager.
struct Node {
    habits: Habits,
    paces: Option<Paces>,
    /// The first is being worked on.
    received: VecDeque<Datagram>,
    /// The ids that wait for the application, likewise.
    unread: VecDeque<CommId>,
    /// The ids with a datagram that is yet to leave.
    sending: HashSet<CommId>,
    posted: usize,
    /// Posted, but beyond the send queue.
    overflow: VecDeque<Parcel>,
    links: HashMap<Address, Link>,
}

enum Happening {
    Sent(Parcel),
    Processed,
    Read,
    Timer(CommId),
}

/// The surroundings of the host `here`.
struct Fabric {
    here: Address,
    now: u64,
    started: u64,
    agenda: BTreeMap<(u64, u64), (Address, Happening)>,
    planned: u64,
    nodes: Vec<Node>,
    outcome: Outcome,
}

impl Fabric {
    fn node(&mut self) -> &mut Node {
        &mut self.nodes[self.here]
    }

    fn at(&mut self, time: u64, happening: Happening) {
        self.planned += 1;
        self.agenda
            .insert((time, self.planned), (self.here, happening));
    }

    fn clock(&self) -> Instant {
        Instant(self.now / 1000)
    }

    fn is_dead(&self, host: Address) -> bool {
        self.now - self.started < self.nodes[host].habits.dead_until
    }

    /// Moves datagrams from the outbox for `peer` to the send queue.
    fn post(&mut self, peer: Address) {
        let Node {
            links, overflow, ..
        } = self.node();
        let link = links.entry(peer).or_default();
        if link.posted < MAX_POSTED && !link.outbox.is_empty() {
            link.posted += 1;
            overflow.extend(link.outbox.pop_front());
        }
        while self.node().posted < SEND_QUEUE {
            let Some(parcel) = self.node().overflow.pop_front() else {
                break;
            };
            self.node().posted += 1;
            let time = if self.is_dead(parcel.to) {
                TIME_TO_FAIL
            } else {
                LATENCY
            };
            self.at(self.now + time, Happening::Sent(parcel));
        }
    }

    fn complete(&mut self, parcel: &Parcel) {
        let node = self.node();
        parcel.id.map(|it| node.sending.remove(&it));
        node.posted -= 1;
        node.links.entry(parcel.to).or_default().posted -= 1;
        self.post(parcel.to);
        self.outcome.messages += 1;
        self.outcome.requests +=
            usize::from(matches!(parcel.datagram.kind(), Kind::Req | Kind::Dreq));
    }
}

impl Surroundings<()> for Fabric {
    fn now(&self, _: &Id<()>, _: &Input<'_>) -> Instant {
        self.clock()
    }

    fn send(&mut self, id: Option<&Id<()>>, to: Address, datagram: Datagram) -> bool {
        let (id, node) = (id.map(Id::local_id), self.node());
        node.sending.extend(id);
        node.links
            .entry(to)
            .or_default()
            .outbox
            .push_back(Parcel { id, to, datagram });
        self.post(to);
        true
    }

    fn is_sending(&self, id: &Id<()>) -> bool {
        self.nodes[self.here].sending.contains(&id.local_id())
    }

    fn time(&mut self, id: &Id<()>, step: &mut Step, now: Instant) {
        if let Some(paces) = &mut self.node().paces {
            paces.time(id.peer, step, now);
        }
    }

    fn resends_early(&mut self, id: &Id<()>, flight: Flight, now: Instant) -> bool {
        (self.node().paces.as_mut()).is_none_or(|it| it.resends_early(id.peer, flight, now))
    }

    fn admits(&self) -> bool {
        let Node { habits, unread, .. } = &self.nodes[self.here];
        habits.backlog.is_none_or(|it| unread.len() < it)
    }

    fn commit(&mut self, id: &mut Id<()>, step: &Step, _: &Input<'_>) {
        let (before, next) = (id.connection(), step.next());
        if let Some(due) = next.deadline().filter(|&it| Some(it) != before.deadline()) {
            self.at(self.now.max(due.0 * 1000), Happening::Timer(id.local_id()));
        }
        if next.state() != before.state()
            && matches!(next.state(), State::Established | State::DreqRcvd)
        {
            self.outcome.seconds = (self.now - self.started) as f64 / 1e6;
        }
        id.machine.commit(step);
    }

    fn has_turn(&mut self, id: CommId) {
        self.at(self.now, Happening::Timer(id));
    }
}

pub(crate) struct Cluster {
    loss_percent: u64,
    rng: Rng,
    hosts: Vec<Host>,
    fabric: Fabric,
}

impl Cluster {
    /// Without `eager` the timers are fixed. Towards one peer, that is how the C manager sends.
    pub(crate) fn new(hosts: usize, eager: bool, loss_percent: u64, habits: Habits) -> Self {
        let node = |_| Node {
            habits,
            paces: eager.then(|| Paces::new(Millis(1_050_000))),
            received: VecDeque::new(),
            unread: VecDeque::new(),
            sending: HashSet::new(),
            posted: 0,
            overflow: VecDeque::new(),
            links: HashMap::new(),
        };
        let host = |address| {
            let mut host = Host::new(address, CommId(1 + ((address as u32) << 18)));
            host.listen();
            host
        };
        let fabric = Fabric {
            here: 0,
            now: 0,
            started: 0,
            agenda: BTreeMap::new(),
            planned: 0,
            nodes: (0..hosts).map(node).collect(),
            outcome: Outcome::default(),
        };
        Self {
            loss_percent,
            rng: Rng(1),
            hosts: (0..hosts).map(host).collect(),
            fabric,
        }
    }

    pub(crate) fn habits(&mut self, host: Address) -> &mut Habits {
        &mut self.fabric.nodes[host].habits
    }

    /// Destroys all of a host's connections, as the exit of their process does.
    pub(crate) fn exit(&mut self, host: Address) {
        self.fabric.here = host;
        let ids = self.hosts[host]
            .ids()
            .filter(|it| it.state() != State::Listen);
        for id in Vec::from_iter(ids.map(Id::local_id)) {
            self.call(
                id,
                Command::Destroy {
                    drop_request: false,
                    linger: true,
                },
            );
        }
    }

    /// Connects with `rdma_cm`'s timing on RoCE.
    pub(crate) fn connect(&mut self, host: Address, peer: Address) {
        self.fabric.here = host;
        let id = self.hosts[host].create(peer);
        let params = ReqParam {
            offer: offer(id),
            primary: Path {
                mtu: 3,
                packet_life: TimeCode::new(16),
                ..Path::default()
            },
            remote_response_timeout: Timeout::USUAL.response,
            local_response_timeout: Timeout::USUAL.response,
            max_cm_retries: Timeout::USUAL.retries,
            ..ReqParam::default()
        };
        self.call(id, Command::SendReq(&params, self.hosts[host].adapter()));
    }

    /// Runs until nothing is left to happen, and returns what has since the last run.
    pub(crate) fn run(&mut self) -> Outcome {
        while let Some(((time, _), (here, happening))) = self.fabric.agenda.pop_first() {
            (self.fabric.now, self.fabric.here) = (time, here);
            match happening {
                Happening::Sent(parcel) => self.carry(parcel),
                Happening::Processed => self.process(),
                Happening::Read => self.read(),
                Happening::Timer(id) => self.expire(id),
            }
        }
        self.fabric.started = self.fabric.now;
        std::mem::take(&mut self.fabric.outcome)
    }

    fn host(&mut self) -> &mut Host {
        &mut self.hosts[self.fabric.here]
    }

    fn call(&mut self, id: CommId, command: Command<'_>) {
        _ = self.hosts[self.fabric.here].call(id, command, &mut self.fabric);
    }

    fn carry(&mut self, parcel: Parcel) {
        self.fabric.complete(&parcel);
        if self.rng.below(100) < self.loss_percent || self.fabric.is_dead(parcel.to) {
            return;
        }
        self.fabric.here = parcel.to;
        let received = &mut self.fabric.node().received;
        if received.len() == RECEIVE_BUFFERS {
            self.fabric.outcome.overflowed += 1;
            return;
        }
        received.push_back(parcel.datagram);
        if received.len() == 1 {
            self.start_processing();
        }
    }

    fn start_processing(&mut self) {
        let fabric = &mut self.fabric;
        let Node {
            habits, received, ..
        } = &fabric.nodes[fabric.here];
        let Some(datagram) = received.front() else {
            return;
        };
        let extra = match self.hosts[fabric.here].foresee(datagram, fabric.clock()) {
            Effect::Admit if habits.backlog.is_none() => habits.accept_time,
            _ => 0,
        };
        fabric.at(fabric.now + TIME_PER_MESSAGE + extra, Happening::Processed);
    }

    fn process(&mut self) {
        let fabric = &mut self.fabric;
        let datagram = fabric.node().received.pop_front().unwrap();
        if let Some(id) = self.hosts[fabric.here].receive(&datagram, fabric.clock(), fabric) {
            let listener = self.host().listener().unwrap();
            self.handle(listener);
            self.handle(id);
        }
        self.start_processing();
    }

    fn expire(&mut self, id: CommId) {
        let fabric = &mut self.fabric;
        if let Alarm::Snooze(time) = self.hosts[fabric.here].alarm(id, fabric.clock(), fabric) {
            fabric.at(fabric.now + 1000 * u64::from(time.0), Happening::Timer(id));
        }
        self.handle(id);
    }

    /// Does what a consumer's handler does with the id's next event.
    fn handle(&mut self, id: CommId) {
        match self.host().take(id) {
            Some(Told::Request(new)) if self.fabric.node().habits.backlog.is_none() => {
                self.answer(new)
            }
            Some(Told::Request(new)) => {
                self.call(new, Command::PrepareMra);
                self.pass_to_application(new);
            }
            Some(Told::Event(Event::Received(Kind::Rep))) => self.call(id, Command::SendRtu(&[])),
            Some(Told::Event(Event::Received(Kind::Dreq))) => {
                self.fabric.outcome.told += 1;
                self.pass_to_application(id);
            }
            Some(Told::Event(Event::Notice(it))) if it != Notice::TimewaitExit => {
                self.fabric.outcome.failed += 1
            }
            _ => (),
        }
    }

    fn pass_to_application(&mut self, id: CommId) {
        let unread = &mut self.fabric.node().unread;
        unread.push_back(id);
        if unread.len() == 1 {
            self.start_reading();
        }
    }

    fn start_reading(&mut self) {
        let fabric = &mut self.fabric;
        let Node { habits, unread, .. } = &fabric.nodes[fabric.here];
        let Some(&id) = unread.front() else { return };
        let time = match self.hosts[fabric.here].id(id).state() {
            State::DreqRcvd => habits.close_time,
            _ => habits.accept_time,
        };
        fabric.at(
            fabric.now.max(fabric.started + habits.stopped_until) + time,
            Happening::Read,
        );
    }

    fn read(&mut self) {
        let id = self.fabric.node().unread.pop_front().unwrap();
        self.answer(id);
        self.start_reading();
    }

    fn answer(&mut self, id: CommId) {
        match self.host().id(id).state() {
            State::DreqRcvd => self.call(id, Command::SendDrep(&[])),
            _ => self.call(
                id,
                Command::SendRep(&RepParam {
                    offer: offer(id),
                    ..RepParam::default()
                }),
            ),
        }
    }
}

/// Gives each id of a host a QP of its own.
fn offer(id: CommId) -> Offer {
    Offer {
        qpn: Qpn::new(id.0 & 0xff_ffff),
        ..Offer::default()
    }
}
