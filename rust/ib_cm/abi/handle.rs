// SPDX-License-Identifier: GPL-2.0

//! The `struct ib_cm_id` that a consumer holds. Context: any.

use super::fields::{
    load,
    store, //
};
use crate::{
    id::Id,
    port::CM_QPN, //
};
use core::ptr;
use kernel::{
    container_of,
    prelude::*,
    sync::{
        Arc,
        ArcBorrow, //
    },
    types::Opaque,
};
use rdma::{
    bindings,
    device::Device,
    diagnosis::names,
    proto::ib::{
        Connection,
        LapState,
        State, //
    },
    trace, //
};

/// A consumer's handler and its argument.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Consumer {
    pub(super) handler: bindings::ib_cm_handler,
    pub(super) context: *mut c_void,
}

/// The C structure is the only copy of its fields: consumers write the handler, the context and the
/// remote QP whenever they like, so each use is a `READ_ONCE` or a `WRITE_ONCE`.
///
/// # Invariants
///
/// The structure is initialised, and its handler is null or may be called with it.
#[repr(transparent)]
pub(crate) struct Handle {
    raw: Opaque<bindings::ib_cm_id>,
}

// SAFETY: The fields are plain values that any thread may load and store.
unsafe impl Send for Handle {}
// SAFETY: As above; no Rust reference to a field is ever made.
unsafe impl Sync for Handle {}

impl Handle {
    /// Creates a handle with no consumer.
    pub(crate) fn new(device: &Device, connection: &Connection) -> Self {
        let raw = Opaque::new(bindings::ib_cm_id {
            cm_handler: None,
            context: ptr::null_mut(),
            device: device.as_raw(),
            local_id: connection.local_id().0.to_be(),
            remote_cm_qpn: CM_QPN,
            ..Default::default()
        });
        let handle = Self { raw };
        handle.mirror(connection);
        handle
    }

    pub(super) fn as_raw(&self) -> *mut bindings::ib_cm_id {
        self.raw.get()
    }

    /// Returns the id behind a consumer's pointer.
    ///
    /// The reference is counted, since the id may be destroyed by its handler during the call.
    ///
    /// # Safety
    ///
    /// `raw` must have come from this module, and its id must not have been destroyed.
    pub(super) unsafe fn id(raw: *mut bindings::ib_cm_id) -> Arc<Id> {
        // SAFETY: Every `ib_cm_id` that we hand out is the handle of an `Id`.
        let id = unsafe { container_of!(raw.cast::<Self>(), Id, handle) };
        // SAFETY: Every `Id` is in an `Arc`, which the tables hold until it is destroyed.
        unsafe { ArcBorrow::from_raw(id) }.into()
    }

    pub(crate) fn consumer(&self) -> Consumer {
        Consumer {
            handler: load!(self, cm_handler),
            context: load!(self, context),
        }
    }

    pub(crate) fn set_consumer(&self, consumer: Consumer) {
        // INVARIANT: A `Consumer` can only be made in this module, from what C passed in.
        store!(self, cm_handler, consumer.handler);
        store!(self, context, consumer.context);
    }

    /// Returns the QP of the peer's manager, which a consumer changes to follow a redirection.
    pub(crate) fn remote_cm_qpn(&self) -> u32 {
        load!(self, remote_cm_qpn)
    }

    pub(super) fn number(&self) -> u32 {
        u32::from_be(load!(self, local_id))
    }

    pub(crate) fn state_name(&self) -> &'static CStr {
        names::ib_state(load!(self, state))
    }

    pub(crate) fn lap_state_name(&self) -> &'static CStr {
        names::lap_state(load!(self, lap_state))
    }

    /// Returns where the handler's code is, if there is a consumer.
    pub(crate) fn handler_address(&self) -> Option<usize> {
        load!(self, cm_handler).map(|handler| handler as usize)
    }

    /// Shows the consumer where the connection stands.
    pub(crate) fn mirror(&self, connection: &Connection) {
        let lap_state = match connection.lap_state() {
            LapState::Uninit => bindings::IB_CM_LAP_UNINIT,
            LapState::Idle => bindings::IB_CM_LAP_IDLE,
            LapState::Sent => bindings::IB_CM_LAP_SENT,
            LapState::MraRcvd => bindings::IB_CM_MRA_LAP_RCVD,
            LapState::Rcvd => bindings::IB_CM_LAP_RCVD,
            LapState::MraSent => bindings::IB_CM_MRA_LAP_SENT,
        };
        let state = c_state(connection.state());
        if state != load!(self, state) {
            trace::ib_transition(self.number(), self.state_name(), names::ib_state(state));
        }
        if lap_state != load!(self, lap_state) {
            trace::ib_transition(
                self.number(),
                self.lap_state_name(),
                names::lap_state(lap_state),
            );
        }
        store!(self, state, state);
        store!(self, lap_state, lap_state);
        store!(self, service_id, connection.service_id().0.to_be());
        store!(self, remote_id, connection.peer().id.0.to_be());
    }
}

fn c_state(state: State) -> bindings::ib_cm_state {
    match state {
        State::Idle => bindings::IB_CM_IDLE,
        State::Listen => bindings::IB_CM_LISTEN,
        State::ReqSent => bindings::IB_CM_REQ_SENT,
        State::ReqRcvd => bindings::IB_CM_REQ_RCVD,
        State::MraReqSent => bindings::IB_CM_MRA_REQ_SENT,
        State::MraReqRcvd => bindings::IB_CM_MRA_REQ_RCVD,
        State::RepSent => bindings::IB_CM_REP_SENT,
        State::RepRcvd => bindings::IB_CM_REP_RCVD,
        State::MraRepSent => bindings::IB_CM_MRA_REP_SENT,
        State::MraRepRcvd => bindings::IB_CM_MRA_REP_RCVD,
        State::Established => bindings::IB_CM_ESTABLISHED,
        State::DreqSent => bindings::IB_CM_DREQ_SENT,
        State::DreqRcvd => bindings::IB_CM_DREQ_RCVD,
        State::Timewait => bindings::IB_CM_TIMEWAIT,
        State::SidrReqSent => bindings::IB_CM_SIDR_REQ_SENT,
        State::SidrReqRcvd => bindings::IB_CM_SIDR_REQ_RCVD,
    }
}
