// SPDX-License-Identifier: GPL-2.0

//! What each search allows. All at once would be too much, so each takes what belongs together.

use super::{
    consumer::Call::{
        self,
        *, //
    },
    witness::{
        has_settled_paths,
        queued,
        Establishment,
        Id, //
    },
    Deed,
    Side::{
        self,
        *, //
    },
    World, //
};
use crate::explore::Goal;
use rdma_proto::{
    ib::{
        LapState,
        State,
        Transport, //
    },
    wire::Kind, //
};
use std::fmt;

/// The calls that a peer waits for.
pub(super) const ANSWERS: [Call; 5] = [Accept, Confirm, ConfirmDisconnect, TakePath, AnswerResolve];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Pacing {
    Fixed,
    /// Messages are resent early, or that is put off.
    Early,
    /// A request may have to wait for a slot, and gives that up as it ages.
    Window,
}

/// A step on the way to where a search starts.
#[derive(Clone, Copy, Debug)]
pub(super) enum Cue {
    Do(Call),
    Get(Kind),
    Wait,
}

impl Cue {
    pub(super) fn fits(self, deed: &Deed) -> bool {
        match (self, deed) {
            (Self::Do(wanted), Deed::Call(_, call)) => wanted == *call,
            (Self::Get(kind), Deed::Receive(datagram)) => datagram.kind() == kind,
            (Self::Wait, Deed::Timer(_)) => true,
            _ => false,
        }
    }
}

const CONNECTED: &[(Side, Cue)] = &[
    (Client, Cue::Do(Connect)),
    (Server, Cue::Get(Kind::Req)),
    (Server, Cue::Do(Accept)),
    (Client, Cue::Get(Kind::Rep)),
    (Client, Cue::Do(Confirm)),
];

const CONFIRMED: &[(Side, Cue)] = &[(Server, Cue::Get(Kind::Rtu))];

const DISCONNECTED: &[(Side, Cue)] = &[
    (Client, Cue::Do(Disconnect)),
    (Server, Cue::Get(Kind::Dreq)),
    (Server, Cue::Do(Destroy)),
    (Client, Cue::Get(Kind::Drep)),
    (Client, Cue::Wait),
];

/// Pairs are for the client and the server. Loss, duplication and reordering have no bound.
#[derive(Clone)]
pub(crate) struct Bounds {
    pub(super) name: &'static str,
    /// Beyond [`ANSWERS`], disconnecting, and destroying an idle id.
    calls: &'static [Call],
    /// Not counting a listener.
    pub(super) ids: [u8; 2],
    /// REQs and SIDR_REQs, from new ids or from those that are idle again.
    pub(super) requests: [u8; 2],
    pub(super) laps: [u8; 2],
    /// With any, a REQ has an alternate path.
    pub(super) failovers: u8,
    /// How often a host may lose all that it knows, and start again.
    pub(super) restarts: [u8; 2],
    pub(super) retries: u8,
    pub(super) pacing: Pacing,
    pub(super) transport: Transport,
    /// Events wait in the mailbox, and handlers take their time.
    pub(super) slow: [bool; 2],
    pub(super) sends_fail: bool,
    /// The history may lack a request that is over.
    pub(super) forgets: bool,
    /// A host uses the same QP for all its connections.
    pub(super) one_qp: bool,
    pub(super) stops_listening: bool,
    /// Established ends ask for their connection at any time.
    pub(super) probes: bool,
    /// What has happened before. Its datagrams can still arrive.
    pub(super) prelude: &'static [&'static [(Side, Cue)]],
    pub(super) goals: &'static [Goal<Self>],
}

impl Bounds {
    pub(super) fn calls(&self) -> impl Iterator<Item = Call> + '_ {
        let usual = ANSWERS.into_iter().chain([Disconnect]);
        usual.chain(self.calls.iter().copied())
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "ids {:?}, requests {:?}, LAPs {:?}, failovers {}, retries {}, {:?} pacing, {:?}",
            self.ids,
            self.requests,
            self.laps,
            self.failovers,
            self.retries,
            self.pacing,
            self.transport
        )?;
        let features = [
            (self.restarts[0] > 0, "client restarts"),
            (self.restarts[1] > 0, "server restarts"),
            (self.slow[0], "slow client"),
            (self.slow[1], "slow server"),
            (self.sends_fail, "failing sends"),
            (self.forgets, "forgotten requests"),
            (self.one_qp, "one QP"),
            (self.stops_listening, "listener destroyed"),
            (self.probes, "probes"),
            (!self.prelude.is_empty(), "after a handshake"),
        ];
        for (_, feature) in features.iter().filter(|it| it.0) {
            write!(f, ", {feature}")?;
        }
        write!(f, "; {:?}", self.calls)
    }
}

