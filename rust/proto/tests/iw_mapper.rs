// SPDX-License-Identifier: GPL-2.0

//! The port mapper's messages: known layouts, and replies that do not fit.

use rdma_proto::iw::{
    address::{
        emit,
        narrow,
        parse, //
    },
    mapper::*,
};
use std::net::SocketAddr;

const NAME: &[u8] = b"iWarpPortMapperUser\0";

fn at(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

fn pair(named: &str, mapped: &str) -> Pair {
    let (named, mapped) = (at(named), at(mapped));
    Pair { named, mapped }
}

fn message(operation: u16, sequence: u32, values: &[&[u8]]) -> Vec<u8> {
    let mut body = Vec::new();
    for (kind, value) in (1u16..).zip(values) {
        body.extend((4 + value.len() as u16).to_ne_bytes());
        body.extend(kind.to_ne_bytes());
        body.extend(*value);
        body.resize(body.len().next_multiple_of(4), 0);
    }
    let length = (16 + body.len() as u32).to_ne_bytes();
    let (kind, flags) = ((2048 + operation).to_ne_bytes(), 1u16.to_ne_bytes());
    [
        &length[..],
        &kind,
        &flags,
        &sequence.to_ne_bytes(),
        &[0; 4],
        &body,
    ]
    .concat()
}

fn notices() -> Vec<(Vec<u8>, Notice)> {
    let (local, remote) = (
        pair("10.0.0.1:1", "10.0.0.1:2"),
        pair("[fd00::2]:3", "[::]:4"),
    );
    let [a, b, c, d] = [local.named, remote.named, local.mapped, remote.mapped].map(emit);
    let (seven, nine) = (&7u32.to_ne_bytes()[..], &9u32.to_ne_bytes()[..]);
    let [fine, v3, v9] = [0u16, 3, 9].map(u16::to_ne_bytes);
    let reply = |reply| Notice::Reply(7, reply);
    let registered = Reply::Registered {
        device: Name::new(b"iw0\0").unwrap(),
        version: Some(Version::V3),
    };
    let all: [(u16, &[&[u8]], Notice); 9] = [
        (0, &[seven, b"iw0\0", NAME, &v3, &fine], reply(registered)),
        (1, &[seven, &a, &c, &fine], reply(Reply::Added(local))),
        (
            2,
            &[seven, &a, &b, &c, &d, &fine],
            reply(Reply::Queried { local, remote }),
        ),
        (2, &[seven, &a, &b, &c, &d, &v9], reply(Reply::Failed)),
        (
            4,
            &[seven, &a, &b, &c, &d, &fine],
            Notice::Caller { local, remote },
        ),
        (5, &[seven, &fine], reply(Reply::Failed)),
        (6, &[NAME, &v3], Notice::WantsMappings(Version::V3)),
        (
            7,
            &[seven, seven, nine],
            Notice::Counted { sent: 7, taken: 9 },
        ),
        (8, &[&v9], Notice::Hello(Version::V4)),
    ];
    Vec::from(all.map(|(operation, values, notice)| (message(operation, 5, values), notice)))
}

#[test]
fn addresses() {
    assert_eq!(emit(at("1.2.3.4:258"))[2..9], [1, 2, 1, 2, 3, 4, 0]);
    assert_eq!(emit(at("[fe80::1%7]:1"))[24..28], 7u32.to_ne_bytes());
    for address in ["1.2.3.4:258", "[fe80::1%7]:65535"].map(at) {
        assert_eq!(parse(&emit(address)), Some(address));
    }
    assert_eq!(parse(&[0; 128]), None);
    assert_eq!(narrow(at("[::]:1"), at("[fd00::1]:2")), at("[fd00::1]:1"));
    assert_eq!(narrow(at("1.1.1.1:1"), at("2.2.2.2:2")), at("1.1.1.1:1"));
}

#[test]
fn each_notice_is_read() {
    for (bytes, notice) in notices() {
        assert_eq!(Notice::parse(&bytes), Ok((notice, 5)));
    }
}

#[test]
fn a_cut_notice_is_refused() {
    for (whole, _) in notices() {
        // The last two bytes may be padding.
        for length in 4..whole.len() - 2 {
            let mut cut = whole[..length].to_vec();
            assert_eq!(Notice::parse(&cut), Err(Malformed));
            cut[..4].copy_from_slice(&(length as u32).to_ne_bytes());
            assert_eq!(Notice::parse(&cut), Err(Malformed));
        }
    }
}

#[test]
fn flags_are_for_version_4() {
    let (local, remote) = (at("10.0.0.1:1"), at("10.0.0.2:2"));
    let question = Question::Map {
        local,
        remote: Some(remote),
        keep_port: true,
    };
    let (sequence, echo) = (3, 4);
    let values: [&[u8]; 4] = [
        &4u32.to_ne_bytes(),
        &emit(local),
        &emit(remote),
        &1u32.to_ne_bytes(),
    ];
    for (version, count) in [(Version::V3, 3), (Version::V4, 4)] {
        let request = Request::question(&question, version, Stamp { sequence, echo });
        assert_eq!(request.as_bytes(), message(2, 3, &values[..count]));
        assert_eq!(question.suits(version), version == Version::V4);
    }
}

#[test]
fn a_batch_fits_the_daemons_buffer() {
    let (local, keep_port) = (pair("10.0.0.1:1", "10.0.0.1:2"), false);
    let mut records = std::iter::repeat_n(Record { local, keep_port }, 100);
    let mut batch = Vec::new();
    let append = |message: &[u8]| {
        batch.push(message.len());
        Ok::<_, ()>(())
    };
    Request::batch(&mut records, Version::V4, append).unwrap();
    assert!(batch.iter().sum::<usize>() <= 4096);
    assert_eq!(batch.len() - 1 + records.count(), 100);
}

#[test]
fn a_reply_must_fit_its_question() {
    let ours = pair("10.0.0.1:1", "10.0.0.1:2");
    let map = |remote| Question::Map {
        local: ours.named,
        remote,
        keep_port: false,
    };
    let mapped = |remote| {
        Some(Answer::Mapped {
            local: ours.mapped,
            remote,
        })
    };
    let queried = |remote| Reply::Queried {
        local: ours,
        remote,
    };
    let (listen, connect) = (map(None), map(Some(at("10.0.0.2:3"))));
    let declined = Some(Answer::Declined);
    for (question, reply, answer) in [
        (listen, Reply::Added(ours), mapped(None)),
        (
            listen,
            Reply::Added(pair("10.0.0.1:9", "10.0.0.1:2")),
            declined,
        ),
        (
            listen,
            Reply::Added(pair("10.0.0.1:1", "[::1]:2")),
            declined,
        ),
        (listen, Reply::Failed, declined),
        (listen, queried(ours), None),
        (connect, Reply::Added(ours), None),
        (connect, queried(ours), declined),
        (
            connect,
            queried(pair("10.0.0.2:3", "0.0.0.0:4")),
            mapped(Some(at("10.0.0.2:4"))),
        ),
    ] {
        assert_eq!(question.judge(reply), answer, "{reply:?}");
    }
}
