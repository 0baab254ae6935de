// SPDX-License-Identifier: GPL-2.0

//! A port's counters, as sysfs shows them. Context: any.

use kernel::prelude::*;
use rdma::{
    counters::{
        Counter,
        Group, //
    },
    proto::{
        ib::{
            Loss,
            Refusal, //
        },
        wire::{
            Kind,
            ParseError, //
        }, //
    }, //
};

/// In the order of [`Kind`].
const KINDS: [&CStr; Kind::ALL.len()] = [
    c"req",
    c"mra",
    c"rej",
    c"rep",
    c"rtu",
    c"dreq",
    c"drep",
    c"sidr_req",
    c"sidr_rep",
    c"lap",
    c"apr",
];

macro_rules! drop_reasons {
    ($($(#[$doc:meta])* $name:ident = $file:literal,)*) => {
        /// Why a datagram that was no duplicate had no effect.
        #[derive(Clone, Copy)]
        pub(crate) enum Dropped {
            $($(#[$doc])* $name,)*
        }

        const REASONS: &[&CStr] = &[$($file,)*];
    };
}

drop_reasons! {
    Truncated = c"truncated",
    BadVersion = c"bad_version",
    BadAttribute = c"bad_attribute",
    Malformed = c"malformed",
    UnknownId = c"unknown_id",
    WrongState = c"wrong_state",
    /// It names a connection that is with another host.
    WrongSender = c"wrong_sender",
    /// A LAP on RoCE.
    Unsupported = c"unsupported",
    NoListener = c"no_listener",
    /// It names a QP that is already connected.
    Stale = c"stale",
    /// There is no way back to the sender, or along the path that it names.
    BadPath = c"bad_path",
    /// The way back to its sender could not be found while it waited.
    SenderHeldOff = c"sender_held_off",
    NoMemory = c"no_memory",
    /// The port's or the listener's queue is full.
    Overrun = c"overrun",
    /// The listener's consumer has no room for a request.
    BacklogFull = c"backlog_full",
}

/// Why a datagram never reached the wire. In the order of [`UNSENT`].
#[derive(Clone, Copy)]
pub(crate) enum Unsent {
    NoRoute,
    NoNeighbour,
    /// The adapter refused it, or completed it with an error.
    Failed,
}

const UNSENT: [&CStr; 3] = [c"no_route", c"no_neighbour", c"failed"];

/// What has come of probing.
#[derive(Clone, Copy)]
pub(crate) enum Probing {
    Sent,
    Answered,
    /// A peer's probe has been answered with more than that we are there.
    Received,
    Lost(Loss),
}

const PROBING: [&CStr; 5] = [
    c"sent",
    c"answered",
    c"received",
    c"forgotten",
    c"timed_out",
];

impl From<Refusal> for Dropped {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Stray => Self::UnknownId,
            Refusal::Stranger => Self::WrongSender,
            Refusal::Stale => Self::Stale,
            Refusal::Path(_) => Self::BadPath,
            Refusal::NoRoom => Self::Overrun,
            _ => Self::WrongState,
        }
    }
}

impl From<ParseError> for Dropped {
    fn from(error: ParseError) -> Self {
        match error {
            ParseError::Version => Self::BadVersion,
            ParseError::Attribute => Self::BadAttribute,
            ParseError::Malformed => Self::Malformed,
        }
    }
}

#[derive(Default)]
pub(crate) struct PerKind([Counter; KINDS.len()]);

impl PerKind {
    /// Counts a datagram under its kind, if it has one.
    pub(crate) fn count(&self, kind: Option<Kind>) {
        if let Some(kind) = kind {
            self.0[kind as usize].increment();
        }
    }

    fn group(&self, name: &'static CStr) -> Group<'_> {
        Group {
            name,
            files: &KINDS,
            counters: &self.0,
        }
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) sent: PerKind,
    pub(crate) resent: PerKind,
    pub(crate) received: PerKind,
    pub(crate) duplicates: PerKind,
    dropped: [Counter; REASONS.len()],
    unsent: [Counter; UNSENT.len()],
    probing: [Counter; PROBING.len()],
}

impl Counters {
    pub(crate) fn count_unsent(&self, reason: Unsent) {
        self.unsent[reason as usize].increment();
    }

    pub(crate) fn count_probing(&self, what: Probing) {
        let index = match what {
            Probing::Sent => 0,
            Probing::Answered => 1,
            Probing::Received => 2,
            Probing::Lost(Loss::Forgotten) => 3,
            Probing::Lost(Loss::Silence) => 4,
            Probing::Lost(Loss::Killed) => return,
        };
        self.probing[index].increment();
    }

    /// Returns the name of the counter.
    pub(crate) fn count_drop(&self, reason: Dropped) -> &'static CStr {
        self.dropped[reason as usize].increment();
        REASONS[reason as usize]
    }

    pub(crate) const GROUPS: [fn(&Self) -> Group<'_>; 7] = [
        |all| all.sent.group(c"cm_tx_msgs"),
        |all| all.resent.group(c"cm_tx_retries"),
        |all| all.received.group(c"cm_rx_msgs"),
        |all| all.duplicates.group(c"cm_rx_duplicates"),
        |all| Group {
            name: c"cm_rx_dropped",
            files: REASONS,
            counters: &all.dropped,
        },
        |all| Group {
            name: c"cm_tx_dropped",
            files: &UNSENT,
            counters: &all.unsent,
        },
        |all| Group {
            name: c"cm_probes",
            files: &PROBING,
            counters: &all.probing,
        },
    ];
}
