// SPDX-License-Identifier: GPL-2.0

//! What the client knows of the daemon, and has told it. Context: may sleep.

use super::callers::Callers;
use kernel::{
    prelude::*,
    rbtree::RBTree, //
};
use rdma::{
    netlink::{
        self,
        Destination, //
    },
    proto::iw::mapper::{
        Answer,
        Daemon,
        Presence,
        Question,
        Record,
        Reply,
        Request,
        Stamp, //
    },
};

/// So many datagrams fit a socket's default buffer.
const AT_ONCE: usize = 20;

/// What is left to send.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Handover {
    pub(super) daemon: Daemon,
    /// The keys of the records. Later ones are made by this daemon.
    next: u64,
    end: u64,
    sent: u32,
}

pub(super) struct Inner {
    pub(super) presence: Presence,
    pub(super) stamp: Stamp,
    /// By sequence number. Each entry is removed by the task that waits for it.
    pub(super) asked: RBTree<u32, (Question, Option<Answer>)>,
    /// By the key of their [`Mapping`](super::Mapping).
    pub(super) records: RBTree<u64, Record>,
    pub(super) next_key: u64,
    pub(super) callers: Callers,
    pub(super) handover: Option<Handover>,
}

impl Inner {
    pub(super) fn next_stamp(&mut self) -> Stamp {
        // Zero is what the daemon's complaints about a batch refer to.
        self.stamp.sequence = self.stamp.sequence.checked_add(1).unwrap_or(1);
        self.stamp
    }

    pub(super) fn take_reply(&mut self, sender: u32, sequence: u32, reply: Reply) -> Result {
        let Some((question, outcome @ None)) = self.asked.get_mut(&sequence) else {
            // Requests that await no reply can fail too.
            return (reply == Reply::Failed).then_some(()).ok_or(EINVAL);
        };
        let answer = question.judge(reply).ok_or(EINVAL)?;
        *outcome = Some(answer);
        if let Answer::Registered(version) = answer {
            let port = sender;
            self.presence = Presence::Serving(Daemon { port, version });
        }
        Ok(())
    }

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
    pub(super) fn next_datagram(
        &mut self,
        handover: Handover,
    ) -> Result<(KVec<u8>, Option<Handover>)> {
        let (mut datagram, mut rest) = (KVec::new(), handover);
        let mut records = core::iter::from_fn(|| {
            let cursor = self.records.cursor_lower_bound(&rest.next)?;
            let (key, record) = Some(cursor.current()).filter(|it| *it.0 < rest.end)?;
            (rest.next, rest.sent) = (key.saturating_add(1), rest.sent.saturating_add(1));
            Some(*record)
        });
        Request::batch(&mut records, handover.daemon.version, |message| {
            datagram.extend_from_slice(message, GFP_KERNEL)
        })?;
        if rest != handover {
            return Ok((datagram, Some(rest)));
        }
        let count = Request::count(rest.sent, self.next_stamp());
        datagram.clear();
        datagram.extend_from_slice(count.as_bytes(), GFP_KERNEL)?;
        Ok((datagram, None))
    }
}
