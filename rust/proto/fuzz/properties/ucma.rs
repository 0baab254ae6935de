// SPDX-License-Identifier: GPL-2.0

//! The commands of `/dev/infiniband/rdma_cm`. The parity tests compare the errnos with the C module's.
//!
//! An input is a byte of options, the count of the `write()`, the size of the caller's memory, and
//! what that starts with. The call's argument points to its start.

use super::{
    arena::Arena,
    padded,
    rng::Rng, //
    Reader,
    Tally,
};
use rdma_proto::{
    cma::{
        Address,
        Ends,
        Link,
        PortSpace, //
    },
    uapi::{
        shared::{
            PackedPath,
            PathRec, //
        }, //
        Plain,
        Refusal,
    },
    ucma::{
        abi::{
            self,
            *, //
        }, //
        Action,
        Buffer,
        Call,
        Delivery,
        Fabric,
        Placement,
        Query,
        Setting,
        Whereabouts,
        Write,
    },
    wire::Guid, //
};

/// The memory ends where addresses do, so that any sum beyond it overflows.
const AT_THE_TOP: u8 = 1;

/// The structure of each command, by its number.
const STRUCTURES: [&str; 25] = [
    "create_id",
    "destroy_id",
    "bind_ip",
    "resolve_ip",
    "resolve_route",
    "query",
    "connect",
    "listen",
    "accept",
    "reject",
    "disconnect",
    "init_qp_attr",
    "get_event",
    "disconnect",
    "set_option",
    "notify",
    "join_ip_mcast",
    "destroy_id",
    "migrate_id",
    "query",
    "bind",
    "resolve_addr",
    "join_mcast",
    "resolve_ib_service",
    "write_cm_event",
];

fn fields(number: u32) -> &'static [(&'static str, usize)] {
    let name = format!("rdma_ucm_{}", STRUCTURES[number as usize]);
    abi::LAYOUTS
        .iter()
        .find(|it| it.name == name)
        .unwrap()
        .fields
}

/// A command as it lies in memory.
struct Command<'a>(u32, &'a [u8]);

impl Command<'_> {
    fn bytes(&self, wanted: &str) -> Option<&[u8]> {
        let mut at = CmdHdr::SIZE;
        for &(name, size) in fields(self.0) {
            if name == wanted {
                return self.1.get(at..at + size);
            }
            at += size;
        }
        None
    }

    fn number(&self, name: &str) -> u64 {
        u64::from_le_bytes(padded(self.bytes(name).unwrap()))
    }

    fn address(&self, name: &str) -> Address {
        Address::decode(&padded(self.bytes(name).unwrap()))
    }
}

pub(super) fn property(input: &[u8], tally: Tally<'_>) {
    let mut input = Reader(input);
    let (options, count, size) = (input.u8(), input.u16(), input.u16() % 8192);
    let mut bytes = input.0.to_vec();
    bytes.resize(size.into(), 0);
    let base = if options & AT_THE_TOP == 0 {
        0
    } else {
        u64::from(size).wrapping_neg()
    };
    let (arena, header) = (Arena::new(base, bytes.clone()), CmdHdr::get(&bytes));
    let buffer = &mut Buffer::default();
    let decoded =
        Write::new(&arena, base, count.into()).and_then(|mut it| Ok((it.decode(buffer)?, it)));

    assert!(arena.writes.borrow().is_empty());
    // Another thread could change what is read twice. An option may point into its own command.
    let mut reads = arena.reads.borrow().clone();
    reads.drain(
        ..if header.cmd == SET_OPTION {
            reads.len().min(2)
        } else {
            0
        },
    );
    for pair in reads.windows(2) {
        assert!(pair[0].0.saturating_add(pair[0].1 as u64) <= pair[1].0);
    }
    if header.cmd <= WRITE_CM_EVENT && header.cmd != GET_OPTION {
        let refused = matches!(decoded, Err(_) | Ok((Call::On { action: Err(_), .. }, _)));
        tally(format_args!("{}", header.cmd), !refused);
    }
    if let Ok((call, write)) = &decoded {
        assert!(usize::from(count) >= CmdHdr::SIZE + usize::from(header.in_));
        let command = Command(header.cmd, &bytes);
        check_call(call, &command, &header, &arena);
        check_reply(call, write, &command, &header, &arena);
    }
}

