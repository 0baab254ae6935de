// SPDX-License-Identifier: GPL-2.0

//! A client and a server, a network between them, and virtual time.

use rdma_proto::{
    ib::*,
    pacing::{
        Eagerness,
        Pace, //
    },
    time::{
        Instant,
        Millis, //
    },
    wire::*,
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

/// One host, with at most one id. The server makes its id from the first request.
#[derive(Default)]
pub(crate) struct End {
    pub(crate) machine: Option<Machine<Packet>>,
    pub(crate) seen: Vec<Seen>,
    /// Events stay in the mailbox while this is set.
    pub(crate) busy: bool,
}

/// Gives the delay of each copy of a message that arrives; none, if it is lost.
pub(crate) type Network = Box<dyn FnMut(Kind) -> Vec<Millis>>;

pub(crate) struct World {
    pub(crate) now: Instant,
    pub(crate) ends: [End; 2],
    /// When each message was sent, whether or not it arrived.
    pub(crate) sent: Vec<(Instant, Kind)>,
    pub(crate) sends_fail: bool,
    /// What each end knows of the other; `None` for fixed timing.
    pub(crate) paces: Option<[Pace; 2]>,
    network: Network,
    in_flight: Vec<(Instant, usize, Mad)>,
}

impl World {
    pub(crate) fn new(network: Network) -> Self {
        let mut ends: [End; 2] = Default::default();
        ends[CLIENT].machine = Some(Machine::new(CommId(0xc)));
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

    pub(crate) fn connection(&self, end: usize) -> Connection {
        (self.ends[end].machine.as_ref()).map_or_else(Connection::default, |it| *it.connection())
    }

    pub(crate) fn state(&self, end: usize) -> State {
        self.connection(end).state()
    }

    pub(crate) fn call(&mut self, end: usize, command: Command<'_>) -> Result<(), Refusal> {
        self.feed(end, Input::Command(command), None)
    }

    fn feed(
        &mut self,
        end: usize,
        input: Input<'_>,
        mut packet: Option<Packet>,
    ) -> Result<(), Refusal> {
        let machine = self.ends[end].machine.as_ref().ok_or(Refusal::Stray)?;
        let mut step = machine.plan(input, self.now)?;
        match step.outgoing() {
            Some(_) if self.sends_fail => match step.unsent(self.now) {
                Some(instead) => step = instead,
                None => return Ok(()),
            },
            Some(outgoing) => self.send(end, outgoing.mad),
            None => (),
        }
        if let Some(pace) = self.paces.as_mut().map(|paces| &mut paces[end]) {
            if let Some(flight) = step.answers() {
                pace.answered(flight, self.now);
            }
            step.hasten(|| Eagerness {
                timeout: pace.timeout(),
                mra_limit: MRA_LIMIT,
            });
        }
        self.ends[end]
            .machine
            .as_mut()
            .unwrap()
            .commit(&step, &mut packet);
        self.dispatch(end);
        step.refusal().map_or(Ok(()), Err)
    }

    pub(crate) fn dispatch(&mut self, end: usize) {
        let End {
            machine: Some(machine),
            seen,
            busy: false,
        } = &mut self.ends[end]
        else {
            return;
        };
        while let Some(event) = machine.mailbox.enter_with_event(Task(1)) {
            seen.push(match event {
                Event::Received(packet) => Seen::Got(packet.message.kind()),
                Event::Notice(notice) => Seen::Told(notice),
            });
            machine.mailbox.leave();
        }
    }

    fn send(&mut self, from: usize, mad: Mad) {
        let kind = Header::parse(&mad).kind().unwrap();
        self.sent.push((self.now, kind));
        for delay in (self.network)(kind) {
            self.in_flight.push((self.now + delay, 1 - from, mad));
        }
    }

    pub(crate) fn arrive(&mut self, end: usize, mad: &Mad) {
        let packet = Packet::parse(mad).unwrap();
        if self.ends[end].machine.is_none() && self.admit(end, &packet) {
            return;
        }
        let is_gone = self.ends[end]
            .machine
            .as_ref()
            .is_none_or(Machine::is_finished);
        let result = match is_gone {
            true => Err(Refusal::Stray),
            false => self.feed(end, Input::Received(&packet), Some(packet)),
        };
        let answer = match (result, &packet.message) {
            (Err(Refusal::Stray), _) => stray::answer(&packet),
            (Err(Refusal::Path(status)), Message::Lap(lap)) => {
                Some(stray::apr(packet.tid, lap, status))
            }
            _ => None,
        };
        if let Some(answer) = answer {
            self.send(end, answer.emit());
        }
    }

    fn admit(&mut self, end: usize, packet: &Packet) -> bool {
        let id = CommId(0x5);
        let mut machine = match &packet.message {
            Message::Req(req) => {
                let transport = Transport::requested_by(req).unwrap();
                Machine::for_req(id, Adapter::default(), packet.tid, req, transport)
            }
            Message::SidrReq(req) => Machine::for_sidr_req(id, packet.tid, req),
            _ => return false,
        };
        assert!(machine.mailbox.enter_to_announce(Task(1)));
        machine.mailbox.leave();
        self.ends[end].seen.push(Seen::Got(packet.message.kind()));
        self.ends[end].machine = Some(machine);
        true
    }

    /// Lets time pass, through every arrival and timer on the way.
    pub(crate) fn run(&mut self, time: Millis) {
        let until = self.now + time;
        loop {
            let arrivals = self.in_flight.iter().map(|&(when, ..)| when);
            let timers = [CLIENT, SERVER].map(|end| self.connection(end).deadline());
            match arrivals.chain(timers.into_iter().flatten()).min() {
                Some(next) if next <= until => self.now = next,
                _ => break,
            }
            if let Some(index) = self.in_flight.iter().position(|it| it.0 == self.now) {
                let (_, end, mad) = self.in_flight.remove(index);
                self.arrive(end, &mad);
            } else {
                let end = if timers[CLIENT] == Some(self.now) {
                    CLIENT
                } else {
                    SERVER
                };
                let early = self.connection(end).early_resend(self.now);
                let needless = (early.zip(self.paces.as_mut())).is_some_and(|(flight, paces)| {
                    !paces[end].resends_early(flight, &mut Default::default(), self.now)
                });
                let input = if needless {
                    Input::Postpone
                } else {
                    Input::Timer
                };
                self.feed(end, input, None).unwrap();
            }
        }
        self.now = until;
    }
}
