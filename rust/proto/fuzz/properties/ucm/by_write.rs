// SPDX-License-Identifier: GPL-2.0

//! `write()`: the order of its checks, and that it then does what the ioctl would.

use super::{
    super::arena::Arena,
    by_ioctl,
    outcome,
    record::*,
    values, //
};
use rdma_proto::{
    uapi::Refusal,
    ucm::{
        abi::v5::*,
        write::Write,
        Action,
        Call, //
    },
};

/// The fields that are cut to their width instead of being refused.
const CUT: [&str; 7] = [
    "psn",
    "retry_count",
    "rnr_retry_count",
    "max_cm_retries",
    "failover_accepted",
    "flow_control",
    "srq",
];

fn require(condition: bool, refusal: Refusal) -> Result<(), Refusal> {
    condition.then_some(()).ok_or(refusal)
}

/// Returns the command's number and its structure.
fn structure(arena: &Arena, address: u64, count: usize) -> Result<(u32, Record), Refusal> {
    require(count >= 8, Refusal::Invalid)?;
    let header = Record::new("ib_ucm_cmd_hdr", &arena.peek(address, 8)?);
    let [number, given, room] = ["cmd", "in_", "out"].map(|name| header.get(name) as usize);
    require(number <= 17 && given + 8 <= count, Refusal::Invalid)?;
    let body = address.checked_add(8).ok_or(Refusal::Fault)?;
    let (name, response) = COMMANDS[number].write;
    require(room >= response, Refusal::NoRoomForResponse)?;
    let size = Record::new(name, &[]).bytes.len();
    require(given >= size, Refusal::Invalid)?;
    Ok((number as u32, Record::new(name, &arena.peek(body, size)?)))
}

/// Returns the ioctl's structure for the same command, and whether that can say all of it.
fn translate(arena: &Arena, number: u32, old: &Record) -> Result<(Record, bool), Refusal> {
    let mut new = Record::new(COMMANDS[number as usize].ioctl.0, &[]);
    let mut complete = old.get("peer_to_peer") == 0;
    new.set("size", new.bytes.len() as u64);
    for &(name, _) in old.fields.iter().filter(|_| number != EVENT) {
        let value = old.get(name);
        match name {
            "data" | "info" => {
                let len = old.get(&format!("{name}_len")).max(old.get("len"));
                if len != 0 {
                    new.set_raw(name, &arena.peek(value, len as usize)?);
                }
            }
            "path" | "primary_path" if value == 0 => complete = false,
            "alternate_path" if value == 0 => (),
            "path" | "primary_path" | "alternate_path" => {
                new.set_raw(name, &arena.peek(value, 64)?);
                new.set("flags", (name == "alternate_path").into());
            }
            "len" => new.set("data_len", value),
            "sid" => new.set("service_id", value),
            "qp_type" => new.set(name, value.min(255)),
            "timeout" if number == SEND_MRA => {
                new.set("service_timeout", value & 31);
                new.set("flags", value >> 7);
            }
            "timeout" => new.set("timeout_ms", value),
            _ if CUT.contains(&name) => new.set(name, value & values::range(number, name).1),
            _ if name.starts_with("reserved") || new.place(name).is_none() => (),
            _ => new.set(name, value),
        }
    }
    Ok((new, complete))
}

fn expected(arena: &Arena, number: u32, old: &Record) -> Result<Call, Refusal> {
    let (new, complete) = translate(arena, number, old)?;
    let mut call = by_ioctl::decode(&Arena::new(0, new.bytes), 0, number).unwrap();
    match &mut call {
        Call::Fetch { new_cookie } => *new_cookie = None,
        Call::On { action, .. } => match action {
            _ if !complete => *action = Err(Refusal::Invalid),
            Ok(Action::SendRep(_, cookie)) => *cookie = Some(old.get("uid")),
            _ => (),
        },
        _ => (),
    }
    Ok(call)
}

pub(super) fn decode(arena: &Arena, address: u64, count: usize) -> Result<Call, Refusal> {
    let decoded = Write::new(arena, address, count).and_then(|mut it| Ok((it.decode()?, it)));
    let command = structure(arena, address, count);
    let wanted = (command.as_ref().map_err(|refusal| *refusal))
        .and_then(|(number, old)| expected(arena, *number, old));
    assert_eq!(decoded.as_ref().map(|it| &it.0), wanted.as_ref());
    // The header, the structure, and at most three things that it points to.
    assert!(arena.reads.take().len() <= 5);
    assert_eq!(arena.writes.take(), []);

    let ((call, write), (number, old)) = (decoded?, command?);
    if let Some(sent) = outcome::send(&call, &write) {
        let mut outputs = vec![(old.get("response"), COMMANDS[number as usize].write.1)];
        if number == EVENT {
            let [data, info] = outcome::BUFFERS.map(<[u8]>::len);
            if old.get("data_len") < data as u64 || old.get("info_len") < info as u64 {
                assert_eq!(
                    (sent, arena.writes.take()),
                    (Err(Refusal::NoRoomForData), vec![])
                );
                return Ok(call);
            }
            outputs.splice(..0, [(old.get("data"), data), (old.get("info"), info)]);
        }
        // The response goes last, and nothing follows a fault.
        let fault = outputs
            .iter()
            .position(|&(at, len)| arena.peek(at, len).is_err());
        outputs.truncate(fault.map_or(usize::MAX, |index| index + 1));
        assert_eq!(arena.writes.take(), outputs);
        assert_eq!(sent, require(fault.is_none(), Refusal::Fault));
    }
    Ok(call)
}
