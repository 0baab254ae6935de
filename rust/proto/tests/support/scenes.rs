// SPDX-License-Identifier: GPL-2.0

//! The steps that many tests begin with.

use crate::world::*;
use rdma_proto::{
    ib::*,
    time::{
        Millis,
        TimeCode, //
    },
    wire::*, //
};

pub(crate) const MOMENT: Millis = Millis(10);
/// The client's resend interval with the parameters below, which are rdma_cm's on RoCE.
pub(crate) const INTERVAL: Millis = Millis(4608);
pub(crate) const AGES: Millis = Millis(3_600_000);

pub(crate) const RTU: Command<'static> = Command::SendRtu(&[]);
pub(crate) const DREQ: Command<'static> = Command::SendDreq(&[]);
pub(crate) const DESTROY: Command<'static> = Command::Destroy {
    drop_request: false,
    linger: true,
};

fn offer(number: u32, responder_resources: u8, initiator_depth: u8) -> Offer {
    Offer {
        qpn: Qpn::new(number),
        starting_psn: Psn::new(number << 8),
        responder_resources,
        initiator_depth,
        ..Offer::default()
    }
}

/// A path from the LID `from` to the next one up.
pub(crate) fn path(from: u32, packet_life: u8) -> Path {
    Path {
        slid: from,
        dlid: from + 1,
        mtu: 3,
        packet_life: TimeCode::new(packet_life),
        ..Path::default()
    }
}

pub(crate) fn connect(world: &mut World) -> Result<(), Refusal> {
    let params = ReqParam {
        offer: offer(0x11, 8, 16),
        primary: path(1, 16),
        remote_response_timeout: TimeCode::new(20),
        local_response_timeout: TimeCode::new(20),
        max_cm_retries: 15,
        ..ReqParam::default()
    };
    world.call(CLIENT, Command::SendReq(&params, Adapter::default()))
}

pub(crate) fn accept(world: &mut World) -> Result<(), Refusal> {
    let params = RepParam {
        offer: offer(0x22, 4, 2),
        ..RepParam::default()
    };
    world.call(SERVER, Command::SendRep(&params))
}

/// Loses the first `count` messages of one kind.
pub(crate) fn losing(lost: Kind, mut count: usize) -> World {
    World::new(Box::new(move |kind| {
        if kind == lost && count > 0 {
            count -= 1;
            return vec![];
        }
        vec![Millis(1)]
    }))
}

pub(crate) fn perfect() -> World {
    losing(Kind::Req, 0)
}

/// Takes the world as far as the client's RTU, allowing `time` for each message before it.
pub(crate) fn until_rtu(mut world: World, time: Millis) -> World {
    connect(&mut world).unwrap();
    world.run(time);
    accept(&mut world).unwrap();
    world.run(time);
    world.call(CLIENT, RTU).unwrap();
    world
}

pub(crate) fn established(world: World) -> World {
    let mut world = until_rtu(world, MOMENT);
    world.run(MOMENT);
    world
}

pub(crate) fn times_sent(world: &World, kind: Kind) -> Vec<u64> {
    let of_kind = world.sent.iter().filter(|sent| sent.1 == kind);
    of_kind.map(|sent| sent.0 .0).collect()
}
