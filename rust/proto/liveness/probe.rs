// SPDX-License-Identifier: GPL-2.0

//! Probes and their answers on the wire.
//!
//! A probe is a DREQ that names no connection: not by our id, nor by the peer's, nor by the QP. The
//! specification has it answered by a DREP with the same transaction id. That has a nonce in its
//! high half, and in its low half the id of the connection that the probe goes with, the *sample*.
//!
//! Between our stacks, the private data of both says more:
//!
//! | Byte | Probe                            | Answer                               |
//! |------|----------------------------------|--------------------------------------|
//! | 0    | `rdma-cm?`                       | `rdma-cm!`                           |
//! | 8    | 1 to compare, 2 to audit         | The same                             |
//! | 9    | How many pairs follow            | The same                             |
//! | 10   | 1 if silence ends connections    |                                      |
//! | 12   | The sample's pair                | The GUID of the adapter that answers |
//! | 20   | 32 sums, or up to 25 pairs       | The buckets that differ, or the      |
//! |      |                                  | pairs that it does not have          |

use super::{
    Buckets,
    Digests,
    Order,
    Pair, //
};
use crate::wire::*;

/// The id that probes come from, which no connection has.
pub const PROBER: CommId = CommId(u32::MAX);

const ASKS: &[u8; 8] = b"rdma-cm?";
const ANSWERS: &[u8; 8] = b"rdma-cm!";
const COMPARE: u8 = 1;
const AUDIT: u8 = 2;
const TIMED: usize = 10;
const BODY: usize = 20;
const MAX_PAIRS: usize = 25;

const _: () = assert!(Kind::Dreq.private_data().start + BODY + 8 * MAX_PAIRS <= MAD_SIZE);

impl Pair {
    fn to_word(self) -> u64 {
        (u64::from(self.local.0) << 32) | u64::from(self.remote.0)
    }

    fn from_word(word: u64) -> Self {
        Self {
            local: CommId((word >> 32) as u32),
            remote: CommId(word as u32),
        }
    }
}

/// As many pairs as one datagram holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pairs {
    len: u8,
    all: [Pair; MAX_PAIRS],
}

impl Pairs {
    /// Returns whether no more fit.
    pub fn is_full(&self) -> bool {
        usize::from(self.len) == MAX_PAIRS
    }

    /// Adds one, if it fits.
    pub fn push(&mut self, pair: Pair) {
        if let Some(place) = self.all.get_mut(usize::from(self.len)) {
            (*place, self.len) = (pair, self.len + 1);
        }
    }

    /// Returns them.
    pub fn as_slice(&self) -> &[Pair] {
        self.all.get(..self.len.into()).unwrap_or_default()
    }
}

/// The private data of either message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Data<'a> {
    kind: u8,
    word: u64,
    body: &'a [u8],
}

impl<'a> Data<'a> {
    fn read(mad: &'a Mad, message: Kind, magic: &[u8; 8]) -> Option<Self> {
        let (head, body) = mad[message.private_data()].split_first_chunk::<BODY>()?;
        let (kind, pairs) = (head[8], usize::from(head[9]));
        let len = match kind {
            COMPARE => 4 * Digests::BUCKETS,
            AUDIT if pairs <= MAX_PAIRS => 8 * pairs,
            _ => return None,
        };
        head.starts_with(magic).then_some(Self {
            kind,
            word: u64::from_be_bytes(*head.last_chunk()?),
            body: body.get(..len)?,
        })
    }

    fn numbers(self) -> impl Iterator<Item = u32> + 'a {
        (self.body.chunks_exact(4)).map(|it| it.try_into().map_or(0, u32::from_be_bytes))
    }

    fn pairs(self) -> impl Iterator<Item = Pair> + 'a {
        let words = self
            .body
            .chunks_exact(8)
            .filter(move |_| self.kind == AUDIT);
        words.map(|it| Pair::from_word(it.try_into().map_or(0, u64::from_be_bytes)))
    }
}

/// Fills in the private data of a datagram, which must be zeros.
fn write_data(
    data: &mut [u8],
    magic: &[u8; 8],
    kind: u8,
    word: u64,
    mut numbers: impl Iterator<Item = u32>,
) {
    let Some((head, body)) = data.split_first_chunk_mut::<BODY>() else {
        return;
    };
    let fill = |place: &mut [u8]| {
        numbers
            .next()
            .map(|it| place.copy_from_slice(&it.to_be_bytes()))
    };
    let written = body.chunks_exact_mut(4).map_while(fill).count();
    head[..8].copy_from_slice(magic);
    (head[8], head[9]) = (kind, if kind == AUDIT { written as u8 / 2 } else { 0 });
    head[12..].copy_from_slice(&word.to_be_bytes());
}

fn numbers_of(pairs: impl Iterator<Item = Pair>) -> impl Iterator<Item = u32> {
    pairs.flat_map(|it| [it.local.0, it.remote.0])
}

