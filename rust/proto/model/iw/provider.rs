// SPDX-License-Identifier: GPL-2.0

//! A provider's side of one id. It may raise an event before the call that causes it has returned.

use rdma_proto::iw::{
    Call,
    Ending,
    Upcall, //
};

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) enum Provider {
    /// It holds nothing for the id.
    Free,
    Listening,
    /// It keeps a request until that is answered.
    Asking,
    Connecting,
    /// The peer may stay silent for ever, unless the connection is reset.
    Accepting {
        reset: bool,
    },
    Connected,
    /// Either side has begun to close.
    Closing {
        peer_did: bool,
    },
}

impl Provider {
    /// Returns whether it was right to make the call.
    pub(super) fn take(&mut self, call: Call) -> bool {
        let (from, to) = match call {
            Call::Listen => (Self::Free, Self::Listening),
            Call::Connect => (Self::Free, Self::Connecting),
            Call::Accept => (Self::Asking, Self::Accepting { reset: false }),
            Call::Reject => (Self::Asking, Self::Free),
        };
        std::mem::replace(self, to) == from
    }

    /// Returns whether it was right to tell it so. The peer may always have been first to close.
    pub(super) fn end(&mut self, ending: Ending) -> bool {
        *self = match (ending, *self) {
            (Ending::Nothing, _) => *self,
            (Ending::StopListening, Self::Listening) | (Ending::Reject, Self::Asking) => Self::Free,
            (Ending::Abort, Self::Accepting { .. }) => Self::Accepting { reset: true },
            (Ending::Drain | Ending::Abort, Self::Connected) => Self::Closing { peer_did: false },
            (Ending::Drain | Ending::Abort, Self::Closing { .. } | Self::Free) => *self,
            _ => return false,
        };
        true
    }

    /// Returns what it is after raising `upcall`, if it can raise that.
    pub(super) fn after(self, upcall: Upcall) -> Option<Self> {
        Some(match (self, upcall) {
            (Self::Listening, Upcall::Request) => self,
            (Self::Connecting, Upcall::Granted) => Self::Connected,
            (Self::Connecting, Upcall::Failed) => Self::Free,
            (Self::Accepting { reset: false }, Upcall::Established) => Self::Connected,
            (Self::Accepting { reset: true }, Upcall::Established) => {
                Self::Closing { peer_did: false }
            }
            (Self::Connected | Self::Closing { peer_did: false }, Upcall::Disconnect) => {
                Self::Closing { peer_did: true }
            }
            (
                Self::Connecting | Self::Accepting { .. } | Self::Connected | Self::Closing { .. },
                Upcall::Close,
            ) => Self::Free,
            _ => return None,
        })
    }

    /// Returns whether its own timers see to `upcall`, whatever the peer does.
    pub(super) fn is_bound_to(self, upcall: Upcall) -> bool {
        matches!(
            (self, upcall),
            (Self::Connecting, Upcall::Failed)
                | (
                    Self::Accepting { reset: true } | Self::Closing { .. },
                    Upcall::Close
                )
        )
    }
}
