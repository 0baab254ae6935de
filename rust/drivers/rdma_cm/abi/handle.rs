// SPDX-License-Identifier: GPL-2.0

//! The `struct rdma_cm_id` that a consumer holds, within the structure that `ib_core` reads.

use super::{
    fields::shared_fields,
    nook,
    paths::Route,
    slot::Slot, //
};
use crate::{
    id::{
        Id,
        Parts, //
    },
    port::{
        Addressing,
        DeviceAttachment, //
    }, //
};
use core::mem::offset_of;
use kernel::sync::atomic::{Acquire, Release};
use kernel::{
    alloc::Flags,
    new_mutex,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{
            atomic_store, //
            Relaxed,
        }, //
        SpinLockIrqGuard,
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
        lender::Lender,
        net::Net,
        once,
        random_u32, //
    },
    proto::{
        cma::{
            Address,
            Ends,
            Link,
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
/// - The structure is initialised, and so is the mutex in its [`nook`].
/// - `hold` counts the consumer, whose handler may be called for as long as it does. It changes
///   only under the handler mutex, and is given up only under the QP mutex as well.
/// - While there is a consumer, the QP is null, or valid, or one that the slot has seen and can
///   look up.
/// - Its namespace is `net`. Its paths and services are null or point into itself or `route`, and
///   its device and source address are null or held by `attachment`.
/// - Its tracking entry is used only under the QP mutex, and is in the state that the slot says.
#[pin_data(PinnedDrop)]
pub(crate) struct Handle {
    #[pin]
    pub(super) raw: Opaque<rdma_id_private>,
    net: ARef<Net>,
    pub(super) hold: Hold,
    pub(super) rest: Pin<KBox<Rest>>,
}

/// What does not fit beside the C structure. It just fits a slab object of 192 bytes.
#[pin_data]
pub(super) struct Rest {
    pub(super) route: Route,
    pub(super) attachment: Lender<DeviceAttachment>,
    #[pin]
    parts: Parts,
}

#[pinned_drop]
impl PinnedDrop for Handle {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: It is initialised by the invariant, and is not used again.
        unsafe { nook::slot_in(self.as_private()).drop_in_place() }
    }
}

// SAFETY: The fields are plain values that any thread may load and store, or have their own locks.
unsafe impl Send for Handle {}
// SAFETY: Once the C structure is shared, its fields are only loaded and stored whole.
unsafe impl Sync for Handle {}

// SAFETY: The offset is that of the structure. C gets its address only along with a count, which
// the consumer's hold or the tracking entry has.
unsafe impl Exported for Id {
    type Raw = rdma_cm_id;
    const OFFSET: usize = offset_of!(Id, handle.raw) + offset_of!(rdma_id_private, id);
}

impl Handle {
    /// Context: may sleep.
    pub(crate) fn new<'a>(
        net: &'a Net,
        params: IdParams,
        parts: impl PinInit<Parts> + 'a,
        flags: Flags,
    ) -> impl PinInit<Self, Error> + 'a {
        let rest = pin_init!(Rest {
            route: Route::default(),
            attachment: Lender::default(),
            parts <- parts,
        });
        try_pin_init!(Self {
            // First, since it alone can fail.
            rest: KBox::pin_init(rest, flags)?,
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
                let slot = new_mutex!(Slot::default(), "rdma_cm::qp");
                // SAFETY: The place is writable, pinned, and used for nothing else.
                unsafe { pin_init::raw_init(nook::slot_in(raw), slot) };
            }),
            net: net.into(),
            hold: Hold::default(),
        })
    }
}

