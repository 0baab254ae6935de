// SPDX-License-Identifier: GPL-2.0

//! Probing the peers of established connections; [`rdma::proto::liveness`] has the rules.

mod answer;
mod ask;

pub(crate) use answer::answer_from_backlog;
pub(crate) use ask::keep_vigils;

use crate::port::Port;
use rdma::{
    mad::RecvMad,
    proto::{
        liveness::{
            Answer,
            PROBER, //
        },
        wire::{
            Dreq,
            Message,
            Packet, //
        }, //
    }, //
};

/// Deals with a probe's answer, or with a probe whose way back is at hand. Returns whether it has.
///
/// Neither waits in the backlog, where a busy host would seem silent.
///
/// Context: may sleep.
#[inline]
pub(crate) fn intercept(port: &Port, packet: &Packet, mad: &RecvMad) -> bool {
    match packet.message {
        Message::Dreq(Dreq {
            local_id: PROBER, ..
        }) => answer::answer_at_once(port, packet, mad).is_some(),
        _ => Answer::read(packet, mad.bytes())
            .map(|it| ask::take_answer(port, &it, mad))
            .is_some(),
    }
}
