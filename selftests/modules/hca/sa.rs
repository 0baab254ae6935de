// SPDX-License-Identifier: GPL-2.0

//! The subnet administrator, as far as connecting and IPoIB need one.

use crate::{
    fabric::Links,
    packet::{
        attribute,
        Mad, //
    },
    topology::Port, //
};

const CLASS: u8 = 0x03;
const GET: u8 = 0x01;
const SET: u8 = 0x02;
const DELETE: u8 = 0x15;
const RESPONSE: u8 = 0x80;

const CLASS_PORT_INFO: u16 = 0x01;
const PATH_RECORD: u16 = 0x35;
const MEMBER_RECORD: u16 = 0x38;

const INVALID: u16 = 0x0200;
const UNSUPPORTED: u16 = 0x000c;
const NO_RECORDS: u16 = 0x0300;

const RECORD_OFFSET: usize = 56;
const REVERSIBLE: u8 = 0x80;
pub(crate) const EXACTLY: u8 = 2 << 6;
pub(crate) const MTU_2048: u8 = 4;
pub(crate) const RATE_10_GBPS: u8 = 3;
/// About 4 ms, which is two ticks.
pub(crate) const PACKET_LIFETIME: u8 = 10;

/// Returns the response to a query.
pub(crate) fn answer(query: &Mad, links: &mut Links) -> Option<Mad> {
    let (class, method) = (query[1], query[3]);
    if class != CLASS || method & RESPONSE != 0 {
        return None;
    }
    let components = u64::from_be_bytes(*query[..RECORD_OFFSET].last_chunk()?);
    let mut response = *query;
    let record = &mut response[RECORD_OFFSET..];
    let outcome = match (method, attribute(query)) {
        (GET, CLASS_PORT_INFO) => Ok(()),
        (GET, PATH_RECORD) => complete_path(record, |it| links.is_up(it)).ok_or(NO_RECORDS),
        (SET, MEMBER_RECORD) => links.groups.join(record, components).ok_or(INVALID),
        (DELETE, MEMBER_RECORD) => links.groups.leave(record).ok_or(INVALID),
        _ => Err(UNSUPPORTED),
    };
    response[3] = RESPONSE | if method == DELETE { DELETE } else { GET };
    response[4..6].copy_from_slice(&outcome.err().unwrap_or(0).to_be_bytes());
    Some(response)
}

/// Fills in a record that names both GIDs and the P_Key.
fn complete_path(record: &mut [u8], is_up: impl Fn(Port) -> bool) -> Option<()> {
    let pkey = u16::from_be_bytes([record[50], record[51]]);
    let reachable = |port: &Port| is_up(*port) && port.pkey_index(pkey).is_some();
    let destination = Port::with_gid(&record[8..24]).filter(reachable)?;
    let source = Port::with_gid(&record[24..40]).filter(reachable)?;
    record[40..42].copy_from_slice(&destination.lid().to_be_bytes());
    record[42..44].copy_from_slice(&source.lid().to_be_bytes());
    record[49] = REVERSIBLE;
    record[54] = EXACTLY | MTU_2048;
    record[55] = EXACTLY | RATE_10_GBPS;
    record[56] = EXACTLY | PACKET_LIFETIME;
    Some(())
}
