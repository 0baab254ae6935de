// SPDX-License-Identifier: GPL-2.0

//! The send of a step: its slot in the window, its address handle, its buffer and its bytes.

use super::{
    Id,
    Inner, //
};
use crate::{
    abi::trace,
    peer::{
        Handle,
        Locked, //
    },
    port::{
        Port,
        CM_QPN, //
    },
    route::{
        Opening,
        Route, //
    },
};
use kernel::{
    alloc::flags::__GFP_NOWARN,
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    },
};
use rdma::{
    mad::SendBuf,
    os::hop::Hop,
    proto::{
        ib::{
            Input,
            Outgoing,
            Purpose,
            Step, //
        },
        time::Instant,
        wire::{
            Kind,
            Mad, //
        }, //
    }, //
};

/// What a send needs that cannot be had under a lock, since handles and routes are not irq-safe.
///
/// It may be dropped in any context.
pub(super) struct Provisions {
    route: Arc<Route>,
    /// `EAGAIN` until one has been found or made.
    handle: Result<Handle>,
    flow_label: u32,
    /// Whether the handle is one that others could use too.
    is_common: bool,
    hop: Hop,
}

impl Provisions {
    /// Context: atomic unless `may_sleep`; with no id locked.
    #[inline(never)]
    pub(super) fn fetch(&mut self, may_sleep: bool) {
        if self.handle.is_err() {
            self.handle = self.route.new_handle(self.flow_label, may_sleep);
        }
        self.hop = self.route.first_hop();
    }
}

/// Why a step cannot be made.
pub(super) enum Hitch {
    /// Nothing has changed. It is to be planned anew once the provisions have been fetched.
    Unprovided,
    /// Nothing has changed.
    Cancelled(Error),
    /// The send has failed, but the step is to be committed.
    Lost(Error),
}

/// A step that has a datagram, on its way out.
pub(super) struct Sending<'a> {
    pub(super) id: &'a Arc<Id>,
    pub(super) step: &'a mut Step,
    pub(super) input: &'a Input<'a>,
    /// The routes, if the step opens an exchange.
    pub(super) opening: Option<&'a Opening>,
    pub(super) provisions: &'a mut Option<Provisions>,
    pub(super) now: Instant,
}

impl Id {
    /// Returns whether a datagram that awaits its answer has yet to leave.
    ///
    /// Context: any.
    pub(super) fn is_sending(&self) -> bool {
        self.handle.under_way.load(Relaxed) != 0
    }

    /// Context: any.
    pub(crate) fn datagram_has_left(&self) {
        self.handle.under_way.fetch_sub(1, Relaxed);
    }
}

