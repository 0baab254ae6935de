// SPDX-License-Identifier: GPL-2.0

//! The requests that await a reply, and whether a reply fits one.

use super::{
    Name,
    Pair,
    Reply,
    Version, //
};
use crate::iw::address::{
    endpoint,
    narrow, //
};
use core::net::SocketAddr;

/// What the daemon is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// Whether it is there, and will serve us.
    Register {
        /// The RDMA device that first needs it.
        device: Name<32>,
        /// That device's network interface.
        interface: Name<16>,
    },
    /// To map a listener's address, or both ends of a connection.
    Map {
        /// Our end.
        local: SocketAddr,
        /// The peer's end, if we are to connect.
        remote: Option<SocketAddr>,
        /// Whether the provider uses the host's TCP stack, so that the port must stay as it is.
        keep_port: bool,
    },
}

/// The outcome of a [`Question`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The daemon serves us.
    Registered(Version),
    /// The addresses for the provider to use.
    Mapped {
        /// Our end.
        local: SocketAddr,
        /// The peer's end, if it was asked for.
        remote: Option<SocketAddr>,
    },
    /// The daemon declined, or spoke of something else.
    Declined,
}

impl Question {
    /// Returns whether a daemon of this version would understand.
    pub fn suits(&self, version: Version) -> bool {
        version != Version::V3 || !matches!(self, Self::Map { keep_port, .. } if *keep_port)
    }

    /// Returns what `reply` means, or `None` if it is for another kind of question.
    pub fn judge(&self, reply: Reply) -> Option<Answer> {
        let answer = match (*self, reply) {
            (_, Reply::Failed) => None,
            (Self::Register { device: asked, .. }, Reply::Registered { device, version }) => {
                version.filter(|_| device == asked).map(Answer::Registered)
            }
            (Self::Map { local, remote, .. }, Reply::Added(ours)) if remote.is_none() => {
                mapping_of(local, ours).map(|local| Answer::Mapped { local, remote })
            }
            (
                Self::Map {
                    local: from,
                    remote: to,
                    ..
                },
                Reply::Queried { local, remote },
            ) => {
                let to = to?;
                let ends = mapping_of(from, local).zip(mapping_of(to, remote));
                ends.map(|(local, remote)| Answer::Mapped {
                    local,
                    remote: Some(narrow(remote, to)),
                })
            }
            _ => return None,
        };
        Some(answer.unwrap_or(Answer::Declined))
    }
}

fn mapping_of(asked: SocketAddr, pair: Pair) -> Option<SocketAddr> {
    (endpoint(pair.named) == endpoint(asked) && pair.is_of_one_family()).then_some(pair.mapped)
}
