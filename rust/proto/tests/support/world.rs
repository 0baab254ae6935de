// SPDX-License-Identifier: GPL-2.0

//! A client and a server, a network between them, and virtual time.

use rdma_proto::{
    ib::*,
    pacing::Flight,
    time::{
        Instant,
        Millis, //
    },
    wire::*, //
};
use rdma_sim::{
    Address,
    Datagram,
    Failure,
    Host,
    Id,
    Paces,
    Surroundings,
    Told, //
};

pub(crate) const CLIENT: usize = 0;
pub(crate) const SERVER: usize = 1;
pub(crate) const MRA_LIMIT: Millis = Millis(300_000);

/// What a consumer was told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Seen {
    Got(Kind),
    Told(Notice),
}

/// One host, whose consumer looks after its newest id only.
pub(crate) struct End {
    pub(crate) host: Host,
    pub(crate) seen: Vec<Seen>,
    /// Events stay in the mailbox while this is set.
    pub(crate) busy: bool,
}

/// Gives the delay of each copy of a message that arrives; none, if it is lost.
pub(crate) type Network = Box<dyn FnMut(Kind) -> Vec<Millis>>;

pub(crate) struct World {
    pub(crate) now: Instant,
    pub(crate) ends: Vec<End>,
    /// When each message was sent, whether or not it arrived.
    pub(crate) sent: Vec<(Instant, Kind)>,
    pub(crate) sends_fail: bool,
    /// What each end knows of the other; `None` for fixed timing.
    pub(crate) paces: Option<[Paces; 2]>,
    network: Network,
    in_flight: Vec<(Instant, usize, Datagram)>,
}

impl Surroundings<()> for World {
    fn now(&self, _: &Id<()>, _: &Input<'_>) -> Instant {
        self.now
    }

    fn send(&mut self, id: Option<&Id<()>>, to: Address, datagram: Datagram) -> bool {
        if self.sends_fail && id.is_some() {
            return false;
        }
        self.sent.push((self.now, datagram.kind()));
        for delay in (self.network)(datagram.kind()) {
            self.in_flight
                .push((self.now + delay, to, datagram.clone()));
        }
        true
    }

    fn time(&mut self, id: &Id<()>, step: &mut Step, now: Instant) {
        if let Some(paces) = &mut self.paces {
            paces[1 - id.peer].time(id.peer, step, now);
        }
    }

    fn resends_early(&mut self, id: &Id<()>, flight: Flight, now: Instant) -> bool {
        (self.paces.as_mut()).is_none_or(|it| it[1 - id.peer].resends_early(id.peer, flight, now))
    }
}

impl World {
    pub(crate) fn new(network: Network) -> Self {
        let end = |address| End {
            host: Host::new(address, CommId(0x10 << address)),
            seen: Vec::new(),
            busy: false,
        };
        let mut ends = vec![end(CLIENT), end(SERVER)];
        ends[CLIENT].host.create(SERVER);
        ends[SERVER].host.listen();
        Self {
            now: Instant(0),
            ends,
            sent: Vec::new(),
            sends_fail: false,
            paces: None,
            network,
            in_flight: Vec::new(),
        }
    }

    /// Has both ends resend early.
    pub(crate) fn hasten(&mut self) {
        self.paces = Some([MRA_LIMIT; 2].map(Paces::new));
    }

    fn id(&self, end: usize) -> Option<CommId> {
        let newest = self.ends[end].host.ids().next_back();
        newest
            .filter(|it| it.state() != State::Listen)
            .map(Id::local_id)
    }

    pub(crate) fn machine(&self, end: usize) -> Option<&Machine> {
        self.id(end).map(|it| &self.ends[end].host.id(it).machine)
    }

    pub(crate) fn connection(&self, end: usize) -> Connection {
        self.machine(end)
            .map_or_else(Connection::default, |it| *it.connection())
    }

    pub(crate) fn state(&self, end: usize) -> State {
        self.connection(end).state()
    }

    /// Lets a host act in this world, and then has its consumer take the events.
    fn at<T>(&mut self, end: usize, act: impl FnOnce(&mut Host, &mut Self) -> T) -> T {
        let mut ends = std::mem::take(&mut self.ends);
        let result = act(&mut ends[end].host, self);
        self.ends = ends;
        self.dispatch(end);
        result
    }

    pub(crate) fn call(&mut self, end: usize, command: Command<'_>) -> Result<(), Refusal> {
        let id = self.id(end).ok_or(Refusal::Stray)?;
        match self.at(end, |host, world| host.call(id, command, world)) {
            Err(Failure::Refused(refusal)) => Err(refusal),
            Ok(()) | Err(Failure::Unsent) => Ok(()),
        }
    }

    pub(crate) fn dispatch(&mut self, end: usize) {
        let id = self.id(end);
        let End { host, seen, busy } = &mut self.ends[end];
        for id in [host.listener(), id.filter(|_| !*busy)]
            .into_iter()
            .flatten()
        {
            while let Some(told) = host.take(id) {
                seen.push(match told {
                    Told::Event(Event::Received(kind)) => Seen::Got(kind),
                    Told::Event(Event::Lost(_)) => unreachable!("nobody probes"),
                    Told::Event(Event::Notice(notice)) => Seen::Told(notice),
                    Told::Request(new) if host.id(new).state() == State::ReqRcvd => {
                        Seen::Got(Kind::Req)
                    }
                    Told::Request(_) => Seen::Got(Kind::SidrReq),
                });
            }
        }
    }

    pub(crate) fn arrive(&mut self, end: usize, datagram: &Datagram) {
        self.at(end, |host, world| host.receive(datagram, world.now, world));
    }

    /// Lets time pass, through every arrival and timer on the way.
    pub(crate) fn run(&mut self, time: Millis) {
        let until = self.now + time;
        loop {
            let timers = [CLIENT, SERVER].into_iter().flat_map(|end| {
                let ids = self.ends[end].host.ids();
                ids.filter_map(move |it| Some((it.connection().deadline()?, end, it.local_id())))
            });
            let timer = timers.min();
            let arrivals = self.in_flight.iter().map(|it| it.0);
            match arrivals.chain(timer.map(|it| it.0)).min() {
                Some(next) if next <= until => self.now = next,
                _ => break,
            }
            if let Some(index) = self.in_flight.iter().position(|it| it.0 == self.now) {
                let (_, end, datagram) = self.in_flight.remove(index);
                self.arrive(end, &datagram);
            } else if let Some((now, end, id)) = timer {
                self.at(end, |host, world| host.alarm(id, now, world));
            }
        }
        self.now = until;
    }
}
