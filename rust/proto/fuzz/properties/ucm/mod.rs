// SPDX-License-Identifier: GPL-2.0

//! The commands of the ucm device, against the rules of `Documentation/ucm.rst`.
//!
//! An input is a byte of options, the ioctl's number or the count of the `write()`, the size of the
//! caller's memory, and what that starts with. The call's argument points to its start.

mod by_ioctl;
mod by_write;
mod outcome;
mod record;
mod values;

use super::{
    arena::Arena,
    is_zero,
    padded,
    Reader,
    Rng,
    Tally, //
};
use rdma_proto::ucm::{
    abi::v5,
    Call, //
};
use record::*;

const BY_WRITE: u8 = 1;
/// The memory ends where addresses do, so that any sum beyond it overflows.
const AT_THE_TOP: u8 = 2;

pub(super) fn property(input: &[u8], tally: Tally<'_>) {
    let mut input = Reader(input);
    let (options, argument, size) = (input.u8(), input.u16(), input.u16() % 8192);
    let mut bytes = input.0.to_vec();
    bytes.resize(size.into(), 0);
    let base = match options & AT_THE_TOP {
        0 => 0,
        _ => u64::from(size).wrapping_neg(),
    };
    let arena = Arena::new(base, bytes);
    let (interface, number, call) = if options & BY_WRITE == 0 {
        let number = argument.into();
        ("ioctl", number, by_ioctl::decode(&arena, base, number))
    } else {
        let number = u32::from_ne_bytes(padded(input.0));
        (
            "write",
            number,
            by_write::decode(&arena, base, argument.into()),
        )
    };
    if number < 19 - u32::from(options & BY_WRITE) {
        let refused = matches!(call, Err(_) | Ok(Call::On { action: Err(_), .. }));
        tally(format_args!("{interface} {number}"), !refused);
    }
}

/// Fills a structure with values that are mostly in range, and often at its ends.
fn record(name: &str, number: u32, rng: &mut Rng) -> Record {
    let mut record = Record::new(name, &[]);
    for (name, place) in record.fields {
        let value = match *name {
            "attr" => continue,
            _ if name.starts_with("reserved") => continue,
            _ if name.ends_with("path") && place.len() > 8 => {
                record.set_raw(name, &self::record(PATH, number, rng).bytes);
                continue;
            }
            _ if place.len() > 8 => {
                record.set_raw(name, &rng.bytes(place.len()));
                continue;
            }
            "flags" => rng.below(2) & COMMANDS[number as usize].ioctl.2,
            "peer_to_peer" => rng.one_in(16).into(),
            "qp_type" => rng.pick(&[2, 2, 2, 3, 3, 9, 9, 10, 0x102]),
            "event" => rng.pick(&[4, 4, 5, 6, 6]),
            // Two paths have to agree on these.
            "pkey" if !rng.one_in(8) => 0x8001,
            "mtu" if !rng.one_in(4) => 4,
            "service_id" => {
                rng.pick(&[0, 1 << 16, 2 << 16, 3 << 16, 1 << 24, 2 << 56, 3 << 56]) | rng.below(2)
            }
            "service_mask" => rng.pick(&[0, u64::MAX]) ^ (rng.below(4) << rng.below(64)),
            "data_len" | "info_len" if number == v5::EVENT => rng.pick(&[2, 3, 147, 148, 255, 255]),
            _ => match values::range(number, if *name == "len" { "data_len" } else { name }) {
                (_, u64::MAX) => rng.next(),
                (least, most) if rng.one_in(32) => rng.pick(&[least.wrapping_sub(1), most + 1]),
                (least, most) => {
                    let between = least + rng.below(most - least + 1);
                    rng.pick(&[least, between, between, most])
                }
            },
        };
        record.set(name, value);
    }
    record
}

/// Returns the number, the memory, and its size.
fn ioctl(rng: &mut Rng) -> (usize, Vec<u8>, usize) {
    let number = rng.index(COMMANDS.len());
    let (name, least, _) = COMMANDS[number].ioctl;
    let mut command = record(name, number as u32, rng);
    let whole = command.bytes.len();
    let odd = [least - 1, least, least, whole + 8, whole + 8, 4096, 4097];
    let stated = odd.get(rng.index(16)).map_or(whole, |&size| size);
    command.set("size", stated as u64);
    let mut memory = command.bytes;
    if stated > whole && rng.one_in(2) {
        memory.resize(stated, 0);
    }
    (number + usize::from(rng.one_in(32)), memory, stated)
}

/// Returns the count, the memory, and its size.
fn write(rng: &mut Rng) -> (usize, Vec<u8>, usize) {
    let number = rng.index(COMMANDS.len() - 1);
    let (name, response) = COMMANDS[number].write;
    let mut command = record(name, number as u32, rng);
    let (count, mut pointees) = (8 + command.bytes.len(), Vec::new());
    for &(name, _) in command.fields {
        let pointee = match name {
            "path" | "primary_path" | "alternate_path" => record(PATH, number as u32, rng).bytes,
            "data" | "info" => rng.bytes(255),
            "response" => vec![0; response],
            _ => continue,
        };
        let odd = [0, 0, 8000, u64::MAX];
        let address = (count + pointees.len()) as u64;
        command.set(name, odd.get(rng.index(32)).map_or(address, |&it| it));
        pointees.extend(pointee);
    }
    let mut nearly = |value: usize| value.saturating_sub(rng.one_in(24).into());
    let mut header = Record::new("ib_ucm_cmd_hdr", &[]);
    header.set("cmd", number as u64);
    header.set("in_", nearly(command.bytes.len()) as u64);
    header.set("out", nearly(response) as u64);
    let memory = [header.bytes, command.bytes, pointees].concat();
    let size = memory.len();
    (nearly(count), memory, size)
}

pub(super) fn generate(rng: &mut Rng) -> Vec<u8> {
    let options = rng.pick(&[0, BY_WRITE]) | if rng.one_in(8) { AT_THE_TOP } else { 0 };
    let (argument, mut memory, mut size) = [ioctl, write][usize::from(options & BY_WRITE)](rng);
    if rng.one_in(3) {
        let reach = rng.pick(&[40, usize::MAX]).min(memory.len());
        rng.damage(&mut memory[..reach]);
    }
    if rng.one_in(12) {
        let any = rng.index(size);
        size = rng.pick(&[3, 8, any, size - 1]);
    }
    let [argument, size] = [argument, size].map(|it| (it as u16).to_le_bytes());
    [&[options], &argument[..], &size, &memory].concat()
}
