// SPDX-License-Identifier: GPL-2.0

//! The codec: known positions, and refusals. `parsers` has the round trips.

use rdma_proto::{
    time::TimeCode,
    wire::*, //
};

fn blank(kind: Kind) -> Mad {
    let mut mad = [0; MAD_SIZE];
    mad[..4].copy_from_slice(&[1, 7, 2, 3]);
    mad[16..18].copy_from_slice(&kind.attribute().to_be_bytes());
    mad
}

#[test]
fn fields_that_share_bytes_are_in_their_places() {
    let req = Req {
        remote_response_timeout: TimeCode::new(20),
        transport: 1,
        flow_control: true,
        starting_psn: Psn::new(0xab_cdef),
        local_response_timeout: TimeCode::new(17),
        retry_count: 6,
        pkey: 0x8001,
        mtu: 5,
        rnr_retry_count: 7,
        max_cm_retries: 15,
        srq: true,
        ..Req::default()
    };
    let mad = Packet::new(Tid(0x0102_0304_0506_0708), req).emit();
    assert_eq!(
        mad[..18],
        [1, 7, 2, 3, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 0, 0x10]
    );
    assert_eq!(
        mad[24 + 43..24 + 52],
        [0xa3, 0xab, 0xcd, 0xef, 0x8e, 0x80, 0x01, 0x57, 0xf8]
    );
}

#[test]
fn a_value_too_wide_spares_its_neighbours() {
    let wide = Req {
        retry_count: 0xff,
        ..Req::default()
    };
    let narrow = Req {
        retry_count: 7,
        ..Req::default()
    };
    assert_eq!(
        Packet::new(Tid(0), wide).emit(),
        Packet::new(Tid(0), narrow).emit()
    );
}

#[test]
fn bad_datagrams_are_told_apart() {
    for (kind, at, value, error) in [
        (Kind::Req, 0, 2, ParseError::Version),
        (Kind::Req, 2, 1, ParseError::Version),
        (Kind::Req, 1, 3, ParseError::Attribute),
        (Kind::Req, 3, 1, ParseError::Attribute),
        (Kind::Req, 17, 0x1b, ParseError::Attribute),
        (Kind::Mra, 32, 0xc0, ParseError::Malformed),
        (Kind::Rej, 32, 0xc0, ParseError::Malformed),
        (Kind::Rej, 33, 73 << 1, ParseError::Malformed),
        (Kind::SidrRep, 29, 73, ParseError::Malformed),
        (Kind::Apr, 32, 73, ParseError::Malformed),
    ] {
        let mut mad = blank(kind);
        mad[at] = value;
        assert_eq!(Packet::parse(&mad), Err(error), "{kind:?}, byte {at}");
    }
}

#[test]
fn data_is_padded_or_refused() {
    assert_eq!(Bytes::padded(&[1, 2]), Some(Bytes([1, 2, 0])));
    assert_eq!(Bytes::<1>::padded(&[1, 2]), None);
}

#[test]
fn time_codes_add_up_and_saturate() {
    let sum = |a, b| TimeCode::new(a).plus(TimeCode::new(b)).get();
    assert_eq!(
        [sum(15, 15), sum(14, 15), sum(13, 15), sum(17, 3)],
        [16, 16, 15, 17]
    );
    assert_eq!([sum(31, 31), sum(200, 0)], [31, 31]);
    assert_eq!(
        [0, 8, 9, 20].map(|code| TimeCode::new(code).millis().0),
        [1, 1, 2, 4096]
    );
}

#[test]
fn the_header_tells_a_short_datagram_from_a_length_that_leaves_the_header_out() {
    for (kind, at, overhead) in [
        (Encapsulation::Grh, 4, 24),
        (Encapsulation::Ipv4, 22, 52),
        (Encapsulation::Ipv6, 4, 32),
    ] {
        for size in (24..=MAD_SIZE).rev() {
            let mut header = [0; GRH_SIZE];
            let on_the_wire = (size.next_multiple_of(4) + overhead) as u16;
            header[at..at + 2].copy_from_slice(&on_the_wire.to_be_bytes());
            for length in [size, GRH_SIZE + size] {
                assert_eq!(is_truncated(length, Some((kind, &header))), size < MAD_SIZE);
            }
        }
        assert!(!is_truncated(MAD_SIZE, Some((kind, &[0; GRH_SIZE]))));
    }
    assert!(is_truncated(GRH_SIZE + MAD_SIZE - 1, None));
}