impl World {
    fn has(&self, side: Side, wanted: impl Fn(&Id) -> bool) -> bool {
        self.ids(side).any(wanted)
    }

    fn both(&self, wanted: impl Fn(&Id) -> bool) -> bool {
        self.has(Client, &wanted) && self.has(Server, &wanted)
    }

    fn is_connected(&self) -> bool {
        self.both(|id| id.state() == State::Established)
    }
}

const CONNECTS: Goal<Bounds> = ("both ends are established", |_, it| it.state.is_connected());

const CONNECTS_AGAIN: Goal<Bounds> = ("a second request connects", |_, it| {
    it.state.host(Client).requests > 1 && it.state.is_connected()
});

const OUTLIVES_A_RESTART: Goal<Bounds> = ("a host that has restarted connects again", |_, it| {
    let restarted = [Client, Server]
        .iter()
        .any(|&side| it.state.host(side).restarts > 0);
    restarted && it.state.host(Client).requests > 1 && it.state.is_connected()
});

const NOTICES_A_RESTART: Goal<Bounds> = ("a probe shows a restart", |_, it| {
    it.state.host(Server).restarts > 0 && it.state.has(Client, |id| id.notes.lost)
});
const NOTICES_A_LOST_DREQ: Goal<Bounds> = ("a probe stands in for a DREQ", |_, it| {
    it.state.has(Server, |id| id.notes.lost)
        && it.state.has(Client, |id| id.state() == State::DreqSent)
});
const DREQS_CROSS: Goal<Bounds> = ("DREQs cross", |_, it| {
    it.state.both(|id| id.state() == State::DreqRcvd)
});

const LINGERS: Goal<Bounds> = ("a destroyed id awaits its DREP", |_, it| {
    (it.state).has(Client, |id| {
        id.notes.destroyed && id.state() == State::DreqSent
    })
});

const IS_HELD: Goal<Bounds> = ("a DREQ waits for a slot", |_, it| {
    let held = |id: &Id| id.state() == State::DreqSent && id.connection().awaits_slot();
    it.state.both(held)
});

const OVERTAKEN: Goal<Bounds> = ("a DREQ comes before establishment is told", |_, it| {
    it.state.has(Server, |id| {
        id.notes.establishment == Establishment::Owed && id.state() == State::DreqRcvd
    })
});

const DESTROYED_IN_HANDLER: Goal<Bounds> = ("an id is destroyed in its handler", |_, it| {
    (it.state).has(Server, |id| id.notes.destroyed && id.notes.in_handler)
});

const FILLS_UP: Goal<Bounds> = ("a mailbox is full", |_, it| {
    it.state.has(Client, |id| queued(&id.machine) == 8)
});

const ANNOUNCED_TWICE: Goal<Bounds> = ("one request makes two ids", |_, it| {
    it.state.host(Server).made > it.state.host(Client).requests
});

const LAPS_CROSS: Goal<Bounds> = ("LAPs cross", |_, it| {
    (it.state).both(|id| id.connection().lap_state() == LapState::Sent)
});

const REARMS: Goal<Bounds> = ("both ends have a path again after a failover", |_, it| {
    let armed = |id: &Id| has_settled_paths(id) && id.routes.alternate.is_some();
    it.state.failovers > 0 && it.state.is_connected() && it.state.both(armed)
});

const FOLLOWS: Goal<Bounds> = ("a LAP shows a migration", |_, it| {
    it.state.has(Server, |id| id.migrated_unasked)
});

const RESOLVES_AGAIN: Goal<Bounds> = ("a second SIDR_REQ is taken", |_, it| {
    let server = it.state.host(Server);
    server.sim.history.len() > 1 || server.sim.ids().filter(|id| id.request.is_some()).count() > 1
});

const PLAIN: Bounds = Bounds {
    name: "",
    calls: &[Connect, Destroy],
    ids: [1, 1],
    requests: [1, 0],
    laps: [0, 0],
    failovers: 0,
    restarts: [0, 0],
    retries: 0,
    pacing: Pacing::Fixed,
    transport: Transport::Rc,
    slow: [false; 2],
    sends_fail: false,
    forgets: false,
    one_qp: false,
    stops_listening: false,
    probes: false,
    prelude: &[],
    goals: &[CONNECTS],
};

/// After a restart, a host numbers its QPs as it did before.
const RESTART: Bounds = Bounds {
    calls: &[Connect],
    ids: [2, 2],
    requests: [2, 0],
    one_qp: true,
    prelude: &[CONNECTED, CONFIRMED],
    goals: &[OUTLIVES_A_RESTART],
    ..PLAIN
};

