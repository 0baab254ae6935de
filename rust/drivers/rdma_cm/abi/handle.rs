// SPDX-License-Identifier: GPL-2.0

//! The `struct rdma_cm_id` that a consumer holds, within the structure that `ib_core` reads.

use super::{
    fields::shared_fields,
    paths::Route,
    slot::Slot,
    tracking::Tracking, //
};
use crate::{
    id::Id,
    port::Addressing, //
};
use core::mem::offset_of;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{
            atomic_store,
            AtomicFlag,
            Relaxed, //
        },
        Mutex,
        SpinLockIrqGuard, //
    },
    types::Opaque, //
};
use rdma::{
    addr,
    bindings::{
        self,
        rdma_cm_id,
        rdma_id_private, //
    },
    export::{
        Exported,
        Hold, //
    },
    os::{
        net::Net,
        once,
        random_u32, //
    },
    proto::{
        cma::{
            Address,
            Ends,
            PortSpace,
            State, //
        },
        wire::Psn, //
    },
    verbs::QpType, //
};

/// What an id is made with.
#[derive(Clone, Copy)]
pub(crate) struct IdParams {
    pub(crate) space: PortSpace,
    pub(crate) qp_type: QpType,
}

/// The C structure is the only copy of its fields: consumers write the handler, the context, the QP
/// and parts of the path whenever they like, so each use is a `READ_ONCE` or a `WRITE_ONCE`.
///
/// # Invariants
///
/// - The structure is initialised.
/// - `hold` counts the consumer, whose handler may be called for as long as it does. It changes only
///   under the handler mutex, and is given up only under `qp` as well.
/// - While there is a consumer, the QP is null, or valid, or one that `qp` has seen and can look up.
/// - Its namespace is `net`. Its paths and services are null or point into `route`, and its
///   device and source address are null or held by `tracking`.
/// - Its tracking entry is used only under `tracking`, and is in the state that it says.
#[pin_data]
pub(crate) struct Handle {
    #[pin]
    pub(super) raw: Opaque<rdma_id_private>,
    net: ARef<Net>,
    pub(super) hold: Hold,
    pub(super) is_listener: AtomicFlag,
    pub(super) route: Route,
    #[pin]
    pub(super) tracking: Mutex<Tracking>,
    #[pin]
    pub(super) qp: Mutex<Slot>,
}

// SAFETY: The fields are plain values that any thread may load and store, or have their own locks.
unsafe impl Send for Handle {}
// SAFETY: Once the C structure is shared, its fields are only loaded and stored whole.
unsafe impl Sync for Handle {}

// SAFETY: The offset is that of the structure. C gets its address only along with a count, which the
// consumer's hold or the tracking entry has.
unsafe impl Exported for Id {
    type Raw = rdma_cm_id;
    const OFFSET: usize = offset_of!(Id, handle.raw) + offset_of!(rdma_id_private, id);
}

impl Handle {
    /// Context: may sleep.
    pub(crate) fn new(net: &Net, params: IdParams) -> impl PinInit<Self> + '_ {
        pin_init!(Self {
            raw <- Opaque::ffi_init(move |raw: *mut rdma_id_private| {
                // SAFETY: `raw` is valid for writes, and zeros suit every field.
                unsafe { raw.write_bytes(0, 1) };
                // SAFETY: It is initialised now, and not shared yet.
                let it = unsafe { &mut *raw };
                it.id.ps = params.space.0;
                it.id.qp_type = params.qp_type.0;
                it.seq_num = Psn::new(random_u32()).get();
                it.id.route.addr.dev_addr.net = net.as_raw();
                // SAFETY: The entry is valid, and pinned.
                unsafe { bindings::rdma_restrack_new(&mut it.res, bindings::RDMA_RESTRACK_CM_ID) };
                // SAFETY: The mutex is writable, and pinned.
                unsafe { bindings::rdma_id_init_handler_mutex(raw) };
            }),
            net: net.into(),
            hold: Hold::default(),
            is_listener: AtomicFlag::new(false),
            route: Route::default(),
            tracking <- new_mutex!(Tracking::default(), "rdma_cm::tracking"),
            qp <- new_mutex!(Slot::default(), "rdma_cm::qp"),
        })
    }
}

/// Context: any.
impl Handle {
    shared_fields! {
        ps: u32 = id.ps;
        raw_qp_type: u32 = id.qp_type;
        state: u32 = state;
        seq_num: u32 = seq_num;
        qp_num: u32 = qp_num;
    }