/// What a probe asks.
#[derive(Clone, Copy, Debug)]
pub enum Question<'a> {
    /// Only whether anybody is there. This is all that another manager is sent.
    Presence,
    /// In which buckets the peer's roll differs from these sums.
    Compare(&'a Digests),
    /// Which of these connections the peer does not have.
    Audit(&'a Pairs),
}

impl Question<'_> {
    /// Writes the probe into zeros.
    pub fn write(self, sample: Pair, order: &Order, mad: &mut Mad) {
        let dreq = Dreq {
            local_id: PROBER,
            remote_id: CommId(!sample.remote.0),
            ..Dreq::default()
        };
        let tid = Tid((u64::from(order.nonce) << 32) | u64::from(sample.local.0));
        Packet::new(tid, dreq).write(&[], mad);
        let (data, sample) = (&mut mad[Kind::Dreq.private_data()], sample.to_word());
        match self {
            Self::Presence => return,
            Self::Compare(sums) => write_data(data, ASKS, COMPARE, sample, sums.0.iter().copied()),
            Self::Audit(pairs) => write_data(
                data,
                ASKS,
                AUDIT,
                sample,
                numbers_of(pairs.as_slice().iter().copied()),
            ),
        }
        data[TIMED] = order.is_timed.into();
    }
}

/// A probe from one of our stacks that asks for more than presence.
#[derive(Clone, Copy, Debug)]
pub struct Probe<'a> {
    tid: Tid,
    named: CommId,
    is_timed: bool,
    data: Data<'a>,
}

impl<'a> Probe<'a> {
    /// Reads a datagram, if it is such a probe.
    #[inline]
    pub fn read(packet: &Packet, mad: &'a Mad) -> Option<Self> {
        match packet.message {
            Message::Dreq(Dreq {
                local_id: PROBER,
                remote_id,
                ..
            }) => Some(Self {
                tid: packet.tid,
                named: remote_id,
                is_timed: mad[Kind::Dreq.private_data().start + TIMED] == 1,
                data: Data::read(mad, Kind::Dreq, ASKS)?,
            }),
            _ => None,
        }
    }

    /// Returns the connection that it goes with.
    pub fn sample(&self) -> Pair {
        Pair::from_word(self.data.word)
    }

    /// Returns whether its sender ends connections for lack of an answer.
    pub fn is_timed(&self) -> bool {
        self.is_timed
    }

    /// Writes the answer into zeros.
    ///
    /// `differences` compares sums with those of the sample's roll. `has` looks up a connection.
    pub fn answer(
        &self,
        guid: Guid,
        differences: impl FnOnce(&Digests) -> Buckets,
        mut has: impl FnMut(Pair) -> bool,
        mad: &mut Mad,
    ) {
        let drep = Drep {
            local_id: self.named,
            remote_id: PROBER,
        };
        Packet::new(self.tid, drep).write(&[], mad);
        let data = &mut mad[Kind::Drep.private_data()];
        if self.data.kind == AUDIT {
            let forgotten = self.data.pairs().filter(|&it| !has(it));
            return write_data(data, ANSWERS, AUDIT, guid.0, numbers_of(forgotten));
        }
        let mut numbers = self.data.numbers();
        let theirs = Digests(core::array::from_fn(|_| numbers.next().unwrap_or(0)));
        write_data(
            data,
            ANSWERS,
            COMPARE,
            guid.0,
            [differences(&theirs).0].into_iter(),
        );
    }
}

/// What an answer says, for the [`Vigil`](super::Vigil).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    /// Somebody is there.
    Presence,
    /// The rolls differ in these buckets, if any.
    Differences(Buckets),
    /// It names the connections that the peer does not have, if any.
    Audited,
}

/// The answer to a probe, from any manager.
#[derive(Clone, Copy, Debug)]
pub struct Answer<'a> {
    tid: Tid,
    named: CommId,
    data: Option<Data<'a>>,
}

impl<'a> Answer<'a> {
    /// Reads a datagram, if it is an answer.
    #[inline]
    pub fn read(packet: &Packet, mad: &'a Mad) -> Option<Self> {
        match packet.message {
            Message::Drep(Drep {
                local_id,
                remote_id: PROBER,
            }) => Some(Self {
                tid: packet.tid,
                named: local_id,
                data: Data::read(mad, Kind::Drep, ANSWERS),
            }),
            _ => None,
        }
    }

    /// Returns the connection that its probe went with.
    pub fn sample(&self) -> Pair {
        Pair {
            local: CommId(self.tid.0 as u32),
            remote: CommId(!self.named.0),
        }
    }

    /// Returns the nonce of its probe.
    pub fn nonce(&self) -> u32 {
        (self.tid.0 >> 32) as u32
    }

    /// Returns what it says.
    pub fn finding(&self) -> Finding {
        match self.data {
            None => Finding::Presence,
            Some(Data { kind: AUDIT, .. }) => Finding::Audited,
            Some(data) => Finding::Differences(Buckets(data.numbers().next().unwrap_or(0))),
        }
    }

    /// Returns the connections that it names as forgotten, each with the adapter that says so.
    pub fn forgotten(&self) -> impl Iterator<Item = (Pair, Guid)> + 'a {
        (self.data.into_iter()).flat_map(|data| data.pairs().map(move |it| (it, Guid(data.word))))
    }
}
