// SPDX-License-Identifier: GPL-2.0

//! One datagram by itself: whether it is read, what is kept of it, and what answers it.

use rdma_proto::{
    ib::*,
    wire::*, //
};

pub(super) const BODY: usize = 24;

/// Returns the reserved bits of a body: where a run of bytes starts, how long it is, and which bits.
#[rustfmt::skip]
fn reserved(kind: Kind) -> &'static [(usize, usize, u8)] {
    match kind {
        Kind::Req => &[
            (4, 1, 0xff), (24, 4, 0xff), (36, 3, 0xff), (40, 3, 0xff), (50, 1, 0x08),
            (90, 1, 0x0f), (91, 1, 0xc0), (94, 2, 0x07),
            (134, 1, 0x0f), (135, 1, 0xc0), (138, 2, 0x07),
        ],
        Kind::Mra => &[(8, 1, 0x3f), (9, 1, 0x07)],
        Kind::Rej => &[(8, 1, 0x3f), (9, 1, 0x01)],
        Kind::Rep => &[(27, 1, 0x0f)],
        Kind::Dreq => &[(11, 1, 0xff)],
        Kind::SidrReq => &[(6, 2, 0xff)],
        Kind::Lap => &[
            (8, 4, 0xff), (15, 1, 0x07), (16, 4, 0xff), (58, 1, 0x0f), (61, 1, 0xc0), (62, 2, 0x07),
        ],
        Kind::Apr => &[(10, 2, 0xff)],
        Kind::Rtu | Kind::Drep | Kind::SidrRep => &[],
    }
}

fn verdict(mad: &Mad) -> Result<Kind, ParseError> {
    let (attribute, body) = (u16::from_be_bytes([mad[16], mad[17]]), &mad[BODY..]);
    let kind = match (&mad[..4], attribute) {
        ([1, 7, 2, 3], 0x10..=0x1a) => Kind::ALL[usize::from(attribute - 0x10)],
        ([1, _, 2, _], _) => return Err(ParseError::Attribute),
        _ => return Err(ParseError::Version),
    };
    let (subject, info_len) = match kind {
        Kind::Mra => (body[8] >> 6, 0),
        Kind::Rej => (body[8] >> 6, body[9] >> 1),
        Kind::SidrRep => (0, body[5]),
        Kind::Apr => (0, body[8]),
        _ => (0, 0),
    };
    (subject < 3 && info_len <= 72)
        .then_some(kind)
        .ok_or(ParseError::Malformed)
}

/// Returns the sender's id, which every message starts with, and the four bytes after it.
pub(super) fn ids(mad: &Mad) -> [CommId; 2] {
    [BODY, BODY + 4].map(|at| CommId(u32::from_be_bytes(*mad[at..].first_chunk().unwrap())))
}

/// Parses `mad`. Every bit of it is either emitted again, or reserved and emitted as zero.
pub(super) fn parse(mad: &Mad) -> Option<Packet> {
    let parsed = Packet::parse(mad);
    assert_eq!(parsed.map(|packet| packet.message.kind()), verdict(mad));
    let Ok(packet) = parsed else {
        if let Some(answer) = stray::answer_other_version(mad) {
            assert!(matches!(mad[..4], [1, 7, _, 3]) && matches!(mad[16..18], [0, 0x10 | 0x17]));
            answers(&answer, mad);
        }
        return None;
    };
    let mut canonical = *mad;
    // Bytes 6 and 7 are the mark.
    canonical[4..6].fill(0);
    canonical[18..20].fill(0);
    for &(start, len, bits) in reserved(packet.message.kind()) {
        for byte in &mut canonical[BODY + start..][..len] {
            *byte &= !bits;
        }
    }
    let mut emitted = [0; MAD_SIZE];
    packet.write_any(&mad[packet.message.kind().private_data()], &mut emitted);
    assert_eq!(emitted, canonical);
    assert_eq!(Packet::parse(&canonical), Ok(packet));

    if let Some(answer) = stray::answer(&packet) {
        answers(&answer, mad);
    }
    if let Message::Req(req) = &packet.message {
        paths(req);
    }
    Some(packet)
}

/// An answer finds the id that asked, and is not answered in turn, which could go on for ever.
fn answers(answer: &Packet, request: &Mad) {
    assert_eq!(Packet::parse(&answer.emit()), Ok(*answer));
    assert_eq!(answer.tid, Header::parse(request).tid);
    assert_eq!(
        Addressee::of(&answer.message),
        Addressee::Local(ids(request)[0])
    );
    assert_eq!(stray::answer(answer), None);
}

/// On any kind of port the paths are turned around, and an address handle has room for them.
fn paths(req: &Req) {
    for kind in [
        PathKind::Ib,
        PathKind::RoceV1,
        PathKind::RoceV2,
        PathKind::Opa,
    ] {
        let arrival = Arrival {
            kind,
            slid: 9,
            dlid_path_bits: 1,
            sl: 2,
            hop_limit: 3,
        };
        let paths = RequestPaths::new(req, &arrival);
        let turned = [Some(paths.primary), paths.alternate].into_iter().flatten();
        for (path, block) in turned.zip([req.primary, req.alternate]) {
            assert_eq!((path.sgid, path.dgid), (block.remote_gid, block.local_gid));
            assert_eq!((path.pkey, path.mtu), (req.pkey, req.mtu));
            assert!(path.flow_label < 1 << 20 && path.sl < 16 && path.rate < 64);
            match path.kind {
                PathKind::Ib => assert!(path.slid.max(path.dlid) <= 0xffff),
                PathKind::RoceV1 | PathKind::RoceV2 => assert_eq!([path.slid, path.dlid], [0; 2]),
                PathKind::Opa => assert_eq!(kind, PathKind::Opa),
            }
        }
    }
}
