// SPDX-License-Identifier: GPL-2.0

//! The ioctl: which structures are refused and why, and which memory is touched.

use super::{
    super::arena::Arena,
    is_zero,
    outcome,
    padded,
    record::*,
    values, //
};
use rdma_proto::{
    uapi::{
        Memory,
        Refusal, //
    },
    ucm::{
        abi::{
            ioctl::{
                FIRST_NUMBER,
                QUERY, //
            },
            v5::*, //
        },
        ioctl::Ioctl,
        Call, //
    },
};

/// The caller's memory, where another thread changes the size as soon as it has been read.
struct Racing<'a>(&'a Arena, u64);

impl Memory for Racing<'_> {
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Refusal> {
        let is_repeat = address == self.1 && !self.0.reads.borrow().is_empty();
        self.0.read(address, bytes)?;
        if is_repeat {
            bytes[..4].fill(0xff);
        }
        Ok(())
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Refusal> {
        self.0.write(address, bytes)
    }
}

fn stated_size(arena: &Arena, address: u64) -> Result<usize, Refusal> {
    Ok(u32::from_ne_bytes(padded(&arena.peek(address, 4)?)) as usize)
}

/// Returns the structure, or the refusals that it has earned.
fn structure(arena: &Arena, address: u64, number: u32) -> Result<Record, Vec<Refusal>> {
    let command = COMMANDS
        .get(number as usize)
        .ok_or([Refusal::UnknownIoctl])?;
    let (name, least, flags) = command.ioctl;
    let stated = stated_size(arena, address).map_err(|fault| [fault])?;
    if stated < least || stated > 4096 {
        return Err(vec![if stated < least {
            Refusal::Invalid
        } else {
            Refusal::TooBig
        }]);
    }
    // Of a fault and an unknown field, either may be found first.
    let bytes = arena
        .peek(address, stated)
        .map_err(|fault| [fault, Refusal::TooBig])?;
    let record = Record::new(name, &bytes);
    if !is_zero(bytes.get(record.bytes.len()..).unwrap_or_default()) {
        return Err(vec![Refusal::TooBig]);
    }
    if record.get("flags") & !flags != 0 || !record.is_clean() {
        return Err(vec![Refusal::Invalid]);
    }
    Ok(record)
}

pub(super) fn decode(arena: &Arena, address: u64, number: u32) -> Result<Call, Refusal> {
    let memory = Racing(arena, address);
    let mut ioctl = Ioctl::new(&memory, address);
    let call = ioctl.decode(FIRST_NUMBER.wrapping_add(number));

    let stated = stated_size(arena, address).unwrap_or(0).clamp(4, 4096);
    let reads = arena.reads.take();
    assert!(reads
        .iter()
        .all(|&(at, len)| (at - address) as usize + len <= stated));
    assert!(reads.iter().map(|read| read.1).sum::<usize>() <= 4 + stated);
    assert_eq!(arena.writes.take(), []);

    let command = match structure(arena, address, number) {
        Ok(command) => command,
        Err(refusals) => {
            assert!(refusals.contains(&call.unwrap_err()));
            return call;
        }
    };
    let call = call.unwrap();
    match (number, call) {
        (QUERY, Call::Query) => (),
        (CREATE_ID, Call::Create(cookie)) => assert_eq!(cookie, command.get("uid")),
        (DESTROY_ID, Call::Destroy(id)) => assert_eq!(u64::from(id), command.get("id")),
        (EVENT, Call::Fetch { new_cookie }) => assert_eq!(new_cookie, Some(command.get("new_uid"))),
        (_, Call::On { id, action }) => {
            assert_eq!(u64::from(id), command.get("id"));
            assert_eq!(action.is_ok(), values::are_valid(number, &command));
            match action {
                Ok(action) => values::are_kept(number, &command, &action),
                Err(refusal) => assert_eq!(refusal, Refusal::Invalid),
            }
        }
        _ => panic!("command {number} became {call:?}"),
    }

    // The reply stays within what both sides know, and would be taken as the same call again.
    if let Some(sent) = outcome::send(&call, &ioctl) {
        let known = stated.min(command.bytes.len());
        assert_eq!(
            (sent, arena.writes.take()),
            (Ok(()), vec![(address, known)])
        );
        assert_eq!(stated_size(arena, address), Ok(known));
        assert_eq!(
            Ioctl::new(arena, address).decode(FIRST_NUMBER + number),
            Ok(call)
        );
        if number == EVENT {
            let event = structure(arena, address, number).unwrap();
            let used = |field, len| &event.raw(field)[..event.get(len) as usize];
            assert_eq!(
                [used("data", "data_len"), used("info", "info_len")],
                outcome::BUFFERS
            );
        }
    }
    Ok(call)
}
