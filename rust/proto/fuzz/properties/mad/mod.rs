// SPDX-License-Identifier: GPL-2.0

//! Connection messages, given to an id that its consumer and earlier messages have moved.
//!
//! An input is a byte of options, and then steps. A byte below 128 is for [`Host::act`]. Any other
//! is followed by a length less one and that much of a datagram, whose rest is zeros.

mod codec;
mod host;

use super::{
    padded,
    Reader,
    Rng,
    Tally, //
};
use codec::BODY;
use host::*;
use rdma_proto::{
    ib::State,
    wire::*, //
};

const DATAGRAM: u8 = 0x80;

pub(super) fn property(input: &[u8], tally: Tally<'_>) {
    let mut input = Reader(input);
    let mut host = Host::new(input.u8() & 1 != 0);
    while !input.0.is_empty() {
        step(&mut host, &mut input, tally);
    }
    host.finish();
}

fn step(host: &mut Host, input: &mut Reader<'_>, tally: Tally<'_>) {
    if let act @ ..DATAGRAM = input.u8() {
        return host.act(act);
    }
    let len = usize::from(input.u8()) + 1;
    let packet = codec::parse(&padded(input.up_to(len)));
    tally(format_args!("datagram"), packet.is_some());
    if let Some(packet) = packet {
        let (kind, state) = (packet.message.kind(), host.state());
        let lap_state = host.machine().connection().lap_state();
        let taken = host.receive(&packet);
        tally(format_args!("message"), taken);
        tally(format_args!("{kind:?} in {state:?}"), taken);
        if state == State::Established {
            tally(format_args!("{kind:?} in LAP {lap_state:?}"), taken);
        }
    }
}

/// Random bytes, but for those that it takes to reach the id.
fn datagram(host: &Host, rng: &mut Rng) -> Vec<u8> {
    // Left to chance, few ids would get far.
    let kind = match host.state() {
        State::Idle if rng.one_in(4) => Kind::Req,
        State::ReqSent | State::MraReqRcvd if rng.one_in(2) => rng.pick(&[Kind::Rep, Kind::Mra]),
        State::RepSent if rng.one_in(2) => rng.pick(&[Kind::Rtu, Kind::Mra]),
        State::Established if rng.one_in(2) => rng.pick(&[Kind::Lap, Kind::Mra]),
        _ => rng.pick(Kind::ALL),
    };
    let len = rng.pick(&[100, 100, 100, MAD_SIZE]);
    let mut mad = rng.bytes(len);
    mad[..4].copy_from_slice(&[1, 7, 2, 3]);
    if !rng.one_in(4) {
        mad[8..16].copy_from_slice(&host.tid().0.to_be_bytes());
    }
    mad[16..18].copy_from_slice(&kind.attribute().to_be_bytes());

    let (body, qpn) = (&mut mad[BODY..], &QPN.get().to_be_bytes()[1..]);
    if host.state().is_paired() || host.state() == State::Timewait {
        body[..4].copy_from_slice(&host.machine().connection().peer().id.0.to_be_bytes());
    }
    let info_len = rng.pick(&[0, 8, 8, 71, 72, 72, 73]);
    match kind {
        Kind::Req => {
            body[43] &= rng.pick(&[0xfb, 0xfb, 0xff]);
            body[48..50].fill(0);
            body[50] &= rng.pick(&[0x7f, 0x7f, 0xff]);
        }
        Kind::Rej => {
            body[9] = (body[9] & 1) | (info_len << 1);
            body[10..12].copy_from_slice(&[0, rng.pick(&[4, 10, 28])]);
        }
        Kind::Dreq => body[8..11].copy_from_slice(qpn),
        Kind::SidrRep => body[5] = info_len,
        Kind::Lap => body[12..15].copy_from_slice(qpn),
        Kind::Apr => body[8..10].copy_from_slice(&[info_len, rng.pick(&[0, 3])]),
        _ => (),
    }
    if rng.one_in(3) {
        let reach = rng.pick(&[4, BODY + 16]);
        rng.damage(&mut mad[..reach]);
    }
    mad
}

pub(super) fn generate(rng: &mut Rng) -> Vec<u8> {
    let eager = rng.one_in(2);
    let (mut input, mut host) = (vec![eager.into()], Host::new(eager));
    for _ in 0..rng.below(48) {
        let bytes = if rng.one_in(2) {
            let mad = datagram(&host, rng);
            [&[DATAGRAM, (mad.len() - 1) as u8], &mad[..]].concat()
        } else {
            // Those that end a connection have the high numbers.
            let bound = rng.pick(&[9, 9, ACTS]);
            vec![rng.below(bound.into()) as u8]
        };
        step(&mut host, &mut Reader(&bytes), &mut |_, _| ());
        input.extend(bytes);
    }
    input
}