/// Context: any.
impl Handle {
    shared_fields! {
        ps: u32 = id.ps;
        raw_qp_type: u32 = id.qp_type;
        bound_dev_if: i32 = id.route.addr.dev_addr.bound_dev_if;
        state: u32 = state;
        seq_num: u32 = seq_num;
        qp_num: u32 = qp_num;
        // Nothing outside the manager reads these, so they serve other ends here.
        listens: i32 = backlog;
        nowait: u32 = options;
        pub(crate) asked_at: i32 = timeout_ms;
        pub(crate) acknowledged: i32 = query_id;
        pub(crate) connected: u32 = qkey;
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

    /// Returns the parts of the id that are none of C's business.
    pub(crate) fn parts(&self) -> &Parts {
        &self.rest.parts
    }

    /// Notes that the consumer's handler never blocks.
    pub(crate) fn set_nowait(&self) {
        self.nowait().store(1, Relaxed);
    }

    /// Has lockdep take the id for a listener from now on.
    pub(crate) fn mark_as_listener(&self) {
        self.listens().store(1, Relaxed);
    }

    pub(crate) fn has_listened(&self) -> bool {
        self.listens().load(Relaxed) != 0
    }

    pub(crate) fn is_nowait(&self) -> bool {
        self.nowait().load(Relaxed) != 0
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

    /// The id's lock keeps the parts in step. Any mix of them would still be addresses.
    #[inline]
    pub(crate) fn ends<T>(&self, _locked: &SpinLockIrqGuard<'_, T>) -> Ends {
        // SAFETY: The storage is initialised, aligned and large enough.
        let read = |bytes| Address::decode(&unsafe { once::read(bytes) });
        let ([local, remote], _) = self.addr();
        Ends {
            local: read(local),
            remote: read(remote),
        }
    }

    /// As with [`Handle::ends`], any mix would still be a link.
    #[inline]
    pub(crate) fn link<T>(&self, _locked: &SpinLockIrqGuard<'_, T>) -> Link {
        // SAFETY: It is initialised by the invariant, and has pointers, which align it.
        addr::link_from_raw(&unsafe { once::read(self.addr().1) })
    }

    /// Returns the interface that the id is bound to, or zero.
    pub(crate) fn interface(&self) -> i32 {
        self.bound_dev_if().load(Relaxed)
    }

    pub(crate) fn set_addressing<T>(&self, _locked: &mut SpinLockIrqGuard<'_, T>, to: &Addressing) {
        let (ends, link) = self.addr();
        for (bytes, address) in ends.into_iter().zip([&to.ends.local, &to.ends.remote]) {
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
        self.state().store(state_to_raw(state), Release);
    }

    /// Returns the state that was last shown, and with it all that was stored before.
    pub(crate) fn shown_state(&self) -> State {
        state_from_raw(self.state().load(Acquire))
    }
}

impl Default for IdParams {
    fn default() -> Self {
        Self {
            space: PortSpace::TCP,
            qp_type: QpType::RC,
        }
    }
}

macro_rules! states {
    ($($state:ident $raw:ident,)*) => {
        fn state_to_raw(state: State) -> u32 {
            match state {
                $(State::$state => bindings::$raw,)*
            }
        }

        fn state_from_raw(raw: u32) -> State {
            match raw {
                $(bindings::$raw => State::$state,)*
                _ => State::Destroying,
            }
        }
    };
}

states! {
    Idle RDMA_CM_IDLE,
    AddrQuery RDMA_CM_ADDR_QUERY,
    AddrResolved RDMA_CM_ADDR_RESOLVED,
    RouteQuery RDMA_CM_ROUTE_QUERY,
    RouteResolved RDMA_CM_ROUTE_RESOLVED,
    Connect RDMA_CM_CONNECT,
    Disconnect RDMA_CM_DISCONNECT,
    AddrBound RDMA_CM_ADDR_BOUND,
    Listen RDMA_CM_LISTEN,
    DeviceRemoval RDMA_CM_DEVICE_REMOVAL,
    Destroying RDMA_CM_DESTROYING,
    AddrInfoQuery RDMA_CM_ADDRINFO_QUERY,
    AddrInfoResolved RDMA_CM_ADDRINFO_RESOLVED,
}
