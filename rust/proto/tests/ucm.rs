// SPDX-License-Identifier: GPL-2.0

//! The ucm decoders on any bytes, the events that no guest can raise, and sets of services.

#[path = "support/rng.rs"]
mod rng;

use rdma_proto::{
    ib::{
        Info,
        Services, //
    },
    ucm::{
        abi::{
            ioctl,
            shared::PathRec,
            v5,
            Be,
            Plain, //
        },
        ioctl::Ioctl,
        policy,
        write::Write,
        *,
    },
    wire::ServiceId,
};
use rng::Rng;
use std::cell::RefCell;

const SIZE: usize = 8192;

/// An address space that ends at [`SIZE`].
struct Arena(RefCell<Vec<u8>>);

impl Arena {
    fn new() -> Self {
        Self(RefCell::new(vec![0; SIZE]))
    }

    fn put(&self, address: usize, value: &impl Plain) {
        value.put(&mut self.0.borrow_mut()[address..]);
    }

    fn get<T: Plain>(&self, address: usize) -> T {
        T::get(&self.0.borrow()[address..])
    }

    fn range(address: u64, len: usize) -> Result<std::ops::Range<usize>, Refusal> {
        let end = address.checked_add(len as u64).ok_or(Refusal::Fault)?;
        (end <= SIZE as u64)
            .then_some(address as usize..end as usize)
            .ok_or(Refusal::Fault)
    }

    fn write_command<T: Plain>(&self, cmd: u32, command: &T) -> Write<'_, Self> {
        let (in_, out) = (T::SIZE as u16, 192);
        self.put(0, &v5::CmdHdr { cmd, in_, out });
        self.put(8, command);
        Write::new(self, 0, 8 + T::SIZE).unwrap()
    }
}

impl Memory for Arena {
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Refusal> {
        bytes.copy_from_slice(&self.0.borrow()[Self::range(address, bytes.len())?]);
        Ok(())
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Refusal> {
        self.0.borrow_mut()[Self::range(address, bytes.len())?].copy_from_slice(bytes);
        Ok(())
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
fn ucm_decoders_take_any_bytes() {
    let (arena, mut rng) = (Arena::new(), Rng(4));
    let mut accepted = [[0; 20]; 2];
    for _ in 0..200_000 {
        // Mostly zeros and small numbers, or nothing would get past the first check.
        let mut bytes = [0; 600];
        for _ in 0..rng.below(12) {
            let bound = [4, 256][rng.below(2) as usize];
            bytes[rng.below(112) as usize] = rng.below(bound) as u8;
        }
        arena.put(0, &bytes);
        let number = rng.below(20) as u32;
        let by_write = rng.below(2) == 0;
        let address = [0, 0, 0, SIZE as u64 - 8, u64::MAX - 3][rng.below(5) as usize];
        let call = if by_write {
            let (in_, out) = (rng.below(100) as u16, rng.below(400) as u16);
            let cmd = number;
            arena.put(0, &v5::CmdHdr { cmd, in_, out });
            Write::new(&arena, address, rng.below(200) as usize).and_then(|mut it| it.decode())
        } else {
            arena.put(0, &(rng.below(600) as u32));
            Ioctl::new(&arena, address).decode(ioctl::FIRST_NUMBER + number)
        };
        accepted[usize::from(by_write)][number as usize] += u32::from(call.is_ok());
    }
    for (counts, commands) in accepted.iter().zip([19, 18]) {
        let known: Vec<_> = (0..20).filter(|&number| counts[number] > 0).collect();
        assert_eq!(known, Vec::from_iter(0..commands));
    }
}

#[test]
fn ucm_interfaces_agree_on_an_alternate_path() {
    let arena = Arena::new();
    let decode = |alternate: PathRec| {
        arena.put(1000, &path(1));
        arena.put(2000, &alternate);
        let old = v5::Req {
            id: 7,
            qp_type: 2,
            primary_path: 1000,
            alternate_path: 2000,
            ..Plain::ZERO
        };
        let by_write = arena.write_command(v5::SEND_REQ, &old).decode();
        let new = ioctl::Req {
            size: ioctl::Req::SIZE as u32,
            flags: ioctl::REQ_ALTERNATE_PATH,
            id: 7,
            qp_type: 2,
            primary_path: path(1),
            alternate_path: alternate,
            ..Plain::ZERO
        };
        arena.put(0, &new);
        let by_ioctl = Ioctl::new(&arena, 0).decode(ioctl::FIRST_NUMBER + v5::SEND_REQ);
        assert_eq!(by_write, by_ioctl);
        match by_ioctl {
            Ok(Call::On { id: 7, action }) => action,
            other => panic!("{other:?}"),
        }
    };
    let Ok(Action::Connect(connect)) = decode(path(2)) else {
        panic!("refused");
    };
    assert_eq!(connect.alternate.map(|path| path.dlid), Some(2));
    let (mtu, pkey) = (3, Be(0x7fff));
    assert_eq!(decode(PathRec { mtu, ..path(2) }), Err(Refusal::Invalid));
    assert_eq!(decode(PathRec { pkey, ..path(2) }), Err(Refusal::Invalid));
}

#[test]
fn ucm_events_of_alternate_paths() {
    let arena = Arena::new();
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
