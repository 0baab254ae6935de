// SPDX-License-Identifier: GPL-2.0

//! Asking a peer whether it still has a connection.
//!
//! There is no vigil here: a probe may go at any time, and every answer is believed.

use crate::{
    Datagram,
    Effect,
    Host, //
};
use rdma_proto::{
    ib::{
        Input,
        Loss, //
    },
    liveness::*,
    time::Instant,
    wire::{
        CommId,
        MAD_SIZE, //
    }, //
};

impl<N: Clone + Default> Host<N> {
    /// Returns the probe that asks for the connection of `id`, if that is one to ask for.
    pub fn probe(&self, id: CommId) -> Option<Datagram> {
        let connection = self.id(id).connection();
        let member = connection.member(false, PeerTimeout::NONE);
        (connection.is_watched() && member.is_compared).then(|| {
            let order = Order {
                task: Task::Audit(Buckets::ALL, 0),
                nonce: 0,
                attempt: 0,
                is_timed: false,
            };
            let (mut pairs, mut mad) = (Pairs::default(), [0; MAD_SIZE]);
            pairs.push(member.pair);
            Question::Audit(&pairs).write(member.pair, &order, &mut mad);
            Datagram::new(&mad, self.address, 0)
        })
    }

    /// Returns what `datagram` would do, if it is a probe or the answer to one.
    pub(crate) fn foresee_probing(&self, datagram: &Datagram, now: Instant) -> Option<Effect> {
        if let Some(probe) = Probe::read(&datagram.packet, &datagram.mad) {
            let has = |pair: Pair| {
                self.get(pair.remote)
                    .is_some_and(|it| it.connection().has_peer(pair.local))
            };
            let mut mad = [0; MAD_SIZE];
            probe.answer(self.adapter().guid, |_| Buckets::ALL, has, &mut mad);
            return Some(Effect::Answer(Some(Datagram::new(&mad, self.address, 0))));
        }
        let ends = |pair: &Pair| {
            let input = Input::Lost(Loss::Forgotten, pair.remote);
            self.get(pair.local)
                .is_some_and(|it| it.machine.plan(input, now).is_ok())
        };
        let answer = Answer::read(&datagram.packet, &datagram.mad)?;
        Some(
            answer
                .forgotten()
                .map(|it| it.0)
                .find(ends)
                .map_or(Effect::Answer(None), Effect::Lose),
        )
    }
}
