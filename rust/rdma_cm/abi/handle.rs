// SPDX-License-Identifier: GPL-2.0

//! The `struct rdma_cm_id` that a consumer holds, within the structure that `ib_core` reads.

use super::{
    fields::{
        load,
        store, //
    },
    slot::Slot,
    tracking::Tracking,
    words,
    QpType, //
};
use crate::{
    id::{
        Addressing,
        Id,
        Inner, //
    },
    port::Seat,
    route::Paths, //
};
use core::ptr;
use kernel::{
    container_of, new_mutex,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{
            Atomic,
            AtomicFlag, //
        },
        Arc,
        ArcBorrow,
        Mutex,
        SetOnce, //
    },
    types::Opaque,
};
use rdma::{
    addr,
    bindings::{
        self,
        rdma_cm_id,
        rdma_id_private, //
    },
    gid::GidEntry,
    os::{
        net::Net,
        random_u32, //
    },
    path::PathRec,
    proto::{
        cma::{
            Address,
            Ends,
            PortSpace,
            State, //
        },
        wire::Psn, //
    },
    sa::ServiceRec,
};

/// What an id is made with.
#[derive(Clone, Copy)]
pub(crate) struct Blueprint {
    pub(crate) space: PortSpace,
    pub(crate) qp_type: QpType,
}

struct PathStore {
    /// Primary and alternate, which C reads as an array.
    two_way: Opaque<[PathRec; 2]>,
    /// Inbound and outbound. They are rare, and would push the id into a slab of twice the size.
    one_way: Option<KBox<Opaque<[PathRec; 2]>>>,
}

/// The C structure is the only copy of its fields: consumers write the handler, the context, the QP
/// and parts of the path whenever they like, so each use is a `READ_ONCE` or a `WRITE_ONCE`.
///
/// # Invariants
///
/// - The structure is initialised.
/// - `owner` is null, or a counted reference to the id around this. It is not null for as long as a
///   consumer has the id, whose handler may then be called. It changes only under the handler mutex,
///   and becomes null only under `qp` as well.
/// - While there is a consumer, the QP is null, or valid, or one that `qp` has seen and can look up.
/// - Its namespace is `net`. Its paths and services are null or point into the fields here, and its
///   device and source address are null or held by `tracking`.
/// - Its tracking entry is used only under `tracking`, and is in the state that it says.
#[pin_data]
pub(crate) struct Handle {
    #[pin]
    pub(super) raw: Opaque<rdma_id_private>,
    net: ARef<Net>,
    pub(super) owner: Atomic<*const Id>,
    pub(super) is_listener: AtomicFlag,
    paths: SetOnce<PathStore>,
    services: SetOnce<KVec<ServiceRec>>,
    #[pin]
    pub(super) tracking: Mutex<Tracking>,
    #[pin]
    pub(super) qp: Mutex<Slot>,
}

// SAFETY: The fields are plain values that any thread may load and store, or have their own locks.
unsafe impl Send for Handle {}
// SAFETY: As above; no Rust reference to a field of the C structure is made once it is shared.
unsafe impl Sync for Handle {}

