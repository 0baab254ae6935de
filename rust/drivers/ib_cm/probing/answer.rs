// SPDX-License-Identifier: GPL-2.0

//! Answering the probes of our stacks. Context: may sleep.
//!
//! Any other manager's get what every DREQ for no connection does.

use crate::{
    abi::parameters,
    counters::Probing,
    port::Port,
    route::Route,
    sender::Source,
    way_back::WayBack, //
};
use kernel::sync::Arc;
use rdma::{
    gid,
    mad::RecvMad,
    os::hop,
    proto::{
        ib::Purpose,
        liveness::{
            Digests,
            Pair,
            Probe, //
        },
        wire::{
            Mad,
            Packet,
            MAD_SIZE, //
        }, //
    }, //
};

fn read<'a>(packet: &Packet, mad: &'a RecvMad) -> Option<Probe<'a>> {
    Probe::read(packet, mad.bytes()).filter(|_| parameters::probe_peers() != 0)
}

/// Answers along the route of the connection that the probe goes with, so that nobody is looked
/// for.
#[inline(never)]
pub(super) fn answer_at_once(port: &Port, packet: &Packet, mad: &RecvMad) -> Option<()> {
    let (probe, source) = (read(packet, mad)?, Source::new(port.hardware(), mad));
    let (id, peer) = (probe.sample().remote, probe.sample().local);
    let id = port.manager().tables.lock().get(id)?;
    let (primary, back) = (id.route_with(peer, None)?, id.route_back_to(&source)?);
    (primary.peer().lock().roll(primary.near()))
        .into_iter()
        .for_each(|it| it.vigil.heard());
    if probe.is_timed() || !back.would_crowd_neighbours() {
        let answer = &mut [0; MAD_SIZE];
        write(port, &probe, Some(&primary), answer);
        let _counts_as_lost = back.send_unasked(answer, Purpose::First);
    }
    Some(())
}

/// Answers by the way back to the sender, and returns true, if the datagram is a probe.
#[inline(never)]
pub(crate) fn answer_from_backlog(
    port: &Arc<Port>,
    packet: &Packet,
    mad: &RecvMad,
    back: &mut WayBack,
) -> bool {
    let Some(probe) = read(packet, mad) else {
        return false;
    };
    let sender = mad.addresses().filter(|_| port.hardware().is_roce());
    if probe.is_timed() || !sender.is_some_and(|(it, _)| hop::are_neighbours_scarce(gid::ip_of(it)))
    {
        let (sample, answer) = (probe.sample(), &mut [0; MAD_SIZE]);
        let id = port.manager().tables.lock().get(sample.remote);
        write(
            port,
            &probe,
            id.and_then(|it| it.route_with(sample.local, None))
                .as_deref(),
            answer,
        );
        back.answer(port, mad, answer, Purpose::First);
    }
    true
}

/// `primary` is the route of the connection that the probe goes with, if we have that.
#[inline(never)]
fn write(port: &Port, probe: &Probe<'_>, primary: Option<&Route>, answer: &mut Mad) {
    let differences = |theirs: &Digests| {
        let compare = |route: &Route| {
            Some(theirs.differences(route.peer().lock().roll(route.near())?.census.digests()))
        };
        primary
            .and_then(compare)
            .unwrap_or_else(|| theirs.differences(&Digests::default()))
    };
    let has = |pair: Pair| {
        let id = port.manager().tables.lock().get(pair.remote);
        id.is_some_and(|it| it.has_peer(pair.local))
    };
    probe.answer(port.hardware().device().guid(), differences, has, answer);
    port.counters().count_probing(Probing::Received);
}
