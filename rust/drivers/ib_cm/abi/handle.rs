// SPDX-License-Identifier: GPL-2.0

//! The `struct ib_cm_id` that a consumer holds. Context: any.

use super::fields::shared_fields;
use crate::{
    id::Id,
    port::CM_QPN, //
};
use core::mem::offset_of;
use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        AtomicFlag,
        Relaxed, //
    },
    types::Opaque, //
};
use rdma::{
    bindings::{
        self,
        ib_cm_id, //
    },
    device::{
        Device,
        DeviceKey, //
    },
    diagnosis::names,
    export::{
        Exported,
        Hold, //
    },
    ib_cm::state_to_raw,
    proto::{
        ib::{
            Connection,
            LapState, //
        },
        liveness::Pair,
        wire::CommId, //
    },
    trace, //
};

/// The C structure is the only copy of its fields: consumers write the handler, the context and the
/// remote QP whenever they like, so each use is a `READ_ONCE` or a `WRITE_ONCE`.
///
/// # Invariants
///
/// The structure is initialised. While `hold` counts a consumer, its handler is null or may be
/// called.
pub(crate) struct Handle {
    raw: Opaque<ib_cm_id>,
    pub(super) hold: Hold,
    /// Whether the consumer allows calls that must not wait, and whether the latest call is one.
    pub(super) nowait: AtomicFlag,
    pub(super) is_nowait_call: AtomicFlag,
    /// Of a listener, its pending requests. Of any other id, the datagrams that await an answer and
    /// have yet to leave. It is here to fill the padding.
    pub(crate) under_way: Atomic<u32>,
}

// SAFETY: The fields are plain values that any thread may load and store.
unsafe impl Send for Handle {}
// SAFETY: The fields of the C structure are only loaded and stored whole.
unsafe impl Sync for Handle {}

// SAFETY: The offset is that of the structure. C gets its address only along with a consumer's
// hold.
unsafe impl Exported for Id {
    type Raw = ib_cm_id;
    const OFFSET: usize = offset_of!(Id, handle.raw);
}

impl Handle {
    shared_fields! {
        raw_device: *mut bindings::ib_device = device;
        state: u32 = state;
        lap_state: u32 = lap_state;
        service_id: u64 = service_id;
        local_id: u32 = local_id;
        remote_id: u32 = remote_id;
        raw_remote_cm_qpn: u32 = remote_cm_qpn;
    }

    /// Creates a handle with no consumer.
    pub(crate) fn new(device: &Device, connection: &Connection) -> Self {
        let raw = Opaque::new(ib_cm_id {
            device: device.as_raw(),
            local_id: connection.local_id().0.to_be(),
            remote_cm_qpn: CM_QPN,
            ..Default::default()
        });
        let handle = Self {
            raw,
            hold: Hold::default(),
            nowait: AtomicFlag::new(false),
            is_nowait_call: AtomicFlag::new(false),
            under_way: Atomic::new(0),
        };
        handle.mirror(connection);
        handle
    }

    pub(super) fn as_raw(&self) -> *mut ib_cm_id {
        self.raw.get()
    }

    pub(crate) fn device(&self) -> DeviceKey {
        DeviceKey::of(self.raw_device().load(Relaxed))
    }

    /// Returns the QP of the peer's manager, which a consumer changes to follow a redirection.
    pub(crate) fn remote_cm_qpn(&self) -> u32 {
        self.raw_remote_cm_qpn().load(Relaxed)
    }

    pub(super) fn number(&self) -> u32 {
        u32::from_be(self.local_id().load(Relaxed))
    }

    /// Returns the ids that were last shown, for a caller that cannot lock the id.
    pub(crate) fn pair(&self) -> Pair {
        Pair {
            local: CommId(self.number()),
            remote: CommId(u32::from_be(self.remote_id().load(Relaxed))),
        }
    }

    pub(crate) fn state_name(&self) -> &'static CStr {
        names::ib_state(self.state().load(Relaxed))
    }

    pub(crate) fn lap_state_name(&self) -> &'static CStr {
        names::lap_state(self.lap_state().load(Relaxed))
    }

    /// Shows the consumer where the connection stands.
    #[inline]
    pub(crate) fn mirror(&self, connection: &Connection) {
        let lap_state = match connection.lap_state() {
            LapState::Uninit => bindings::IB_CM_LAP_UNINIT,
            LapState::Idle => bindings::IB_CM_LAP_IDLE,
            LapState::Sent => bindings::IB_CM_LAP_SENT,
            LapState::MraRcvd => bindings::IB_CM_MRA_LAP_RCVD,
            LapState::Rcvd => bindings::IB_CM_LAP_RCVD,
            LapState::MraSent => bindings::IB_CM_MRA_LAP_SENT,
        };
        let state = state_to_raw(connection.state());
        let shown = self.state().load(Relaxed);
        if state != shown {
            let number = connection.local_id().0;
            trace::ib_transition(number, names::ib_state(shown), names::ib_state(state));
            self.state().store(state, Relaxed);
        }
        if lap_state != self.lap_state().load(Relaxed) {
            trace::ib_transition(
                self.number(),
                self.lap_state_name(),
                names::lap_state(lap_state),
            );
            self.lap_state().store(lap_state, Relaxed);
        }
        self.service_id()
            .store(connection.service_id().0.to_be(), Relaxed);
        self.remote_id()
            .store(connection.peer().id.0.to_be(), Relaxed);
    }
}