fn check_call(call: &Call<'_>, command: &Command<'_>, header: &CmdHdr, arena: &Arena) {
    match *call {
        Call::Create {
            uid,
            space,
            qp_type,
        } => {
            assert_eq!(
                (uid, u64::from(space.0)),
                (command.number("uid"), command.number("ps"))
            );
            let wanted = [
                (0x106, 2),
                (0x111, 4),
                (2, 4),
                (0x13f, command.number("qp_type")),
            ];
            assert!(wanted.contains(&(space.0, qp_type.into())));
        }
        Call::Fetch => assert!(header.cmd == GET_EVENT && header.out >= 324),
        Call::Destroy(id) | Call::Leave(id) | Call::Migrate { id, .. } | Call::On { id, .. } => {
            assert_eq!(u64::from(id), command.number("id"));
        }
    }
    let Call::On {
        action: Ok(action), ..
    } = call
    else {
        return;
    };
    let usable = |address: &Address, field| {
        let room = command.bytes(field).unwrap().len();
        assert!(
            !matches!(address, Address::Other(_)) && Address::size_of(address.family()) <= room
        );
        assert_eq!(*address, command.address(field));
    };
    match *action {
        Action::Bind(address) | Action::Join { group: address, .. } => usable(address, "addr"),
        Action::ResolveAddr { local, remote, .. } => {
            usable(remote, "dst_addr");
            assert_eq!(*local, command.address("src_addr"));
        }
        Action::Connect(offer) | Action::Accept(_, offer) => {
            let given = ConnParam::get(command.bytes("conn_param").unwrap());
            assert_eq!(offer.qp_num, given.qp_num % (1 << 24));
            assert_eq!(offer.qkey, given.qkey);
            check_offer(offer, &given);
            let is_whole =
                usize::from(header.in_) >= fields(header.cmd).iter().map(|it| it.1).sum();
            let ece = command.bytes("ece").filter(|_| is_whole);
            let ece = Ece::get(ece.unwrap_or_default());
            assert_eq!(
                (offer.ece.vendor_id, offer.ece.options),
                (ece.vendor_id, ece.attr_mod)
            );
            assert!(given.valid != 0);
        }
        Action::Reject { reason, data } => {
            let len = command.number("private_data_len") as usize;
            assert!([28, 35].contains(reason));
            assert_eq!(*data, &command.bytes("private_data").unwrap()[..len]);
        }
        Action::InitQpAttr(state) => assert!(*state < 7),
        Action::Post { event, .. } => assert!([18, 19].contains(event)),
        Action::Set(setting) => {
            let value = match command.number("optlen") {
                0 => Vec::new(),
                len => arena.peek(command.number("optval"), len as usize).unwrap(),
            };
            check_setting(setting, &value);
        }
        _ => (),
    }
}

fn check_offer(offer: &rdma_proto::ucma::Offer<'_>, given: &ConnParam) {
    let rdma_proto::ucma::Offer {
        srq,
        responder_resources,
        initiator_depth,
        flow_control,
        retry_count,
        rnr_retry_count,
        ..
    } = *offer;
    let taken = ConnParam {
        srq,
        responder_resources,
        initiator_depth,
        flow_control,
        retry_count,
        rnr_retry_count,
        ..*given
    };
    assert_eq!(taken, *given);
    assert_eq!(
        offer.private_data,
        &given.private_data[..given.private_data_len.into()]
    );
}

fn check_setting(setting: &Setting, value: &[u8]) {
    match *setting {
        Setting::Tos(byte) | Setting::AckTimeout(byte) => assert_eq!(value, [byte]),
        Setting::ReuseAddr(on) | Setting::AfOnly(on) => {
            assert!(value.len() == 4 && on == (value != [0; 4]))
        }
        Setting::CmTimeout(it) => assert_eq!(value, [it.response_timeout, it.retries]),
        Setting::Path(path) => {
            let first = value
                .chunks(72)
                .map(PackedPath::get)
                .find(|it| it.flags == 0x2b);
            assert!(value.len() % 72 == 0 && first == Some(path));
        }
        Setting::PeerTimeout(it) | Setting::Freebind(it) => assert_eq!(value, it.to_ne_bytes()),
        Setting::AltPath(None) => assert!(value.is_empty()),
        Setting::AltPath(Some(path)) => assert_eq!(value[8..], path.path_rec),
    }
}