impl Handle {
    /// Context: may sleep.
    pub(crate) fn new(net: &Net, blueprint: Blueprint) -> impl PinInit<Self> + '_ {
        pin_init!(Self {
            raw <- Opaque::ffi_init(move |raw: *mut rdma_id_private| {
                // SAFETY: `raw` is valid for writes, and zeros suit every field.
                unsafe { raw.write_bytes(0, 1) };
                // SAFETY: It is initialised now, and not shared yet.
                let it = unsafe { &mut *raw };
                it.id.ps = blueprint.space.0;
                it.id.qp_type = blueprint.qp_type.0;
                it.seq_num = Psn::new(random_u32()).get();
                it.id.route.addr.dev_addr.net = net.as_raw();
                // SAFETY: The entry is valid, and pinned.
                unsafe { bindings::rdma_restrack_new(&mut it.res, bindings::RDMA_RESTRACK_CM_ID) };
                // SAFETY: So is the mutex.
                unsafe { bindings::rdma_id_init_handler_mutex(raw) };
            }),
            net: net.into(),
            owner: Atomic::new(ptr::null()),
            is_listener: AtomicFlag::new(false),
            paths: SetOnce::new(),
            services: SetOnce::new(),
            tracking <- new_mutex!(Tracking::Nameless, "rdma_cm::tracking"),
            qp <- new_mutex!(Slot::default(), "rdma_cm::qp"),
        })
    }

    /// Keeps the paths for as long as the id lasts, since consumers read them with no lock.
    ///
    /// Context: may sleep.
    pub(crate) fn set_paths(&self, paths: &Paths) -> Result {
        let pair =
            |recs: [Option<PathRec>; 2]| Opaque::new(recs.map(|it| it.unwrap_or(paths.primary)));
        let one_way = (paths.inbound.is_some() || paths.outbound.is_some())
            .then(|| KBox::new(pair([paths.inbound, paths.outbound]), GFP_KERNEL))
            .transpose()?;
        let two_way = pair([Some(paths.primary), paths.alternate]);
        if !self.paths.populate(PathStore { two_way, one_way }) {
            return Err(EALREADY);
        }
        let kept = self.paths.as_ref().ok_or(EINVAL)?;
        let primary = kept.two_way.get().cast::<bindings::sa_path_rec>();
        let [inbound, outbound] =
            [(0, &paths.inbound), (1, &paths.outbound)].map(|(index, rec)| {
                match (&kept.one_way, rec) {
                    (Some(recs), Some(_)) => recs
                        .get()
                        .cast::<bindings::sa_path_rec>()
                        .wrapping_add(index),
                    _ => ptr::null_mut(),
                }
            });
        store!(self, id.route.path_rec, primary);
        store!(self, id.route.path_rec_inbound, inbound);
        store!(self, id.route.path_rec_outbound, outbound);
        publish_barrier();
        store!(
            self,
            id.route.num_pri_alt_paths,
            1 + c_int::from(paths.alternate.is_some())
        );
        Ok(())
    }

    /// Context: may sleep.
    pub(crate) fn set_services(&self, services: &[ServiceRec]) -> Result {
        let mut copy = KVec::new();
        copy.extend_from_slice(services, GFP_KERNEL)?;
        if !self.services.populate(copy) {
            return Err(EALREADY);
        }
        let kept = self.services.as_ref().ok_or(EINVAL)?;
        store!(self, id.route.service_recs, kept.as_ptr().cast_mut().cast());
        publish_barrier();
        store!(self, id.route.num_service_recs, kept.len() as c_uint);
        Ok(())
    }
}

/// Readers go by one field, such as a count, so the others have to be there first.
fn publish_barrier() {
    kernel::sync::barrier::smp_mb(kernel::sync::barrier::Write);
}

/// Context: any.
impl Handle {
    pub(super) fn as_private(&self) -> *mut rdma_id_private {
        self.raw.get()
    }

    pub(super) fn as_raw(&self) -> *mut rdma_cm_id {
        // SAFETY: The structure is valid.
        unsafe { &raw mut (*self.as_private()).id }
    }

    /// Returns the id behind a consumer's pointer.
    ///
    /// The reference is counted, since the id may be destroyed by its handler during the call.
    ///
    /// # Safety
    ///
    /// `raw` must be the id of a consumer that has not destroyed it, or of an entry that is listed.
    pub(super) unsafe fn id(raw: *mut rdma_cm_id) -> Arc<Id> {
        // SAFETY: Every `rdma_cm_id` that we hand out is within a `Handle`.
        let private = unsafe { container_of!(raw, rdma_id_private, id) };
        // SAFETY: As above.
        let handle = unsafe { container_of!(Opaque::cast_from(private), Self, raw) };
        // SAFETY: C learns of a handle only by way of the `Arc<Id>` around it.
        let id = unsafe { container_of!(handle, Id, handle) };
        // SAFETY: `owner` or `tracking` holds that `Arc`, by the caller's promise.
        unsafe { ArcBorrow::from_raw(id) }.into()
    }

    pub(crate) fn net(&self) -> &Net {
        &self.net
    }

    pub(crate) fn space(&self) -> PortSpace {
        PortSpace(load!(self, id.ps))
    }

    pub(crate) fn qp_type(&self) -> QpType {
        QpType(load!(self, id.qp_type))
    }

    pub(crate) fn blueprint(&self) -> Blueprint {
        Blueprint {
            space: self.space(),
            qp_type: self.qp_type(),
        }
    }

    /// The id's lock keeps the parts in step.
    pub(crate) fn addressing(&self, _locked: &Inner) -> Addressing {
        let [local, remote] = self.socket_addresses().map(|bytes| {
            // SAFETY: The storage is initialised, aligned and large enough.
            Address::decode(&unsafe { words::read(bytes) })
        });
        let raw = self.as_raw();
        // SAFETY: The structure is valid.
        let link = unsafe { &raw const (*raw).route.addr.dev_addr };
        // SAFETY: It is initialised by the invariant, and has pointers, which align it.
        let link = unsafe { words::read(link) };
        Addressing {
            ends: Ends { local, remote },
            link: addr::link_from_raw(&link),
        }
    }

