// SPDX-License-Identifier: GPL-2.0

//! The client of the port mapper, `iwpmd`. Context: may sleep.
//!
//! Mapping is done where it can be. If the daemon is absent, silent or unwilling, the provider gets
//! the addresses that the consumer named.

mod callers;
mod handover;
mod state;

use self::state::Inner;
use crate::manager::{
    Lease,
    HANDOVER, //
};
use callers::Callers;
use core::net::SocketAddr;
use kernel::{
    new_condvar,
    new_mutex,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode,
        RBTreeNodeReservation, //
    },
    sync::{
        CondVar,
        Mutex, //
    },
    time::Delta, //
};
use rdma::{
    addr::SockaddrStorage,
    iw_cm::Provider,
    netlink::{
        self,
        Destination, //
    },
    os::{
        net,
        wait, //
    },
    proto::iw::mapper::{
        Answer,
        Daemon,
        Malformed,
        Notice,
        Pair,
        Presence,
        Question,
        Record,
        Request,
        Stamp,
        Version, //
    },
};

/// How long the daemon has to answer. For a connection it must hear from the peer's daemon first.
const PATIENCE: Delta = Delta::from_secs(10);

#[pin_data]
pub(crate) struct Mapper {
    /// Never held while waiting for the daemon, whose own messages need it.
    #[pin]
    inner: Mutex<Inner>,
    #[pin]
    answered: CondVar,
    /// Held around `inner` while a batch is on its way, which a record's removal must not overtake.
    #[pin]
    handing_over: Mutex<()>,
}

impl Mapper {
    pub(crate) fn new() -> impl PinInit<Self> {
        let inner = Inner {
            presence: Presence::Unknown,
            stamp: Stamp::default(),
            asked: RBTree::new(),
            records: RBTree::new(),
            next_key: 0,
            callers: Callers::new(),
            handover: None,
        };
        pin_init!(Self {
            inner <- new_mutex!(inner, "iw_cm::mapper"),
            answered <- new_condvar!("iw_cm::answered"),
            handing_over <- new_mutex!((), "iw_cm::handing_over"),
        })
    }

    /// Handles a message from the socket `port`.
    pub(crate) fn receive(&self, manager: &Lease, port: u32, message: &[u8]) -> Result {
        let (notice, sequence) = Notice::parse(message).map_err(|Malformed| EINVAL)?;
        let mut inner = self.inner.lock();
        match notice {
            Notice::Hello(version) => {
                inner.presence = Presence::Started(Daemon { port, version });
                let hello = Request::hello(version, inner.next_stamp());
                netlink::send(Destination::Socket(port), hello.as_bytes())?;
            }
            Notice::WantsMappings(version) => {
                let daemon = Daemon { port, version };
                inner.presence = Presence::Started(daemon);
                if inner.begin_handover(daemon) {
                    manager.events.enqueue::<_, HANDOVER>(manager);
                }
            }
            Notice::Counted { sent, taken } if sent != taken => {
                complain(fmt!("took over {taken} of {sent} mappings"));
            }
            Notice::Counted { .. } => {}
            Notice::Caller { local, remote } => {
                (inner.callers).add(local.mapped, remote.mapped, remote.named)?;
            }
            Notice::Reply(to, reply) => {
                inner.take_reply(port, to, reply)?;
                self.answered.notify_all();
            }
        }
        inner.stamp.echo = sequence;
        Ok(())
    }

    /// Returns what the peer that came to a listener calls itself, if its daemon has told ours.
    pub(crate) fn take_caller(&self, listener: SocketAddr, peer: SocketAddr) -> Option<SocketAddr> {
        self.inner.lock().callers.take(listener, peer)
    }

    /// Returns the daemon, after registering with it if need be.
    fn daemon(&self, registration: Question) -> Option<Daemon> {
        let presence = self.inner.lock().presence;
        if let Presence::Unknown | Presence::Started(_) = presence {
            // The socket of one that has just started may be full, and would miss a multicast.
            let to = presence.daemon().map(|it| Destination::SlowSocket(it.port));
            let outcome = self.ask(registration, to.unwrap_or(Destination::Group), Version::V3);
            let mut inner = self.inner.lock();
            if outcome == Err(ESRCH) && inner.presence == presence {
                inner.presence = Presence::Absent;
            }
        }
        match self.inner.lock().presence {
            Presence::Serving(daemon) => Some(daemon),
            Presence::Unknown | Presence::Absent | Presence::Started(_) => None,
        }
    }

