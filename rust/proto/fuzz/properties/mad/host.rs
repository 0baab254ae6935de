// SPDX-License-Identifier: GPL-2.0

//! One id and its consumer, and what no datagram may do to them.

use super::codec;
use rdma_proto::{
    ib::*,
    pacing::Eagerness,
    time::{
        Instant,
        Millis,
        TimeCode, //
    },
    wire::*,
};

pub(super) const ID: CommId = CommId(0x0c0d_0e0f);
pub(super) const QPN: Qpn = Qpn::new(0x11_1213);

/// The number of things that [`Host::act`] can do.
pub(super) const ACTS: u8 = 18;

const DESTROY: Command<'static> = Command::Destroy {
    drop_request: false,
    linger: true,
};

/// How long a destroyed id may go on resending its DREQ.
const LINGER: Millis = Millis(16 * 4608);

pub(super) struct Host {
    pub(super) machine: Machine<Packet>,
    /// The transaction of the last message sent.
    pub(super) tid: Tid,
    now: Instant,
    /// Whether messages are resent early.
    eager: bool,
}

impl Host {
    pub(super) fn new(eager: bool) -> Self {
        Self {
            machine: Machine::new(ID),
            tid: Tid(0),
            now: Instant(0),
            eager,
        }
    }

    pub(super) fn state(&self) -> State {
        self.machine.connection().state()
    }

    /// Makes a call, takes the events, or lets the timer run out.
    pub(super) fn act(&mut self, act: u8) {
        if self.machine.is_finished() {
            self.machine = Machine::new(ID);
        }
        let (adapter, patience) = (Adapter::default(), TimeCode::new(20));
        let offer = Offer {
            qpn: QPN,
            ..Offer::default()
        };
        let path = Path {
            slid: 1,
            dlid: 2,
            mtu: 7,
            ..Path::default()
        };
        let connect = Connect {
            offer,
            primary: path,
            alternate: Some(path),
            remote_response_timeout: patience,
            max_cm_retries: 2,
            ..Connect::default()
        };
        let (mut resolve, mut accept, mut load) = <(Resolve, Accept, Load)>::default();
        (resolve.timing.interval, accept.offer, load.path) = (patience.millis(), offer, path);
        match act % ACTS {
            0 => drop(take_events(&mut self.machine)),
            1 => self.wait(),
            2 => self.call(Command::Connect(&connect, adapter)),
            3 => self.call(Command::Resolve(&resolve, adapter)),
            4 => self.call(Command::Accept(&accept)),
            5 => self.call(Command::Load(&load)),
            6 => self.call(Command::Confirm(&Bytes::default())),
            7 => self.call(Command::PrepareMra),
            8 => self.call(Command::AnswerLoad(&LoadOutcome::default())),
            9 => self.call(Command::Establish),
            10 => self.call(Command::Migrate),
            11 => self.call(Command::Delay(&Delay::default())),
            12 => self.call(Command::Disconnect(&Bytes::default())),
            13 => self.call(Command::ConfirmDisconnect(&Bytes::default())),
            14 => self.call(Command::AnswerResolve(&Resolution::default())),
            15 => self.call(Command::Listen(ServiceId(1))),
            16 => self.call(Command::Reject(&Reject::default())),
            _ => self.call(DESTROY),
        }
    }

    fn call(&mut self, command: Command<'_>) {
        self.feed(Input::Command(command), None).ok();
    }

    fn wait(&mut self) {
        if let Some(deadline) = self.machine.connection().deadline() {
            self.now = self.now.max(deadline);
            self.feed(Input::Timer, None).unwrap();
        }
    }

    fn feed(&mut self, input: Input<'_>, mut packet: Option<Packet>) -> Result<(), Refusal> {
        let mut step = self.machine.plan(input, self.now)?;
        if self.eager {
            step.hasten(|| Eagerness {
                timeout: Millis(50),
                mra_limit: Millis(300_000),
            });
        }
        if let Some(Outgoing { mad, .. }) = step.outgoing() {
            let sent = Packet::parse(mad).unwrap();
            assert_eq!(&sent.emit(), mad);
            self.tid = sent.tid;
        }
        self.machine.commit(&step, &mut packet);
        is_sound(self.machine.connection());
        Ok(())
    }

