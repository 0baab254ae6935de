// SPDX-License-Identifier: GPL-2.0

//! A real machine, and what the driver keeps beside it: `Inner` in `ib_cm/id.rs`.

use super::{
    channel::Datagram,
    consumer::Way,
    witness::Witness, //
};
use rdma_proto::{
    ib::*,
    time::Instant,
    wire::*, //
};

/// The machine only stores a received message, so its kind will do.
pub(super) type Core = Machine<Kind>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(super) struct Routes {
    pub(super) primary: Way,
    pub(super) alternate: Option<Way>,
    pub(super) proposed: Option<Way>,
}

/// As in `ib_cm/tables.rs`. A host has one peer, and at most one service.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) enum Claim {
    Service,
    PeerId(Guid, CommId),
    PeerQp(Guid, Qpn),
    Resolution(CommId),
}

impl Claim {
    pub(super) fn on(peer: Peer) -> Vec<Self> {
        vec![
            Self::PeerId(peer.guid, peer.id),
            Self::PeerQp(peer.guid, peer.qpn),
        ]
    }

    /// Returns what an id must hold to be in the state of `connection`.
    pub(super) fn needed_by(connection: &Connection) -> Vec<Self> {
        match connection.state() {
            State::Listen => vec![Self::Service],
            State::SidrReqRcvd => vec![Self::Resolution(connection.peer().id)],
            state if state.is_paired() => Self::on(connection.peer()),
            _ => Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(super) struct Id {
    pub(super) machine: Core,
    pub(super) routes: Routes,
    pub(super) claims: Vec<Claim>,
    pub(super) request: Option<Fingerprint>,
    /// Whether it is in its listener's queue.
    pub(super) unannounced: bool,
    pub(super) migrated_unasked: bool,
    pub(super) witness: Witness,
}

impl Id {
    pub(super) fn new(machine: Core) -> Self {
        Self {
            claims: Claim::needed_by(machine.connection()),
            machine,
            routes: Routes::default(),
            request: None,
            unannounced: false,
            migrated_unasked: false,
            witness: Witness::default(),
        }
    }

    pub(super) fn connection(&self) -> &Connection {
        self.machine.connection()
    }

    pub(super) fn state(&self) -> State {
        self.connection().state()
    }

    /// Returns which of its host's ids this is, from 1.
    pub(super) fn number(&self) -> u8 {
        self.connection().local_id().0.to_le_bytes()[0]
    }

    /// There is no clock. A timer can fire at any point of a run, and all else happens at time zero.
    pub(super) fn time_of(&self, input: &Input<'_>) -> Instant {
        match input {
            Input::Timer | Input::Postpone => self.connection().deadline().unwrap_or_default(),
            _ => Instant(0),
        }
    }

    pub(super) fn plan(&self, input: Input<'_>) -> Result<Step, Refusal> {
        self.machine.plan(input, self.time_of(&input))
    }

    /// Returns whether `input` is worth feeding. A lack of room is, since it has to be judged.
    pub(super) fn heeds(&self, input: Input<'_>) -> bool {
        matches!(self.plan(input), Ok(_) | Err(Refusal::NoRoom))
    }

    /// `Id::judge`: returns the route for the path of a LAP, or why there is none.
    pub(super) fn judge(&self, lap: &Lap) -> Result<Way, AprStatus> {
        let way = Way::of(&self.connection().proposed_path(lap, false)?);
        (way != self.routes.primary)
            .then_some(way)
            .ok_or(AprStatus::IS_CURRENT)
    }

    /// `Id::follow_sender`: returns whether a LAP shows that the QPs have migrated.
    pub(super) fn is_moved_by(&self, lap: &Datagram) -> bool {
        let came_by = |way: Way| way.dlid == lap.slid;
        !came_by(self.routes.primary)
            && self.routes.alternate.is_some_and(came_by)
            && (self.plan(Input::Received(&lap.packet)))
                .is_ok_and(|step| step.next().lap_state() == LapState::Rcvd)
    }

    /// Brings the routes into line with a step that has been committed.
    pub(super) fn reroute(&mut self, input: Input<'_>, step: &Step) {
        let proposed = match input {
            Input::Command(Command::Connect(params, _)) => {
                self.routes = Routes {
                    primary: Way::of(&params.primary),
                    alternate: params.alternate.as_ref().map(Way::of),
                    proposed: None,
                };
                self.migrated_unasked = false;
                None
            }
            Input::Command(Command::Migrate) => {
                self.routes.primary = self.routes.alternate.take().unwrap_or_default();
                None
            }
            Input::Command(Command::Load(params)) => Some(Way::of(&params.path)),
            Input::Proposed(packet, _) => match &packet.message {
                Message::Lap(lap) => self.judge(lap).ok(),
                _ => None,
            },
            _ => None,
        };
        let proposed = proposed.or(self.routes.proposed.take());
        if step.adopts_proposal() {
            self.routes.alternate = proposed;
        } else if step.next().lap_state().is_under_way() {
            self.routes.proposed = proposed;
        }
    }
}