    fn ask(&self, question: Question, to: Destination, version: Version) -> Result<Answer> {
        let stamp = self.inner.lock().next_stamp();
        let node = RBTreeNode::new(stamp.sequence, (question, None), GFP_KERNEL)?;
        self.inner.lock().asked.insert(node);
        let sent = self.send(to, &Request::question(&question, version, stamp));

        let mut inner = wait::at_most(PATIENCE, &self.answered, self.inner.lock(), |inner| {
            sent.is_ok() && matches!(inner.asked.get(&stamp.sequence), Some((_, None)))
        });
        let answer = inner.asked.remove(&stamp.sequence).and_then(|it| it.1);
        sent?;
        answer
            .ok_or(ETIMEDOUT)
            .inspect_err(|_| complain(fmt!("did not answer")))
    }

    /// Sends a request, and forgets a daemon that turns out to be gone.
    fn send(&self, to: Destination, request: &Request) -> Result {
        let result = netlink::send(to, request.as_bytes());
        if let (Destination::SlowSocket(port), true) = (to, result == Err(ECONNREFUSED)) {
            let mut inner = self.inner.lock();
            if inner.presence.daemon().is_some_and(|it| it.port == port) {
                inner.presence = Presence::Unknown;
            }
        }
        result
    }
}

fn complain(what: kernel::fmt::Arguments<'_>) {
    if net::may_log() {
        pr_notice!("the port mapper {}\n", what);
    }
}

/// An id's claim on a port. Dropping it tells the daemon, and may sleep.
///
/// There is one even if the daemon declined or was silent, since it may have taken a port first.
pub(crate) struct Mapping {
    manager: Lease,
    key: u64,
    local: Pair,
    remote: Option<SocketAddr>,
}

impl Mapping {
    /// Maps a listener's address or, given a `remote` one, both ends of a connection.
    ///
    /// Returns `None` if there is no daemon to do so.
    pub(crate) fn new(
        manager: &Lease,
        provider: &Provider,
        local: &SockaddrStorage,
        remote: Option<&SockaddrStorage>,
    ) -> Result<Option<Self>> {
        let mapper = &manager.mapper;
        let registration = provider.registration()?;
        let (named, remote) = match (local.parse(), remote.map(SockaddrStorage::parse)) {
            (None, _) | (_, Some(None)) => return Ok(None),
            (Some(local), remote) => (local, remote.flatten()),
        };
        let Some(daemon) = mapper.daemon(registration) else {
            return Ok(None);
        };

        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let keep_port = provider.shares_host_ports();
        let question = Question::Map {
            local: named,
            remote,
            keep_port,
        };
        let to = Destination::SlowSocket(daemon.port);
        let answer = question
            .suits(daemon.version)
            .then(|| mapper.ask(question, to, daemon.version));
        let (mapped, remote) = match answer {
            Some(Ok(Answer::Mapped { local, remote })) => (local, remote),
            // The daemon has not heard of it, so there is nothing to undo.
            Some(Err(error)) if error == ENOMEM => return Err(error),
            _ => (named, None),
        };

        let local = Pair { named, mapped };
        let mut inner = mapper.inner.lock();
        let key = inner.next_key;
        inner.next_key += 1;
        let record = Record { local, keep_port };
        inner.records.insert(node.into_node(key, record));
        Ok(Some(Self {
            manager: manager.clone(),
            key,
            local,
            remote,
        }))
    }

    /// Returns our end, for the provider.
    pub(crate) fn local(&self) -> SocketAddr {
        self.local.mapped
    }

    /// Returns the peer's end, for the provider, if that is mapped.
    pub(crate) fn remote(&self) -> Option<SocketAddr> {
        self.remote
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let mapper = &self.manager.mapper;
        let not_in_a_batch = mapper.handing_over.lock();
        let mut inner = mapper.inner.lock();
        inner.records.remove(&self.key);
        drop(not_in_a_batch);
        let Some(daemon) = inner.presence.daemon() else {
            return;
        };
        let request = Request::remove(self.local.named, inner.next_stamp());
        drop(inner);
        // If this is lost, the daemon keeps the port until it ends.
        let _ = mapper.send(Destination::SlowSocket(daemon.port), &request);
    }
}