/// Sends the largest outcome that the call can have. It must stay within the room that was stated.
fn check_reply(
    call: &Call<'_>,
    write: &Write<'_, Arena>,
    command: &Command<'_>,
    header: &CmdHdr,
    arena: &Arena,
) {
    let id = Whereabouts {
        space: PortSpace::TCP,
        ends: Ends {
            local: Address::ANY_V4,
            remote: Address::Ib(Default::default()),
        },
        link: Link::default(),
        placement: Some(Placement {
            guid: Guid(1),
            index: 2,
            port: 3,
            fabric: Some(Fabric::InfiniBand),
        }),
    };
    let sent = match call {
        Call::Fetch => write.send_event(&Delivery::BLANK),
        Call::On {
            action: Ok(Action::InitQpAttr(_)),
            ..
        } => write.send_qp_attr(&Plain::ZERO),
        Call::On {
            action: Ok(Action::Query(query)),
            ..
        } => match query {
            Query::Route => write.send_route(&id, &[PathRec::ZERO; 2]),
            Query::Addresses => write.send_addresses(&id),
            Query::Gids => write.send_gids(&id),
            Query::Paths => write.send_paths(&[[1; 64]; 2]),
            Query::Services => write.send_services(9, &[[1; 176]; 9]),
        },
        Call::On {
            action: Ok(Action::Join { .. }),
            ..
        } => write.send_number(1),
        Call::On { .. } => return,
        _ => write.send_number(1),
    };
    assert!(matches!(sent, Ok(()) | Err(Refusal::Fault)));
    let room = if header.cmd == MIGRATE_ID {
        4
    } else {
        header.out.into()
    };
    let mut written = 0;
    for &(address, len) in &*arena.writes.borrow() {
        assert_eq!(
            Some(address),
            command.number("response").checked_add(written)
        );
        written += len as u64;
    }
    assert!(written <= room);
}

/// Returns a field that is mostly in range. `end` is where the command's pointers are to lead.
fn field(name: &str, size: usize, family: u16, end: usize, rng: &mut Rng) -> Vec<u8> {
    let mut bytes = rng.bytes(size);
    let value = match name {
        "addr" | "src_addr" | "dst_addr" => {
            bytes[..2].copy_from_slice(&family.to_le_bytes());
            return bytes;
        }
        "conn_param" => {
            bytes[size - 1] = (!rng.one_in(4)).into();
            return bytes;
        }
        "addr_size" | "src_size" | "dst_size" => Address::size_of(family) as u64,
        "response" | "optval" => end as u64,
        "reserved" => 0,
        "ps" => rng.pick(&[2, 0x106, 0x111, 0x13f, 0x13f, 0]),
        "reason" => rng.pick(&[0, 28, 35, 8]),
        "qp_state" => rng.below(8),
        "option" => rng.below(5),
        "event" => rng.pick(&[17, 18, 18, 19, 19]),
        "join_flags" => rng.pick(&[0, 0, 1, 1, 2]),
        _ => return bytes,
    };
    value.to_le_bytes()[..size].to_vec()
}

pub(super) fn generate(rng: &mut Rng) -> Vec<u8> {
    let cmd = rng.index(STRUCTURES.len()) as u32;
    let size: usize = fields(cmd).iter().map(|it| it.1).sum();
    let (count, family) = (
        CmdHdr::SIZE + size,
        rng.pick(&[2, 2, 2, 10, 10, 10, 27, 27, 0]),
    );
    let odd = [
        size - 4,
        size.saturating_sub(8),
        size.saturating_sub(9),
        size + 1,
    ];
    let header = CmdHdr {
        cmd: if rng.one_in(64) { 25 } else { cmd },
        in_: odd.get(rng.index(16)).map_or(size, |&it| it) as u16,
        out: rng.pick(&[3, 8, 200, 272, 324, 336, 336, 336, 1000, 1000, u16::MAX]),
    };
    let mut memory = vec![0; CmdHdr::SIZE];
    header.put(&mut memory);
    for &(name, size) in fields(cmd) {
        memory.extend(field(name, size, family, count, rng));
    }
    if cmd == SET_OPTION {
        let options = [
            [0, 0, 1],
            [0, 1, 4],
            [0, 2, 4],
            [0, 3, 1],
            [1, 1, 144],
            [OPTION_EXT, 0, 2],
            [OPTION_EXT, 1, 72],
            [OPTION_EXT, 1, 0],
            [OPTION_EXT, 2, 4],
            [OPTION_EXT, 3, 4],
        ];
        memory.truncate(count - 12);
        memory.extend(rng.pick(&options).into_iter().flat_map(u32::to_le_bytes));
        for _ in 0..2 {
            memory.extend([rng.pick(&[0, 0x2b, 0x2b]), 0, 0, 0]);
            memory.extend(rng.bytes(68));
        }
    }
    if rng.one_in(3) {
        let reach = rng.pick(&[40, usize::MAX]).min(memory.len());
        rng.damage(&mut memory[..reach]);
    }
    let mapped = if rng.one_in(8) {
        rng.index(memory.len())
    } else {
        2048
    };
    let options = if rng.one_in(16) { AT_THE_TOP } else { 0 };
    let [count, mapped] = [count, mapped].map(|it| (it as u16).to_le_bytes());
    [&[options], &count[..], &mapped, &memory].concat()
}
