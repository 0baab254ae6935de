// SPDX-License-Identifier: GPL-2.0

//! Finding out whether a connection's peer has left its address, when another host speaks for it.

use crate::{
    id::{
        Id,
        InputContext,
        Patience, //
    },
    port::{
        Port, //
        INQUIRE,
    }, //
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::Arc,
    workqueue::WorkItem, //
};
use rdma::{
    mad::RecvMad,
    os::{
        hop::{
            Hop,
            HopMemo, //
        },
        workqueue::{
            self,
            Timer,
            WorkQueue, //
        }, //
    },
    proto::{
        ib::{
            Command,
            Excuse,
            Finding,
            Input,
            Inquiry,
            Peer,
            Purpose,
            Timeout, //
        },
        time::{
            Millis,
            TimeCode, //
        },
        wire::{
            CommId,
            Drep,
            Packet, //
        }, //
    }, //
};

const ROUND: Millis = Millis(1000);

/// For the DREQ to a peer that has left all probes unanswered: one wait of a second.
const LAST_CALL: Timeout = Timeout {
    response: TimeCode::new(18),
    retries: 0,
};

struct Case {
    id: Arc<Id>,
    /// The id may be used again meanwhile.
    peer: Peer,
    inquiry: Inquiry,
    /// What to give the id if its peer has gone. With none, it is disconnected as stale.
    message: Option<RecvMad>,
}

/// The memory for an inquiry.
pub(crate) struct InquiryReservation(RBTreeNodeReservation<CommId, Case>);

impl InquiryReservation {
    /// Context: may sleep.
    pub(crate) fn new() -> Result<Self> {
        RBTreeNodeReservation::new(GFP_KERNEL).map(Self)
    }
}

/// Those of the connections that start at one port; there are no more of them than ids.
#[derive(Default)]
pub(crate) struct Inquiries {
    cases: RBTree<CommId, Case>,
    closed: bool,
}

impl InquiryReservation {
    /// Has the connection of `id` ended, by `message` if there is one, should its peer prove to be
    /// gone.
    ///
    /// Context: may sleep.
    pub(crate) fn inquire(self, id: &Arc<Id>, message: Option<RecvMad>) -> Option<()> {
        let (connection, route) = id.paired()?;
        let mut all = route.port().inquiries.lock();
        if let Some(case) = all.cases.get_mut(&id.local_id()) {
            case.message = message.or(case.message.take());
        } else if !all.closed {
            if all.cases.is_empty() {
                workqueue::arm::<_, INQUIRE>(route.port(), ROUND.0);
            }
            let case = Case {
                id: id.clone(),
                peer: connection.peer(),
                inquiry: Inquiry::default(),
                message,
            };
            all.cases.insert(self.0.into_node(id.local_id(), case));
        }
        Some(())
    }
}

impl Case {
    fn end_connection(self) {
        let packet = (self.message.as_ref()).and_then(|it| Packet::parse(it.bytes()).ok());
        let disconnect = Input::Command(Command::SendDreq(&[]));
        let mut context = InputContext {
            received: self.message,
            patience: Patience::Sleeps,
            ..InputContext::default()
        };
        // If these are refused, the connection is ending anyway.
        let _ = self.id.command(Command::SetTimeout(LAST_CALL));
        let _ = (self.id).feed(
            &packet.as_ref().map_or(disconnect, Input::Received),
            &mut context,
        );
    }
}

impl Port {
    /// Ends the inquiry into `id` if `drep`, which comes from its peer's address, answers the
    /// probe.
    ///
    /// Context: may sleep.
    pub(crate) fn take_probe_answer(id: &Id, drep: &Drep) -> bool {
        let probed = id.paired().filter(|it| it.0.is_probe_answered_by(drep));
        probed.is_some_and(|(_, route)| route.port().close_case(id.local_id()).is_some())
    }

    fn close_case(&self, number: CommId) -> Option<Case> {
        self.inquiries.lock().cases.remove(&number)
    }

    /// Makes a round of one inquiry. Returns `None` if that is over with nothing to do.
    fn make_round(&self, id: &Id, peer: Peer) -> Option<()> {
        let (connection, route) = id.paired().filter(|it| it.0.peer() == peer)?;
        let source = route
            .to
            .source()
            .filter(|_| route.port().hardware.is_roce());
        let neighbour = source.is_some_and(|it| {
            it.first_hop(route.to.peer().gid, &HopMemo::default()) == Hop::Direct
        });
        let round = |excuse| {
            let mut all = self.inquiries.lock();
            Some(all.cases.get_mut(&id.local_id())?.inquiry.round(excuse))
        };
        let mut finding = round(match route.port().hardware.is_active() {
            true => neighbour.then_some(Excuse::Neighbour),
            false => Some(Excuse::CannotAsk),
        })?;
        if finding == Finding::Probe {
            let probe = connection.probe().emit();
            if route.send_unasked(&probe, Purpose::First).is_err() {
                finding = round(Some(Excuse::CannotAsk))?;
            }
        }
        match finding {
            Finding::Wait | Finding::Probe => (),
            Finding::Present => return None,
            Finding::Gone => self.close_case(id.local_id())?.end_connection(),
        }
        Some(())
    }

    /// Drops all inquiries, for good, so that no timer holds the port.
    ///
    /// Context: may sleep.
    pub(crate) fn close_inquiries(self: &Arc<Self>) {
        let closed = Inquiries {
            closed: true,
            ..Inquiries::default()
        };
        let dropped = core::mem::replace(&mut *self.inquiries.lock(), closed);
        workqueue::disarm::<_, INQUIRE>(self);
        workqueue::flush::<_, INQUIRE>(self);
        drop(dropped);
    }
}

impl Timer<INQUIRE> for Port {
    fn queue(&self) -> &WorkQueue {
        &self.manager.wire
    }
}

impl WorkItem<INQUIRE> for Port {
    type Pointer = Arc<Self>;

    fn run(port: Arc<Self>) {
        let first_from = |from| {
            let all = port.inquiries.lock();
            let cursor = all.cases.cursor_lower_bound(&CommId(from))?;
            let (_, case) = cursor.current();
            Some((case.id.clone(), case.peer))
        };
        let mut from = Some(0);
        while let Some((id, peer)) = from.and_then(first_from) {
            from = id.local_id().0.checked_add(1);
            if port.make_round(&id, peer).is_none() {
                port.close_case(id.local_id());
            }
            kernel::task::might_sleep();
        }
        let all = port.inquiries.lock();
        if !all.cases.is_empty() {
            workqueue::arm::<_, INQUIRE>(&port, ROUND.0);
        }
    }
}
