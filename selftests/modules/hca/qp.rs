// SPDX-License-Identifier: GPL-2.0

//! Queue pairs: their attributes and work queues. The transports are in `rc` and `ud`.

use crate::{
    abi::{
        Buffer,
        CqHandle,
        QpHandle, //
    },
    cq::{
        Arrival,
        Completion,
        Status, //
    },
    fabric::Links,
    rc::Connection,
    topology::{
        Gid,
        Port, //
    },
    ud::Destination, //
};
use kernel::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Gsi,
    Ud,
    Rc,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    Reset,
    Init,
    Rtr,
    Rts,
    Error,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Migration {
    #[default]
    Migrated,
    /// This end has an alternate path, and has not yet heard that the peer has one.
    Rearm,
    Armed,
}

#[derive(Clone, Copy)]
pub(crate) enum Event {
    CommunicationEstablished,
    PathMigrated,
}

#[derive(Clone, Copy)]
pub(crate) struct Path {
    pub(crate) port: Port,
    pub(crate) pkey_index: u16,
    pub(crate) dlid: u16,
    pub(crate) timeout: u8,
}

/// What `ib_modify_qp` sets.
#[derive(Clone, Copy)]
pub(crate) struct Attributes {
    pub(crate) state: State,
    pub(crate) path: Path,
    pub(crate) alternate: Option<Path>,
    pub(crate) migration: Migration,
    pub(crate) qkey: u32,
    pub(crate) remote_qpn: u32,
    pub(crate) send_psn: u32,
    pub(crate) receive_psn: u32,
    pub(crate) retry_count: u8,
}

impl Attributes {
    fn new(port: Port) -> Self {
        Self {
            state: State::Reset,
            path: Path {
                port,
                pkey_index: 0,
                dlid: 0,
                timeout: 0,
            },
            alternate: None,
            migration: Migration::Migrated,
            qkey: 0,
            remote_qpn: 0,
            send_psn: 0,
            receive_psn: 0,
            retry_count: 0,
        }
    }
}

pub(crate) struct SendRequest {
    pub(crate) wr_id: u64,
    pub(crate) buffer: Buffer,
    pub(crate) signaled: bool,
    /// `None` on a connected QP.
    pub(crate) destination: Option<Destination>,
}

pub(crate) struct ReceiveRequest {
    pub(crate) wr_id: u64,
    pub(crate) buffer: Buffer,
}

/// What is fixed when a QP is created.
pub(crate) struct Shape {
    pub(crate) handle: QpHandle,
    pub(crate) kind: Kind,
    pub(crate) send_cq: CqHandle,
    pub(crate) receive_cq: CqHandle,
    pub(crate) send_depth: usize,
    pub(crate) receive_depth: usize,
    pub(crate) signal_all: bool,
}

pub(crate) struct Qp {
    pub(crate) shape: Shape,
    pub(crate) number: u32,
    pub(crate) attributes: Attributes,
    pub(crate) connection: Connection,
    pub(crate) sends: KVec<SendRequest>,
    pub(crate) receives: KVec<ReceiveRequest>,
    pub(crate) events: KVec<Event>,
    /// The multicast groups that it is attached to.
    pub(crate) groups: KVec<Gid>,
}

impl Qp {
    /// Context: may sleep.
    pub(crate) fn new(shape: Shape, port: Port) -> Result<Self> {
        Ok(Self {
            number: 0,
            attributes: Attributes::new(port),
            connection: Connection::default(),
            sends: KVec::with_capacity(shape.send_depth, GFP_KERNEL)?,
            receives: KVec::with_capacity(shape.receive_depth, GFP_KERNEL)?,
            events: KVec::new(),
            groups: KVec::new(),
            shape,
        })
    }