/// Context: atomic; any, for a step that sends nothing.
impl Sending<'_> {
    /// Sends the datagram or has it wait for a slot, and keeps it if the step says so.
    pub(super) fn perform(mut self, inner: &mut Inner) -> Result<(), Hitch> {
        let kept = self.write_to_keep(inner)?;
        let sent = match self.send(inner, kept.as_deref()) {
            Ok(Err(ENOMEM)) if self.step.is_worth_resending() => Ok(()),
            Ok(Err(error)) if self.step.go_on_unsent(self.now) => Err(Hitch::Lost(error)),
            Ok(sent) => sent.map_err(Hitch::Cancelled),
            Err(hitch) => Err(hitch),
        };
        let is_made = matches!(sent, Ok(()) | Err(Hitch::Lost(_)));
        if kept.is_some() && (is_made || inner.kept.is_none()) {
            inner.kept = kept;
        }
        sent
    }

    /// Returns the datagram, if it is to be kept.
    #[inline(never)]
    fn write_to_keep(&mut self, inner: &mut Inner) -> Result<Option<KBox<Mad>>, Hitch> {
        if !self.step.keeps() {
            return Ok(None);
        }
        // What it has stays while the step may yet come to nothing.
        let room = inner
            .kept
            .take_if(|_| !inner.machine.connection().needs_kept());
        let Some(mut mad) = room
            .or_else(|| KBox::<Mad>::init(pin_init::init_zeroed(), GFP_ATOMIC | __GFP_NOWARN).ok())
        else {
            return (self.step.forgo_keeping())
                .then_some(None)
                .ok_or(Hitch::Cancelled(ENOMEM));
        };
        inner.machine.compose(self.step, self.input, None, &mut mad);
        Ok(Some(mad))
    }

    fn send(&mut self, inner: &mut Inner, written: Option<&Mad>) -> Result<Result, Hitch> {
        let Some(outgoing) = self.step.outgoing() else {
            return Ok(Ok(()));
        };
        let (route, flow_label) = match (self.opening, &inner.routes) {
            (Some(Opening(routes, flow_label)), _) => (&*routes.primary, *flow_label),
            (None, Some(routes)) => (&*routes.primary, inner.flow_label),
            (None, None) => return Ok(Err(EINVAL)),
        };
        // An id has only one copy of a message under way.
        let is_skipped = outgoing.purpose == Purpose::Resend && self.id.is_sending();
        // Only the peer's work can follow an address that has come back.
        let is_put_off = outgoing.kind == Kind::Dreq
            && self.step.errand().is_some()
            && inner.is_adrift()
            && route.address_now().is_some();
        let (qpn, mut peer) = (self.id.handle.remote_cm_qpn(), route.peer().lock());
        self.provisions.take_if(|it| !Arc::ptr_eq(&it.route, route));
        if !is_skipped && !is_put_off && self.provisions.is_none() {
            // What was lost may have been lost for its flow label, so a resend takes its own.
            let is_common = qpn == CM_QPN
                && (outgoing.purpose != Purpose::Resend || flow_label == route.to.flow_label());
            let handle = peer.handle_of(route).filter(|_| is_common);
            if handle.is_none() || !route.is_known_to_be_clear() {
                *self.provisions = Some(Provisions {
                    route: route.clone(),
                    handle: handle
                        .filter(|_| !route.to.is_source_removed())
                        .cloned()
                        .ok_or(EAGAIN),
                    flow_label: if is_common {
                        route.to.flow_label()
                    } else {
                        flow_label
                    },
                    is_common,
                    hop: Hop::Unresolved,
                });
                return Err(Hitch::Unprovided);
            }
        }
        if let Some(errand) = self.step.errand() {
            if let Some(former) = inner.place.take() {
                peer.leave_window(former, None);
            }
            self.id.leave_roll(inner, &mut peer);
            peer.set_timer(self.id, None, self.now);
            (inner.armed, inner.enrolled) = (None, None);
            inner.place = peer.enter_window(self.id, errand, self.now);
            if inner.place.is_some_and(|it| it.ticket.is_some()) {
                self.step.hold();
            } else if is_put_off {
                self.step.hold();
                peer.set_timer(self.id, Some(Instant(0)), self.now);
            }
        }
        let provided = self.provisions.take();
        if let Some(Provisions {
            handle: Ok(handle),
            is_common: true,
            ..
        }) = &provided
        {
            peer.keep(handle, self.now);
        }
        if outgoing.purpose == Purpose::Resend {
            peer.prolong(self.now);
        }
        if is_skipped {
            self.step.skip_resend();
        }
        if self.step.outgoing().is_none() {
            return Ok(Ok(()));
        }
        let sent = buffer(&mut peer, route, provided, qpn).and_then(|(mut buffer, hop)| {
            match written {
                Some(mad) => *buffer.bytes_mut() = *mad,
                None => (inner.machine.compose(
                    self.step,
                    self.input,
                    inner.kept.as_deref(),
                    buffer.bytes_mut(),
                ))
                .ok_or(EINVAL)?,
            }
            self.post(&mut peer, buffer, hop, outgoing)
        });
        match sent {
            Ok(()) => inner.record.count(outgoing.purpose),
            // The place is at a peer that the id will not have.
            Err(_) if self.opening.is_some() => inner
                .place
                .take()
                .into_iter()
                .for_each(|it| peer.leave_window(it, None)),
            Err(_) => (),
        }
        Ok(sent)
    }

    fn post(
        &self,
        peer: &mut Locked<'_>,
        mut buffer: SendBuf<Port>,
        hop: Hop,
        outgoing: Outgoing,
    ) -> Result {
        if self.step.next().awaits_answer() {
            self.id.handle.under_way.add(1, Relaxed);
            *buffer.sender() = Some(self.id.clone());
        }
        buffer.set_repeat(outgoing.purpose == Purpose::Resend);
        trace::sending(&self.id.handle, outgoing, buffer.bytes());
        peer.post(buffer, hop)
    }
}

/// Returns a buffer for the peer's manager at `qpn`, and where it would go first.
#[inline(never)]
fn buffer(
    peer: &mut Locked<'_>,
    route: &Arc<Route>,
    provided: Option<Provisions>,
    qpn: u32,
) -> Result<(SendBuf<Port>, Hop)> {
    let Some(Provisions { handle, hop, .. }) = provided else {
        return Ok((peer.buffer_for(route)?, Hop::Direct));
    };
    let ah = handle?.ah;
    match peer.handle_of(route).is_some_and(|it| it.ah.is(&ah)) {
        true => Ok((peer.buffer_for(route)?, hop)),
        false => Ok((route.new_buffer(ah, qpn)?, hop)),
    }
}