    pub(crate) fn set_addressing(&self, _locked: &mut Inner, addressing: &Addressing) {
        let Addressing { ends, link } = addressing;
        for (bytes, address) in self
            .socket_addresses()
            .into_iter()
            .zip([ends.local, ends.remote])
        {
            // SAFETY: The storage is aligned, and large enough.
            unsafe { words::write(bytes, &address.encode()) };
        }
        let link = addr::link_to_raw(link, &self.net);
        macro_rules! copy {
            ($($field:ident),+) => { $(store!(self, id.route.addr.dev_addr.$field, link.$field);)+ };
        }
        copy!(
            src_dev_addr,
            dst_dev_addr,
            broadcast,
            dev_type,
            bound_dev_if,
            network,
            hoplimit
        );
    }

    fn socket_addresses(&self) -> [*mut [u8; Address::SIZE]; 2] {
        let raw = self.as_raw();
        // SAFETY: The structure is valid.
        let local = unsafe { &raw mut (*raw).route.addr.src_addr };
        // SAFETY: As above.
        let remote = unsafe { &raw mut (*raw).route.addr.dst_addr };
        [local.cast(), remote.cast()]
    }

    pub(crate) fn paths(&self) -> Option<Paths> {
        let read = |recs: &Opaque<[PathRec; 2]>| {
            // SAFETY: The records are initialised, and their service ids align them.
            unsafe { words::read(recs.get()) }
        };
        let kept = self.paths.as_ref()?;
        let [primary, alternate] = read(&kept.two_way);
        let [inbound, outbound] = kept.one_way.as_deref().map_or([primary; 2], read);
        Some(Paths {
            primary,
            alternate: (load!(self, id.route.num_pri_alt_paths) == 2).then_some(alternate),
            inbound: (!load!(self, id.route.path_rec_inbound).is_null()).then_some(inbound),
            outbound: (!load!(self, id.route.path_rec_outbound).is_null()).then_some(outbound),
        })
    }

    pub(crate) fn set_alternate_path(&self, _locked: &mut Inner, path: &PathRec) -> Result {
        let first = self
            .paths
            .as_ref()
            .ok_or(EINVAL)?
            .two_way
            .get()
            .cast::<PathRec>();
        // SAFETY: There are two records, and both are only ever copied.
        unsafe { first.wrapping_add(1).write_volatile(*path) };
        publish_barrier();
        store!(self, id.route.num_pri_alt_paths, 2);
        Ok(())
    }

    /// # Safety
    ///
    /// `seat` must be kept until [`Handle::hide_seat`].
    pub(super) unsafe fn show_seat(&self, seat: &Seat) {
        let (port, device) = (seat.hardware(), seat.hardware().device());
        // SAFETY: There are no requirements.
        let transport = unsafe { bindings::rdma_node_get_transport(device.node_type().into()) };
        store!(self, id.route.addr.dev_addr.transport, transport);
        store!(
            self,
            id.route.addr.dev_addr.sgid_attr,
            GidEntry::as_raw(seat.source.as_deref())
        );
        store!(
            self,
            id.port_num,
            if seat.every_port { 0 } else { port.number() }
        );
        publish_barrier();
        store!(self, id.device, device.as_raw());
    }

    pub(super) fn hide_seat(&self) {
        store!(self, id.device, ptr::null_mut());
        store!(self, id.port_num, 0);
        store!(self, id.route.addr.dev_addr.sgid_attr, ptr::null());
    }

    /// Returns the `cm-idn` of `rdma resource`, which is zero until the id has a device.
    pub(crate) fn number(&self) -> u32 {
        // SAFETY: The structure is valid.
        unsafe { bindings::rdma_id_number(self.as_private()) }
    }

    /// Returns the first PSN that the id's QP expects.
    pub(crate) fn psn(&self) -> Psn {
        Psn::new(load!(self, seq_num))
    }

    pub(crate) fn qpn(&self) -> u32 {
        load!(self, qp_num)
    }

    pub(crate) fn show_tos(&self, tos: u8) {
        store!(self, tos, tos);
    }

    pub(crate) fn show_qpn(&self, qpn: u32) {
        store!(self, qp_num, qpn);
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
        store!(self, state, state);
    }
}
