// SPDX-License-Identifier: GPL-2.0

//! The ucm events that no guest can raise, paths that none can take, and sets of services.

#[path = "../fuzz/properties/arena.rs"]
mod arena;

use arena::Arena;
use rdma_proto::{
    ib::{
        Info,
        Path,
        PathKind,
        Services, //
    },
    uapi::{
        shared::PathRec,
        Be,
        Plain, //
    },
    ucm::{
        abi::v5,
        policy,
        write::Write,
        *, //
    },
    wire::{
        Gid,
        ServiceId, //
    },
};

impl Arena {
    fn put(&self, address: usize, value: &impl Plain) {
        value.put(&mut self.bytes.borrow_mut()[address..]);
    }

    fn get<T: Plain>(&self, address: usize) -> T {
        T::get(&self.bytes.borrow()[address..])
    }

    fn write_command<T: Plain>(&self, cmd: u32, command: &T) -> Write<'_, Self> {
        let (in_, out) = (T::SIZE as u16, 192);
        self.put(0, &v5::CmdHdr { cmd, in_, out });
        self.put(8, command);
        Write::new(self, 0, 8 + T::SIZE).unwrap()
    }
}

fn path(dlid: u16) -> PathRec {
    PathRec {
        dlid: Be(dlid),
        mtu: 4,
        pkey: Be(0xffff),
        ..Plain::ZERO
    }
}

#[test]
fn ucm_events_of_alternate_paths() {
    let arena = Arena::new(0, vec![0; 4096]);
    let fetch = |delivery: Delivery| {
        let room = v5::EventGet {
            response: 1000,
            data: 2000,
            info: 3000,
            data_len: 255,
            info_len: 255,
            ..Plain::ZERO
        };
        let mut write = arena.write_command(v5::EVENT, &room);
        write.decode().unwrap();
        write.send(Outcome::Fetched(&delivery)).unwrap();
        arena.get::<v5::EventResp>(1000)
    };

    let lap = fetch(Delivery::of_event(1, 2, &Event::Lap(path(5), [9; 168])));
    assert_eq!((lap.event, lap.present), (13, 0x9));
    assert_eq!(v5::LapEventResp::get(&lap.u).path, path(5));
    assert_eq!(arena.get::<[u8; 2]>(2167), [9, 0]);

    let info = Info::new(b"why").unwrap();
    let apr = fetch(Delivery::of_event(1, 2, &Event::Apr(8, info, [0; 148])));
    assert_eq!((apr.event, apr.present, u32::get(&apr.u)), (14, 0x3, 8));
    assert_eq!(&arena.get::<[u8; 4]>(3000), b"why\0");

    let params = v5::ReqEventResp {
        primary_path: path(1),
        alternate_path: path(2),
        ..Plain::ZERO
    };
    let request = Request::Connect {
        service_id: ServiceId(1),
        params,
        has_alternate: true,
        data: [0; 92],
    };
    let req = fetch(Delivery::of_request(1, 2, 3, &request));
    assert_eq!((req.present, Plain::get(&req.u)), (0xd, params));
}

#[test]
fn gids_carry_the_lids_that_do_not_fit() {
    let carrier = |lid: u32| Gid(((0xfe80 << 112) | (0x66a << 40) | u128::from(lid)).to_be_bytes());
    let addressed = |slid, dlid, kind| {
        let path = Path {
            sgid: carrier(7),
            dgid: carrier(0x1_0002),
            slid,
            dlid,
            ..Path::default()
        };
        let path = path.starting_at(kind);
        (path.slid, path.dlid, path.kind)
    };
    assert_eq!(addressed(0, 0, PathKind::Ib), (7, 0x1_0002, PathKind::Opa));
    assert_eq!(addressed(7, 0, PathKind::Ib), (7, 0x1_0002, PathKind::Opa));
    // A GUID or an IPv6 address may only look like a carrier.
    assert_eq!(addressed(1, 2, PathKind::Ib), (1, 2, PathKind::Ib));
    assert_eq!(addressed(0, 0, PathKind::RoceV2), (0, 0, PathKind::RoceV2));
}

#[test]
fn services_overlap_if_they_share_an_id() {
    let sets = || (0..16).flat_map(|id| (0..16).map(move |mask| (id, !15 | mask)));
    let members = |(id, mask): (u64, u64)| (0..16).filter(move |it| it & mask == id & mask);
    let services = |(id, mask)| Services::masked(ServiceId(id), mask);
    for one in sets() {
        assert_eq!(Some(services(one).first().0), members(one).min());
        assert_eq!(Some(services(one).last().0), members(one).max());
        for other in sets() {
            let shared = members(one).any(|id| members(other).any(|it| it == id));
            assert_eq!(services(one).overlaps(services(other)), shared);
        }
    }
    assert!(policy::is_reserved(Services::ALL));
}