    /// Returns whether the message had any effect.
    pub(super) fn receive(&mut self, packet: &Packet) -> bool {
        if self.state() == State::Idle && self.admit(packet) {
            return true;
        }
        let mut before = self.machine.clone();
        let was = *before.connection();
        if self.feed(Input::Received(packet), Some(*packet)).is_err() {
            return false;
        }
        let is = *self.machine.connection();
        if was.state().is_paired() {
            assert_eq!(codec::ids(&packet.emit())[0], was.peer().id);
            assert_eq!(is.peer(), was.peer());
        }
        if matches!(packet.message, Message::Dreq(dreq) if dreq.remote_qpn != QPN) {
            assert_eq!(is, was);
        }

        // The consumer hears of each move, by this very message, and of nothing else.
        let moved =
            |to: &Connection| (to.state(), to.lap_state()) != (was.state(), was.lap_state());
        let mut expected = take_events(&mut before);
        if moved(&is) && !before.mailbox.is_closed() {
            expected.push(Event::Received(*packet));
        }
        assert_eq!(take_events(&mut self.machine.clone()), expected);

        // A copy changes nothing more.
        if let Ok(again) = self.machine.plan(Input::Received(packet), self.now) {
            let mut twice = self.machine.clone();
            twice.commit(&again, &mut Some(*packet));
            assert_eq!(twice, self.machine);
        }
        true
    }

    fn admit(&mut self, packet: &Packet) -> bool {
        self.machine = match &packet.message {
            Message::Req(req) => match Transport::requested_by(req) {
                Ok(transport) => {
                    Machine::for_req(ID, Adapter::default(), packet.tid, req, transport)
                }
                Err(_) => return false,
            },
            Message::SidrReq(req) => Machine::for_sidr_req(ID, packet.tid, req),
            _ => return false,
        };
        assert!(self.machine.mailbox.enter_to_announce(Task(1)));
        self.machine.mailbox.leave();
        is_sound(self.machine.connection());
        true
    }

    /// Whatever timing the peer has asked for, a destroyed id is soon gone.
    pub(super) fn finish(mut self) {
        let limit = self.now + LINGER;
        self.call(DESTROY);
        for _ in 0..100 {
            self.wait();
        }
        assert_eq!(self.state(), State::Idle);
        assert!(self.now <= limit);
    }
}

fn take_events(machine: &mut Machine<Packet>) -> Vec<Event<Packet>> {
    let mut events = Vec::new();
    while let Some(event) = machine.mailbox.enter_with_event(Task(1)) {
        machine.mailbox.leave();
        events.push(event);
    }
    events
}

/// An id that waits for its peer has a deadline, and a QP can take what the peer has said.
fn is_sound(connection: &Connection) {
    use State::*;

    let waits = match connection.state() {
        Established => matches!(connection.lap_state(), LapState::Sent | LapState::MraRcvd),
        ReqSent | MraReqRcvd | RepSent | MraRepRcvd | DreqSent | Timewait | SidrReqSent => true,
        Idle | Listen | ReqRcvd | MraReqSent | RepRcvd | MraRepSent | DreqRcvd | SidrReqRcvd => {
            false
        }
    };
    assert_eq!(connection.deadline().is_some(), waits, "{connection:?}");
    assert_eq!(connection.local_id(), ID);
    if let Ok(attrs) = connection.rtr_attrs() {
        assert!((1..=7).contains(&attrs.mtu));
    }
    if let Some(attrs) = connection.rts_attrs().ok().and_then(|it| it.requester) {
        assert!(attrs.retry_count < 8 && attrs.rnr_retry_count < 8);
    }
}