/// Returns the searches, at the size for every change or at `full` size.
pub(crate) fn all(full: bool) -> Vec<Bounds> {
    let more = u8::from(full);
    vec![
        Bounds {
            name: "life",
            calls: &[
                Connect,
                Reject,
                PrepareMra,
                SendMra,
                Establish,
                SetTimeout,
                Destroy,
                DropRequest,
                DestroyAtOnce,
            ],
            retries: 1 + 2 * more,
            sends_fail: true,
            stops_listening: full,
            goals: &[CONNECTS, DREQS_CROSS, LINGERS],
            ..PLAIN
        },
        Bounds {
            name: "window",
            calls: &[Connect, Reject, SendMra, Establish, SetTimeout, Destroy],
            retries: 1 + 2 * more,
            pacing: Pacing::Window,
            sends_fail: true,
            goals: &[CONNECTS, IS_HELD],
            ..PLAIN
        },
        Bounds {
            name: "early",
            calls: &[Connect, SendMra, Establish, Destroy],
            retries: 1 + 2 * more,
            pacing: Pacing::Early,
            sends_fail: full,
            ..PLAIN
        },
        Bounds {
            name: "xrc",
            calls: &[Connect, Reject, Establish, Destroy],
            retries: 2 * more,
            transport: Transport::XrcInitiator,
            sends_fail: full,
            ..PLAIN
        },
        Bounds {
            name: "slow",
            calls: &[Connect, Reject, SendMra, Establish, Destroy],
            slow: [full, true],
            stops_listening: true,
            goals: &[OVERTAKEN, DESTROYED_IN_HANDLER],
            ..PLAIN
        },
        Bounds {
            name: "room",
            calls: &[Connect, SendMra, Load, Destroy],
            ids: [1, 2],
            requests: [2, 0],
            laps: [1, 0],
            slow: [true, false],
            sends_fail: full,
            prelude: &[CONNECTED, DISCONNECTED],
            goals: &[FILLS_UP],
            ..PLAIN
        },
        Bounds {
            name: "reuse",
            calls: &[Connect, Reject, Establish, Destroy],
            ids: [1, 2],
            requests: [2, 0],
            retries: more,
            sends_fail: full,
            goals: &[CONNECTS_AGAIN],
            ..PLAIN
        },
        Bounds {
            name: "copies",
            calls: &[Connect, Reject, SendMra, Destroy, DropRequest],
            ids: [1, 2],
            retries: more,
            forgets: true,
            goals: &[CONNECTS, ANNOUNCED_TWICE],
            ..PLAIN
        },
        Bounds {
            name: "stale",
            calls: &[Connect],
            ids: [2, 2],
            requests: [2, 0],
            one_qp: true,
            prelude: &[CONNECTED],
            goals: &[CONNECTS_AGAIN],
            ..PLAIN
        },
        Bounds {
            name: "client_restart",
            restarts: [1, 0],
            ..RESTART
        },
        Bounds {
            name: "server_restart",
            restarts: [0, 1],
            ..RESTART
        },
        Bounds {
            name: "probes",
            calls: &[Connect, Reject, SendMra, Establish, Destroy],
            restarts: [more, 1],
            probes: true,
            goals: &[NOTICES_A_RESTART, NOTICES_A_LOST_DREQ],
            ..PLAIN
        },
        Bounds {
            name: "probes_reuse",
            calls: &[Connect],
            ids: [1, 2],
            requests: [2, 0],
            probes: true,
            prelude: &[CONNECTED],
            goals: &[CONNECTS_AGAIN],
            ..PLAIN
        },
        Bounds {
            name: "sidr",
            calls: &[Resolve, Destroy],
            ids: [2, 3],
            requests: [2, 0],
            retries: 1,
            pacing: Pacing::Window,
            sends_fail: true,
            forgets: true,
            stops_listening: true,
            goals: &[RESOLVES_AGAIN],
            ..PLAIN
        },
        Bounds {
            name: "lap",
            calls: &[
                Connect, Load, RefusePath, PrepareMra, SendMra, Establish, Destroy,
            ],
            laps: [1, 1],
            retries: more,
            sends_fail: full,
            prelude: &[CONNECTED],
            goals: &[LAPS_CROSS],
            ..PLAIN
        },
        Bounds {
            name: "failover",
            calls: &[Connect, Load, RefusePath, Migrate],
            laps: [2, 1],
            failovers: 1,
            prelude: &[CONNECTED, CONFIRMED],
            goals: &[REARMS, FOLLOWS],
            ..PLAIN
        },
    ]
}
