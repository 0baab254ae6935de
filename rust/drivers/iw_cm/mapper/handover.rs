// SPDX-License-Identifier: GPL-2.0

//! Telling a daemon that has just started which ports to take over. Context: may sleep.
//!
//! It reads nothing while its request is being handled. So only the first datagrams are sent then,
//! and a work item sends the others as the daemon makes room.

use super::{
    complain, //
    Inner,
};
use crate::manager::{
    Manager, //
    HANDOVER,
};
use kernel::{
    prelude::*,
    sync::Arc,
    workqueue::WorkItem, //
};
use rdma::{
    netlink::{
        self,
        Destination, //
    },
    proto::iw::mapper::{
        Daemon,
        Request, //
    }, //
};

/// So many datagrams fit a socket's default buffer.
const AT_ONCE: usize = 20;

/// What is left to send.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Handover {
    daemon: Daemon,
    /// The keys of the records. Later ones are made by this daemon.
    next: u64,
    end: u64,
    sent: u32,
}

impl Inner {
    /// Returns whether there is more for the work item to send.
    pub(super) fn begin_handover(&mut self, daemon: Daemon) -> bool {
        self.handover = (!self.records.is_empty()).then_some(Handover {
            daemon,
            next: 0,
            end: self.next_key,
            sent: 0,
        });
        for _ in 0..AT_ONCE {
            let Some(Ok((datagram, rest))) = self.handover.map(|it| self.next_datagram(it)) else {
                break;
            };
            if netlink::send(Destination::Socket(daemon.port), &datagram).is_err() {
                break;
            }
            self.handover = rest;
        }
        self.handover.is_some()
    }

    /// Returns a batch of records or else their count, and what is left after that.
    fn next_datagram(&mut self, handover: Handover) -> Result<(KVec<u8>, Option<Handover>)> {
        let (mut datagram, mut rest) = (KVec::new(), handover);
        let mut records = core::iter::from_fn(|| {
            let cursor = self.records.cursor_lower_bound(&rest.next)?;
            let (key, record) = Some(cursor.current()).filter(|it| *it.0 < rest.end)?;
            (rest.next, rest.sent) = (key.saturating_add(1), rest.sent.saturating_add(1));
            Some(*record)
        });
        for message in Request::batch(&mut records, handover.daemon.version) {
            datagram.extend_from_slice(message.as_bytes(), GFP_KERNEL)?;
        }
        if rest != handover {
            return Ok((datagram, Some(rest)));
        }
        let count = Request::count(rest.sent, self.next_stamp());
        datagram.clear();
        datagram.extend_from_slice(count.as_bytes(), GFP_KERNEL)?;
        Ok((datagram, None))
    }
}

impl WorkItem<HANDOVER> for Manager {
    type Pointer = Arc<Self>;

    fn run(manager: Arc<Self>) {
        let mapper = &manager.mapper;
        loop {
            let _sending = mapper.handing_over.lock();
            let mut inner = mapper.inner.lock();
            let Some(handover) = inner.handover else {
                return;
            };
            let next = inner.next_datagram(handover);
            drop(inner);
            let to = Destination::SlowSocket(handover.daemon.port);
            let rest =
                next.and_then(|(datagram, rest)| netlink::send(to, &datagram).map(|()| rest));
            let mut inner = mapper.inner.lock();
            // Another daemon may have begun meanwhile.
            if inner.handover == Some(handover) {
                inner.handover = rest.unwrap_or_else(|error| {
                    complain(fmt!("was not sent all mappings: {error:?}"));
                    None
                });
            }
        }
    }
}
