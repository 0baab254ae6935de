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
    wire::*, //
};
use rdma_sim::{
    Address,
    Datagram,
    Failure,
    Id,
    Surroundings,
    Told, //
};

pub(super) const ID: CommId = CommId(0x0c0d_0e0f);
const PEER: Address = 1;
pub(super) const QPN: Qpn = Qpn::new(0x11_1213);

/// The number of things that [`Host::act`] can do.
pub(super) const ACTS: u8 = 18;

const DESTROY: Command<'static> = Command::Destroy {
    drop_request: false,
    linger: true,
};

/// How long a destroyed id may go on resending its DREQ.
const LINGER: Millis = Millis(16 * 4608);

/// All that is around the id.
struct Around {
    /// The transaction of the last message sent.
    tid: Tid,
    now: Instant,
    /// Whether messages are resent early.
    eager: bool,
}

impl Surroundings<()> for Around {
    fn now(&self, _: &Id<()>, _: &Input<'_>) -> Instant {
        self.now
    }

    fn send(&mut self, id: Option<&Id<()>>, _: Address, datagram: Datagram) -> bool {
        if id.is_some() {
            self.tid = datagram.packet.tid;
        }
        true
    }

    fn time(&mut self, _: &Id<()>, step: &mut Step, _: Instant) {
        if self.eager {
            step.hasten(|| Eagerness {
                timeout: Millis(50),
                mra_limit: Millis(300_000),
            });
        }
    }
}

/// Returns a host that listens, and whose next id is [`ID`].
fn listening() -> rdma_sim::Host {
    let mut host = rdma_sim::Host::new(0, CommId(ID.0 - 1));
    host.listen();
    host
}

fn with_idle_id() -> rdma_sim::Host {
    let mut host = rdma_sim::Host::new(0, ID);
    host.create(PEER);
    host
}

pub(super) struct Host {
    sim: rdma_sim::Host,
    around: Around,
}

impl Host {
    pub(super) fn new(eager: bool) -> Self {
        Self {
            sim: with_idle_id(),
            around: Around {
                tid: Tid(0),
                now: Instant(0),
                eager,
            },
        }
    }

    pub(super) fn machine(&self) -> &Machine {
        &self.sim.id(ID).machine
    }

    pub(super) fn tid(&self) -> Tid {
        self.around.tid
    }

    pub(super) fn state(&self) -> State {
        self.machine().connection().state()
    }

    /// Makes a call, takes the events, or lets the timer run out.
    pub(super) fn act(&mut self, act: u8) {
        if self.machine().is_finished() {
            self.sim = with_idle_id();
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
        let connect = ReqParam {
            offer,
            primary: path,
            alternate: Some(path),
            remote_response_timeout: patience,
            max_cm_retries: 2,
            ..ReqParam::default()
        };
        let (mut resolve, mut accept, mut load) =
            <(SidrReqParam<_>, RepParam<_>, LapParam<_>)>::default();
        (resolve.timing.interval, accept.offer, load.path) = (patience.millis(), offer, path);
        match act % ACTS {
            0 => drop(take_events(&mut self.sim)),
            1 => self.wait(),
            2 => self.call(Command::SendReq(&connect, adapter)),
            3 => self.call(Command::SendSidrReq(&resolve, adapter)),
            4 => self.call(Command::SendRep(&accept)),
            5 => self.call(Command::SendLap(&load)),
            6 => self.call(Command::SendRtu(&[])),
            7 => self.call(Command::PrepareMra),
            8 => self.call(Command::SendApr(&AprParam::default())),
            9 => self.call(Command::Establish),
            10 => self.call(Command::Migrate),
            11 => self.call(Command::SendMra(&MraParam::default())),
            12 => self.call(Command::SendDreq(&[])),
            13 => self.call(Command::SendDrep(&[])),
            14 => self.call(Command::SendSidrRep(&SidrRepParam::default())),
            15 => self.call(Command::Listen(ServiceId(1))),
            16 => self.call(Command::SendRej(&RejParam::default())),
            _ => self.call(DESTROY),
        }
    }

    fn call(&mut self, command: Command<'_>) {
        self.feed(Input::Command(command)).ok();
    }

    fn wait(&mut self) {
        if let Some(deadline) = self.machine().connection().deadline() {
            self.around.now = self.around.now.max(deadline);
            self.feed(Input::Timer).unwrap();
        }
    }

    fn feed(&mut self, input: Input<'_>) -> Result<(), Failure> {
        let result = self.sim.feed(ID, input, &mut self.around);
        is_sound(self.machine().connection());
        result
    }

    /// Returns whether the message had any effect.
    pub(super) fn receive(&mut self, packet: &Packet) -> bool {
        if self.state() == State::Idle && self.admit(packet) {
            return true;
        }
        let mut before = self.sim.clone();
        let was = *self.machine().connection();
        if self.feed(Input::Received(packet)).is_err() {
            return false;
        }
        let is = *self.machine().connection();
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
        if moved(&is) && !before.id(ID).machine.mailbox.is_closed() {
            expected.push(Told::Event(Event::Received(packet.message.kind())));
        }
        assert_eq!(take_events(&mut self.sim.clone()), expected);

        // A copy changes nothing more.
        if let Ok(again) = self
            .machine()
            .plan(Input::Received(packet), self.around.now)
        {
            let mut twice = self.machine().clone();
            twice.commit(&again);
            assert_eq!(&twice, self.machine());
        }
        true
    }

    fn admit(&mut self, packet: &Packet) -> bool {
        let mut sim = listening();
        let datagram = Datagram::new(&packet.emit(), PEER, 0);
        if sim
            .receive(&datagram, self.around.now, &mut self.around)
            .is_none()
        {
            return false;
        }
        assert_eq!(sim.take(CommId(ID.0 - 1)), Some(Told::Request(ID)));
        self.sim = sim;
        is_sound(self.machine().connection());
        true
    }

    /// Whatever timing the peer has asked for, a destroyed id is soon gone.
    pub(super) fn finish(mut self) {
        let limit = self.around.now + LINGER;
        self.call(DESTROY);
        for _ in 0..100 {
            self.wait();
        }
        assert_eq!(self.state(), State::Idle);
        assert!(self.around.now <= limit);
    }
}

fn take_events(host: &mut rdma_sim::Host) -> Vec<Told> {
    std::iter::from_fn(|| host.take(ID)).collect()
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
