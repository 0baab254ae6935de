// SPDX-License-Identifier: GPL-2.0

//! What consumers say. Every QP and path has numbers of its own, so that no mix-up goes unseen.

use super::{
    bounds::{
        Bounds,
        Pacing, //
    },
    host::Host,
    witness::Id,
    Side, //
};
use rdma_proto::{
    ib::*,
    pacing::Timing,
    time::TimeCode,
    wire::*, //
};
use rdma_sim::Way;

/// A consumer's call. It may be made in any state, whatever events the consumer has seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Call {
    Connect,
    Accept,
    Confirm,
    Reject,
    Disconnect,
    ConfirmDisconnect,
    PrepareMra,
    SendMra,
    Load,
    TakePath,
    RefusePath,
    Resolve,
    AnswerResolve,
    Establish,
    Migrate,
    SetTimeout,
    Destroy,
    /// A handler returns `ENOMEM`.
    DropRequest,
    /// There are too many orphans for another.
    DestroyAtOnce,
}

/// Path 0 is a REQ's primary path, and path 1 its alternate.
pub(super) fn path(from: Side, number: u8) -> Path {
    let lid = |side: Side| 2 * u32::from(number) + 1 + side as u32;
    Path {
        slid: lid(from),
        dlid: lid(from.other()),
        mtu: 3,
        packet_life: TimeCode::new(8 + number),
        ..Path::default()
    }
}

impl Host {
    /// Returns the QP that `id` would connect or accept with.
    pub(super) fn offer(&self, bounds: &Bounds, id: &Id, call: Call) -> Offer {
        let number = match call {
            Call::Connect => 0x08 + self.requests,
            _ => id.local_id().0.to_le_bytes()[0],
        };
        let on_side = |number: u8| number + 0x10 * (1 + self.side as u8);
        Offer {
            qpn: Qpn::new(on_side(if bounds.one_qp { 0 } else { number }).into()),
            starting_psn: Psn::new(u32::from(on_side(number)) << 8),
            responder_resources: on_side(number),
            initiator_depth: on_side(number) + 0x40,
            ..Offer::default()
        }
    }

    /// Returns the path that `id` would load: the first again after a migration, or else a new one.
    fn proposal(&self, id: &Id) -> Path {
        let first = path(self.side, 0);
        if id.routes.primary != Way::of(&first) && id.routes.alternate.is_none() {
            return first;
        }
        path(self.side, 2 + 2 * self.laps + self.side as u8)
    }

    /// Hands `use_it` the command for a call on `id`.
    pub(super) fn with_command<T>(
        &self,
        bounds: &Bounds,
        id: &Id,
        call: Call,
        use_it: impl FnOnce(Command<'_>) -> T,
    ) -> T {
        // Long enough for a request to give up its slot before it is resent, or else 8 ms.
        let timeout = TimeCode::new(match bounds.pacing {
            Pacing::Window => 21,
            Pacing::Fixed | Pacing::Early => 11,
        });
        let outcome = |status| AprParam {
            status,
            ..AprParam::default()
        };
        let destroy = |drop_request, linger| Command::Destroy {
            drop_request,
            linger,
        };
        match call {
            Call::Connect => use_it(Command::SendReq(
                &ReqParam {
                    transport: bounds.transport,
                    offer: self.offer(bounds, id, call),
                    primary: path(self.side, 0),
                    alternate: (bounds.failovers > 0).then(|| path(self.side, 1)),
                    remote_response_timeout: timeout,
                    local_response_timeout: timeout,
                    max_cm_retries: bounds.retries,
                    ..ReqParam::default()
                },
                self.sim.adapter(),
            )),
            Call::Accept => use_it(Command::SendRep(&RepParam {
                offer: self.offer(bounds, id, call),
                ..RepParam::default()
            })),
            Call::Confirm => use_it(Command::SendRtu(&[1; 224])),
            Call::Reject => use_it(Command::SendRej(&RejParam::new(
                RejectReason::CONSUMER_DEFINED,
                &[],
            ))),
            Call::Disconnect => use_it(Command::SendDreq(&[])),
            Call::ConfirmDisconnect => use_it(Command::SendDrep(&[])),
            Call::PrepareMra => use_it(Command::PrepareMra),
            Call::SendMra => use_it(Command::SendMra(&MraParam {
                service_timeout: TimeCode::new(12),
                ..MraParam::default()
            })),
            Call::Load => use_it(Command::SendLap(&LapParam {
                path: self.proposal(id),
                ..LapParam::default()
            })),
            Call::TakePath => use_it(Command::SendApr(&outcome(AprStatus::SUCCESS))),
            Call::RefusePath => use_it(Command::SendApr(&outcome(AprStatus::REJECT))),
            Call::Resolve => use_it(Command::SendSidrReq(
                &SidrReqParam {
                    timing: Timing {
                        interval: timeout.millis(),
                        retries: bounds.retries,
                    },
                    ..SidrReqParam::default()
                },
                self.sim.adapter(),
            )),
            Call::AnswerResolve => use_it(Command::SendSidrRep(&SidrRepParam::default())),
            Call::Establish => use_it(Command::Establish),
            Call::Migrate => use_it(Command::Migrate),
            Call::SetTimeout => use_it(Command::SetTimeout(Timeout {
                response: TimeCode::new(9),
                retries: 0,
            })),
            Call::Destroy => use_it(destroy(false, true)),
            Call::DropRequest => use_it(destroy(true, true)),
            Call::DestroyAtOnce => use_it(destroy(false, false)),
        }
    }
}
