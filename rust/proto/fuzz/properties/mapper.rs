// SPDX-License-Identifier: GPL-2.0

//! The port mapper's messages, against a reader that works from a table.
//!
//! An input is one netlink message from the daemon.

use super::{
    is_zero,
    padded,
    Rng,
    Tally, //
};
use rdma_proto::iw::{
    address,
    mapper::*, //
};
use std::net::SocketAddr;

const DAEMON: &[u8] = b"iWarpPortMapperUser\0";
const FIRST_TYPE: u16 = 2048;

/// What an attribute holds.
#[derive(Clone, Copy)]
enum Shape {
    Short,
    Word,
    Text,
    Host,
}
use Shape::*;

/// The attributes of each operation, which are numbered from 1. The daemon never sends the fourth.
const OPERATIONS: [&[Shape]; 9] = [
    &[Word, Text, Text, Short, Short],
    &[Word, Host, Host, Short],
    &[Word, Host, Host, Host, Host, Short],
    &[],
    &[Word, Host, Host, Host, Host, Short],
    &[Word, Short],
    &[Text, Short],
    &[Word, Word, Word],
    &[Short],
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Value {
    Number(u32),
    Named(Name<32>),
    At(SocketAddr),
}
use Value::*;

/// A message that has been taken apart.
struct Parts<'a> {
    operation: usize,
    sequence: u32,
    attributes: Vec<(u16, &'a [u8])>,
}

fn short(bytes: &[u8]) -> u16 {
    u16::from_ne_bytes(padded(bytes))
}

fn word(bytes: &[u8]) -> u32 {
    u32::from_ne_bytes(padded(bytes))
}

impl<'a> Parts<'a> {
    /// Like `nla_parse_deprecated`, it stops without complaint at an attribute that does not fit.
    fn of(message: &'a [u8]) -> Option<Self> {
        let end = word(message) as usize;
        if !(16..=message.len()).contains(&end) {
            return None;
        }
        let (mut attributes, mut at) = (Vec::new(), 16);
        while at < end {
            let len = usize::from(short(&message[at..]));
            if len < 4 || at + len > end {
                break;
            }
            attributes.push((short(&message[at + 2..]), &message[at + 4..at + len]));
            at += (len + 3) & !3;
        }
        Some(Self {
            operation: short(&message[4..]).wrapping_sub(FIRST_TYPE).into(),
            sequence: word(&message[8..]),
            attributes,
        })
    }

    fn values(&self, shapes: &[Shape]) -> Option<Vec<Value>> {
        let value = |(number, &shape)| {
            let (_, bytes) = self.attributes.iter().rfind(|it| it.0 & 0x3fff == number)?;
            match shape {
                Short => Some(Number(short(bytes.get(..2)?).into())),
                Word => Some(Number(word(bytes.get(..4)?))),
                Text => name(bytes).map(Named),
                Host => host(bytes.get(..128)?).map(At),
            }
        };
        (1..).zip(shapes).map(value).collect()
    }

    fn notice(&self) -> Option<Notice> {
        let version =
            |number| (number >= 3).then(|| [Version::V4, Version::V3][usize::from(number == 3)]);
        let identity = |who, number| version(number).filter(|_| Some(who) == name(DAEMON));
        let pair = |named, mapped| Pair { named, mapped };
        let values = self.values(OPERATIONS.get(self.operation)?)?;
        Some(match (self.operation, &values[..]) {
            (5, &[Number(to), _]) | (0..=2, &[Number(to), .., Number(1..)]) => {
                Notice::Reply(to, Reply::Failed)
            }
            (0, &[Number(to), Named(device), Named(who), Number(number), _]) => {
                let version = identity(who, number);
                Notice::Reply(to, Reply::Registered { device, version })
            }
            (1, &[Number(to), At(a), At(b), _]) => Notice::Reply(to, Reply::Added(pair(a, b))),
            (2, &[Number(to), At(a), At(b), At(c), At(d), _]) => {
                let (local, remote) = (pair(a, c), pair(b, d));
                Notice::Reply(to, Reply::Queried { local, remote })
            }
            (4, &[_, At(a), At(b), At(c), At(d), _])
                if (a.is_ipv4(), b.is_ipv4()) == (c.is_ipv4(), d.is_ipv4()) =>
            {
                let (local, remote) = (pair(a, c), pair(b, d));
                Notice::Caller { local, remote }
            }
            (6, &[Named(who), Number(number)]) => Notice::WantsMappings(identity(who, number)?),
            (7, &[_, Number(sent), Number(taken)]) => Notice::Counted { sent, taken },
            (8, &[Number(number)]) => Notice::Hello(version(number)?),
            _ => return None,
        })
    }
}

/// A name ends within its field, and what follows its end does not count.
fn name(bytes: &[u8]) -> Option<Name<32>> {
    let end = bytes
        .iter()
        .position(|&byte| byte == 0)
        .filter(|&end| end < 32);
    let name = Name::new(bytes);
    assert_eq!(name, end.map(|end| Name::new(&bytes[..=end]).unwrap()));
    name
}

/// Every byte that the family uses comes back, and no other.
fn host(bytes: &[u8]) -> Option<SocketAddr> {
    let address = address::parse(&padded(bytes));
    assert_eq!(address.is_some(), [2, 10].contains(&short(bytes)));
    let (emitted, used) = (
        address::emit(address?),
        if short(bytes) == 2 { 8 } else { 28 },
    );
    assert_eq!(emitted[..used], bytes[..used]);
    assert!(is_zero(&emitted[used..]));
    address
}

pub(super) fn property(message: &[u8], tally: Tally<'_>) {
    let parsed = Notice::parse(message).ok();
    let parts = Parts::of(message);
    let expected = parts
        .as_ref()
        .and_then(|it| Some((it.notice()?, it.sequence)));
    assert_eq!(parsed, expected);
    if let Some(operation @ (0..=2 | 4..=8)) = parts.map(|it| it.operation) {
        tally(format_args!("operation {operation}"), parsed.is_some());
    }
    let Some((Notice::Reply(echo, reply), sequence)) = parsed else {
        return;
    };
    let (ours, theirs) = match reply {
        Reply::Added(ours) => (ours, None),
        Reply::Queried { local, remote } => (local, Some(remote)),
        Reply::Registered { .. } | Reply::Failed => return,
    };
    let answer = asked(
        ours.named,
        theirs.map(|it| it.named),
        Stamp { sequence, echo },
    )
    .judge(reply);
    tally(format_args!("mapping"), answer != Some(Answer::Declined));
    judged(ours, theirs, answer.unwrap());

    // The same reply is worth nothing to one who asked about another port.
    let other = SocketAddr::new(ours.named.ip(), !ours.named.port());
    let question = asked(other, theirs.map(|it| it.named), Stamp::default());
    assert_eq!(question.judge(reply), Some(Answer::Declined));
}

/// Returns the question, having seen that the daemon would read it as it is meant.
fn asked(local: SocketAddr, remote: Option<SocketAddr>, stamp: Stamp) -> Question {
    let keep_port = stamp.sequence & 1 != 0;
    let question = Question::Map {
        local,
        remote,
        keep_port,
    };
    let request = Request::question(&question, Version::V4, stamp);
    assert_eq!(word(request.as_bytes()) as usize, request.as_bytes().len());
    let parts = Parts::of(request.as_bytes()).unwrap();
    let (echo, flags) = (Number(stamp.echo), Number(keep_port.into()));
    let (operation, shapes, values): (_, &[_], _) = match remote {
        None => (1, &[Word, Host, Word], vec![echo, At(local), flags]),
        Some(to) => (
            2,
            &[Word, Host, Host, Word],
            vec![echo, At(local), At(to), flags],
        ),
    };
    assert_eq!(
        (parts.operation, parts.sequence),
        (operation, stamp.sequence)
    );
    assert_eq!(parts.values(shapes), Some(values));
    question
}

/// A provider is never given another family than it was asked for, nor a wildcard for a peer.
fn judged(ours: Pair, theirs: Option<Pair>, answer: Answer) {
    let sound = |pair: Pair| pair.named.is_ipv4() == pair.mapped.is_ipv4();
    if !(sound(ours) && theirs.is_none_or(sound)) {
        return assert_eq!(answer, Answer::Declined);
    }
    let remote = theirs.map(|Pair { named, mut mapped }| {
        if mapped.ip().is_unspecified() {
            mapped.set_ip(named.ip());
        }
        mapped
    });
    let local = ours.mapped;
    assert_eq!(answer, Answer::Mapped { local, remote });
}

fn value(shape: Shape, rng: &mut Rng, family: u16) -> Vec<u8> {
    match shape {
        Short => rng.pick(&[0u16, 0, 0, 2, 3, 4, 999]).to_ne_bytes().into(),
        Word => rng.bytes(4),
        Text if rng.one_in(4) => [vec![b'x'; 30 + rng.index(4)], vec![0]].concat(),
        Text => [DAEMON, &rng.bytes(12)].concat(),
        Host => {
            let mut storage = rng.bytes(128);
            let other = rng.pick(&[0, 2, 10, 10, 2, 27]);
            let family = if rng.one_in(6) { other } else { family };
            storage[..2].copy_from_slice(&family.to_ne_bytes());
            if rng.one_in(4) {
                storage[4..24].fill(0);
            }
            storage
        }
    }
}

pub(super) fn generate(rng: &mut Rng) -> Vec<u8> {
    let (operation, family) = (rng.index(OPERATIONS.len()), rng.pick(&[2, 10]));
    let mut attributes = Vec::new();
    for (number, &shape) in (1u16..).zip(OPERATIONS[operation]) {
        for _ in 0..[0, 2, 2, 2].get(rng.index(24)).copied().unwrap_or(1) {
            let mut value = value(shape, rng, family);
            if rng.one_in(12) {
                value.resize(value.len() + rng.index(5) - 2, 0);
            }
            attributes.push((number | rng.pick(&[0, 0, 0x4000, 0x8000]), value));
        }
    }
    if rng.one_in(3) {
        attributes.push((rng.pick(&[0, 7, 0x2001]), vec![7; rng.index(9)]));
        let first = rng.index(attributes.len());
        attributes.rotate_left(first);
    }

    let mut message = rng.bytes(16);
    message[4..6].copy_from_slice(&(FIRST_TYPE + operation as u16).to_ne_bytes());
    for (number, value) in attributes {
        message.resize(message.len().next_multiple_of(4), 0);
        message.extend((4 + value.len() as u16).to_ne_bytes());
        message.extend(number.to_ne_bytes());
        message.extend(value);
    }
    let stated = message.len() as u32;
    let stated = [stated - 1, stated + 1, 15]
        .get(rng.index(32))
        .map_or(stated, |&it| it);
    message[..4].copy_from_slice(&stated.to_ne_bytes());
    if rng.one_in(4) {
        rng.damage(&mut message);
    }
    message
}