    /// The caller has checked the transition itself.
    pub(crate) fn modify(&mut self, new: Attributes, links: &mut Links) -> Result {
        for path in [Some(new.path), new.alternate].into_iter().flatten() {
            path.port.pkey(path.pkey_index)?;
            if path.timeout > 31 {
                return Err(EINVAL);
            }
        }
        if new.retry_count > 7 || new.migration != Migration::Migrated && new.alternate.is_none() {
            return Err(EINVAL);
        }
        self.attributes = new;
        if new.state == State::Reset {
            self.attributes = Attributes::new(new.path.port);
            self.connection = Connection::default();
            self.sends.clear();
            self.receives.clear();
            links.forget(self.shape.handle);
        }
        Ok(())
    }

    pub(crate) fn post_send(&mut self, request: SendRequest) -> Result {
        if !matches!(self.attributes.state, State::Rts | State::Error) {
            return Err(EINVAL);
        }
        self.sends.push_within_capacity(request).or(Err(ENOMEM))
    }

    pub(crate) fn post_receive(&mut self, request: ReceiveRequest) -> Result {
        if self.attributes.state == State::Reset {
            return Err(EINVAL);
        }
        self.receives.push_within_capacity(request).or(Err(ENOMEM))
    }

    pub(crate) fn is_busy(&self) -> bool {
        let to_flush = self.attributes.state == State::Error && !self.receives.is_empty();
        to_flush || !self.sends.is_empty() || !self.events.is_empty()
    }

    pub(crate) fn tick(&mut self, links: &mut Links) {
        match (self.attributes.state, self.shape.kind) {
            (State::Error, _) => self.flush(links),
            (State::Rts, Kind::Rc) => self.send_reliably(links),
            (State::Rts, Kind::Gsi | Kind::Ud) => self.send_datagrams(links),
            (State::Reset | State::Init | State::Rtr, _) => {}
        }
    }

    pub(crate) fn raise(&mut self, event: Event) {
        if self.events.push(event, GFP_ATOMIC).is_err() {
            pr_err!("an event of QP {} is lost\n", self.number);
        }
    }

    /// Takes the oldest send off the queue, and returns its completion if it is to have one.
    pub(crate) fn retire_send(&mut self, status: Status) -> Option<Completion> {
        let request = self.sends.remove(0).ok()?;
        (request.signaled || self.shape.signal_all || status != Status::Success)
            .then(|| self.completion(self.shape.send_cq, request.wr_id, status, None))
    }

    /// Fills the oldest receive with `parts`. Returns whether there was one, and they fitted.
    pub(crate) fn fill_receive(
        &mut self,
        parts: &[&[u8]],
        mut arrival: Arrival,
        links: &mut Links,
    ) -> bool {
        let Ok(mut request) = self.receives.remove(0) else {
            return false;
        };
        arrival.len = parts.iter().map(|part| part.len()).sum();
        let status = match request.buffer.write(parts) {
            Ok(()) => Status::Success,
            Err(_) => Status::TooLong,
        };
        if status != Status::Success && self.shape.kind == Kind::Rc {
            self.attributes.state = State::Error;
        }
        let cq = self.shape.receive_cq;
        links.complete(Some(self.completion(
            cq,
            request.wr_id,
            status,
            Some(arrival),
        )));
        status == Status::Success
    }

    fn flush(&mut self, links: &mut Links) {
        while !self.sends.is_empty() {
            links.complete(self.retire_send(Status::Flushed));
        }
        let (cq, nothing) = (self.shape.receive_cq, Some(Arrival::default()));
        for request in &self.receives {
            links.complete(Some(self.completion(
                cq,
                request.wr_id,
                Status::Flushed,
                nothing,
            )));
        }
        self.receives.clear();
    }

    fn completion(
        &self,
        cq: CqHandle,
        wr_id: u64,
        status: Status,
        arrival: Option<Arrival>,
    ) -> Completion {
        Completion {
            cq,
            qp: self.shape.handle,
            port: self.attributes.path.port.number,
            wr_id,
            status,
            arrival,
        }
    }
}