    pub(super) fn as_private(&self) -> *mut rdma_id_private {
        self.raw.get()
    }

    pub(super) fn as_raw(&self) -> *mut rdma_cm_id {
        // SAFETY: The structure is valid.
        unsafe { &raw mut (*self.as_private()).id }
    }

    fn addr(&self) -> ([*mut [u8; Address::SIZE]; 2], *mut bindings::rdma_dev_addr) {
        let raw = self.as_raw();
        // SAFETY: The structure is valid.
        let (local, remote, link) = unsafe {
            (
                &raw mut (*raw).route.addr.src_addr,
                &raw mut (*raw).route.addr.dst_addr,
                &raw mut (*raw).route.addr.dev_addr,
            )
        };
        ([local.cast(), remote.cast()], link)
    }

    pub(crate) fn net(&self) -> &Net {
        &self.net
    }

    pub(crate) fn space(&self) -> PortSpace {
        PortSpace(self.ps().load(Relaxed))
    }

    pub(crate) fn qp_type(&self) -> QpType {
        QpType(self.raw_qp_type().load(Relaxed))
    }

    pub(crate) fn params(&self) -> IdParams {
        IdParams {
            space: self.space(),
            qp_type: self.qp_type(),
        }
    }

    /// The id's lock keeps the parts in step. Any mix of them would still be an `Addressing`.
    pub(crate) fn addressing<T>(&self, _locked: &SpinLockIrqGuard<'_, T>) -> Addressing {
        let (ends, link) = self.addr();
        // SAFETY: The storage is initialised, aligned and large enough.
        let [local, remote] = ends.map(|bytes| Address::decode(&unsafe { once::read(bytes) }));
        // SAFETY: It is initialised by the invariant, and has pointers, which align it.
        let link = addr::link_from_raw(&unsafe { once::read(link) });
        Addressing {
            ends: Ends { local, remote },
            link,
        }
    }

    pub(crate) fn set_addressing<T>(&self, _locked: &mut SpinLockIrqGuard<'_, T>, to: &Addressing) {
        let (ends, link) = self.addr();
        for (bytes, address) in ends.into_iter().zip([to.ends.local, to.ends.remote]) {
            // SAFETY: The storage is aligned, and large enough.
            unsafe { once::write(bytes, &address.encode()) };
        }
        // SAFETY: The structure is valid.
        unsafe { addr::store_link(link, &to.link) };
    }

    /// Returns the `cm-idn` of `rdma resource`, which is zero until the id has a device.
    pub(crate) fn number(&self) -> u32 {
        // SAFETY: The structure is valid.
        unsafe { bindings::rdma_id_number(self.as_private()) }
    }

    /// Returns the first PSN that the id's QP expects.
    pub(crate) fn psn(&self) -> Psn {
        Psn::new(self.seq_num().load(Relaxed))
    }

    pub(crate) fn qpn(&self) -> u32 {
        self.qp_num().load(Relaxed)
    }

    pub(crate) fn show_qpn(&self, qpn: u32) {
        self.qp_num().store(qpn, Relaxed);
    }

    pub(crate) fn show_tos(&self, tos: u8) {
        let raw = self.as_private();
        // SAFETY: The field is valid, and only ever stored whole.
        unsafe { atomic_store((&raw mut (*raw).tos).cast(), tos as i8, Relaxed) }
    }

    pub(crate) fn show_state(&self, state: State) {
        let state = match state {
            State::Idle => bindings::RDMA_CM_IDLE,
            State::AddrQuery => bindings::RDMA_CM_ADDR_QUERY,
            State::AddrResolved => bindings::RDMA_CM_ADDR_RESOLVED,
            State::RouteQuery => bindings::RDMA_CM_ROUTE_QUERY,
            State::RouteResolved => bindings::RDMA_CM_ROUTE_RESOLVED,
            State::Connect => bindings::RDMA_CM_CONNECT,
            State::Disconnect => bindings::RDMA_CM_DISCONNECT,
            State::AddrBound => bindings::RDMA_CM_ADDR_BOUND,
            State::Listen => bindings::RDMA_CM_LISTEN,
            State::DeviceRemoval => bindings::RDMA_CM_DEVICE_REMOVAL,
            State::Destroying => bindings::RDMA_CM_DESTROYING,
            State::AddrInfoQuery => bindings::RDMA_CM_ADDRINFO_QUERY,
            State::AddrInfoResolved => bindings::RDMA_CM_ADDRINFO_RESOLVED,
        };
        self.state().store(state, Relaxed);
    }
}
