// SPDX-License-Identifier: GPL-2.0

//! A machine, and what a host keeps beside it.

use crate::{
    Address,
    Datagram, //
};
use rdma_proto::{
    ib::*,
    pacing::Place,
    wire::*, //
};

/// The ends of a path, from the local side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Way {
    /// Ours.
    pub slid: u32,
    /// The peer's.
    pub dlid: u32,
}

impl Way {
    /// Returns the ends of `path`.
    pub fn of(path: &Path) -> Self {
        Self {
            slid: path.slid,
            dlid: path.dlid,
        }
    }

    /// Returns the way as the peer sees it.
    pub fn reversed(self) -> Self {
        Self {
            slid: self.dlid,
            dlid: self.slid,
        }
    }

    pub(crate) fn routes(primary: &Path, alternate: &Option<Path>) -> Routes<Self> {
        Routes::new(Self::of(primary), alternate.as_ref().map(Self::of))
    }
}

/// An id, with notes of type `N` that are its host's caller's.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Id<N> {
    /// Its state.
    pub machine: Machine,
    /// The datagram that it may have to send again.
    pub kept: Option<Datagram>,
    /// The host that it talks to.
    pub peer: Address,
    /// The paths to that host.
    pub routes: Routes<Way>,
    /// The request that made it, until that is in the history.
    pub request: Option<Fingerprint>,
    /// Whether a LAP has shown a migration that the consumer has yet to report.
    pub migrated_unasked: bool,
    /// The caller's.
    pub notes: N,
    pub(crate) claims: Claims<()>,
    pub(crate) place: Option<Place<CommId>>,
}

impl<N> Id<N> {
    /// Returns what its machine knows.
    pub fn connection(&self) -> &Connection {
        self.machine.connection()
    }

    /// Returns its state.
    pub fn state(&self) -> State {
        self.connection().state()
    }

    /// Returns its number.
    pub fn local_id(&self) -> CommId {
        self.connection().local_id()
    }

    /// Returns the datagram of a step that has been planned for `input`, from the host `from`.
    pub(crate) fn compose(
        &self,
        step: &Step,
        input: &Input<'_>,
        from: Address,
        slid: u32,
    ) -> Datagram {
        let (kept, mut mad) = (self.kept.as_ref().map(|it| &*it.mad), [0xa5; MAD_SIZE]);
        (self.machine.compose(step, input, kept, &mut mad)).expect("what is needed has been kept");
        Datagram::new(&mad, from, slid)
    }

    /// Returns what must be claimed before `step` is committed.
    pub(crate) fn claims_for(&self, step: &Step) -> Claims<()> {
        match step.next().state() {
            State::Listen => Claim::to_listen((), Services::only(step.next().service_id())),
            _ => self
                .machine
                .claims_for(step.next(), || whereabouts(self.peer)),
        }
    }

    /// Returns the route for the path of a LAP, or why there is none.
    pub(crate) fn judge(&self, lap: &Lap) -> Result<Way, AprStatus> {
        let way = Way::of(&self.connection().proposed_path(lap, false)?);
        (way != self.routes.primary)
            .then_some(way)
            .ok_or(AprStatus::IS_CURRENT)
    }

    pub(crate) fn input<'a>(&self, datagram: &'a Datagram) -> Input<'a> {
        match &datagram.packet.message {
            Message::Lap(lap) => Input::Proposed(&datagram.packet, self.judge(lap).map(drop)),
            _ => Input::Received(&datagram.packet),
        }
    }

    /// Returns the route that `input` proposes, if it is a LAP.
    pub(crate) fn proposal(&self, input: &Input<'_>) -> Option<Way> {
        match input {
            Input::Command(Command::SendLap(params)) => Some(Way::of(&params.path)),
            Input::Proposed(
                Packet {
                    message: Message::Lap(lap),
                    ..
                },
                _,
            ) => self.judge(lap).ok(),
            _ => None,
        }
    }
}

pub(crate) fn whereabouts(host: Address) -> Whereabouts {
    let address = PeerAddress {
        lid: host as u32,
        ..PeerAddress::default()
    };
    Whereabouts { address, place: 0 }
}
