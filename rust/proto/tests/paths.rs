// SPDX-License-Identifier: GPL-2.0

//! InfiniBand, Omni-Path and RoCE v1 addressing, which soft RoCE cannot exercise.

use rdma_proto::{
    ib::*,
    time::{
        Instant,
        TimeCode, //
    },
    wire::*, //
};

const CLIENT: Gid = Gid([0xc1; 16]);
const SERVER: Gid = Gid([0x5e; 16]);

fn path(kind: PathKind, slid: u32, dlid: u32) -> Path {
    Path {
        kind,
        sgid: CLIENT,
        dgid: SERVER,
        slid,
        dlid,
        pkey: 0xffff,
        sl: 2,
        mtu: 4,
        packet_life: TimeCode::new(16),
        ..Path::default()
    }
}

fn req(primary: Path, alternate: Option<Path>, inbound_lid: Option<u16>) -> Req {
    let connect = ReqParam {
        primary,
        alternate,
        inbound_lid,
        ..ReqParam::default()
    };
    let input = Input::Command(Command::SendReq(&connect, Adapter::default()));
    let (machine, mut mad) = (Machine::new(CommId(1)), [0; MAD_SIZE]);
    let step = machine.plan(input, Instant(0)).unwrap();
    machine.compose(&step, &input, None, &mut mad).unwrap();
    match Packet::parse(&mad).unwrap().message {
        Message::Req(req) => req,
        other => panic!("sent {other:?}"),
    }
}

fn arrival(kind: PathKind, slid: u32) -> Arrival {
    Arrival {
        kind,
        slid,
        dlid_path_bits: 1,
        sl: 9,
        hop_limit: 0,
    }
}

fn reversed(path: Path) -> Path {
    Path {
        sgid: path.dgid,
        dgid: path.sgid,
        slid: path.dlid,
        dlid: path.slid,
        ..path
    }
}

#[test]
fn infiniband_paths_are_turned_around() {
    let (primary, alternate) = (path(PathKind::Ib, 3, 4), path(PathKind::Ib, 5, 6));
    let paths = RequestPaths::new(
        &req(primary, Some(alternate), None),
        &arrival(PathKind::Ib, 3),
    );
    assert_eq!(paths.primary, reversed(primary));
    assert_eq!(paths.alternate, Some(reversed(alternate)));
    assert_eq!(paths.data_lid, Some(3));
}

#[test]
fn routed_request_takes_its_lids_from_the_packet() {
    let routed = Path {
        hop_limit: 8,
        ..path(PathKind::Ib, 3, 4)
    };
    let req = req(routed, None, None);
    assert_eq!(
        (req.primary.local_lid, req.primary.remote_lid),
        (0xffff, 0xffff)
    );
    let paths = RequestPaths::new(&req, &arrival(PathKind::Ib, 77));
    assert_eq!(
        (paths.primary.slid, paths.primary.dlid, paths.primary.sl),
        (1, 77, 9)
    );
    assert_eq!((paths.data_lid, paths.alternate), (Some(77), None));
}

#[test]
fn routed_request_can_name_another_lid_for_data() {
    let routed = Path {
        hop_limit: 8,
        ..path(PathKind::Ib, 3, 4)
    };
    let paths = RequestPaths::new(&req(routed, None, Some(500)), &arrival(PathKind::Ib, 77));
    assert_eq!((paths.primary.dlid, paths.primary.sl), (77, 2));
    assert_eq!(paths.data_lid, Some(500));
}

#[test]
fn extended_lids_travel_in_the_gids() {
    let (primary, alternate) = (
        path(PathKind::Opa, 0x1_0003, 4),
        path(PathKind::Opa, 5, 0xc000),
    );
    let req = req(primary, Some(alternate), None);
    assert_eq!((req.primary.local_lid, req.primary.remote_lid), (0, 0));
    assert_eq!(
        req.primary.local_gid.0[7..],
        [0xc1, 0, 6, 0x6a, 0, 0, 1, 0, 3]
    );

    let paths = RequestPaths::new(&req, &arrival(PathKind::Opa, 0x1_0003));
    let lids = |path: Path| (path.kind, path.slid, path.dlid);
    assert_eq!(lids(paths.primary), (PathKind::Opa, 4, 0x1_0003));
    assert_eq!(paths.alternate.map(lids), Some((PathKind::Opa, 0xc000, 5)));
}

#[test]
fn small_omni_path_lids_are_plain_infiniband() {
    let req = req(path(PathKind::Opa, 3, 0xbfff), None, None);
    let paths = RequestPaths::new(&req, &arrival(PathKind::Opa, 3));
    assert_eq!(paths.primary, reversed(path(PathKind::Ib, 3, 0xbfff)));
}

#[test]
fn roce_follows_the_receiving_gid_and_has_no_lids() {
    for kind in [PathKind::RoceV1, PathKind::RoceV2] {
        let req = req(path(PathKind::RoceV2, 0, 0), None, None);
        let paths = RequestPaths::new(&req, &arrival(kind, 12));
        assert_eq!(
            (paths.primary, paths.data_lid),
            (reversed(path(kind, 0, 0)), None)
        );
    }
}
