// SPDX-License-Identifier: GPL-2.0

//! Reading what an id has found. The manager may be storing it meanwhile, but frees none of it
//! except within a call.

use super::{
    Handler,
    Id, //
};
use crate::{
    addr,
    bindings::{
        self,
        rdma_id_private, //
    },
    device::Port,
    os::once,
    path::PathRec,
    proto::{
        cma::{
            Address,
            Ends,
            PortSpace, //
        },
        ucma::{
            abi::ServiceRec,
            Fabric,
            Placement,
            Whereabouts, //
        },
    },
};
use core::mem::offset_of;
use kernel::{
    prelude::*,
    sync::atomic::{
        atomic_load,
        Acquire,
        Relaxed, //
    },
};

const _: () = assert!(size_of::<bindings::sa_service_rec>() == size_of::<ServiceRec>());

fn placement(port: &Port) -> Placement {
    let fabric = if port.has_sa() {
        Some(Fabric::InfiniBand)
    } else if port.is_roce() {
        Some(Fabric::Roce)
    } else {
        port.cap_iw_cm().then_some(Fabric::Iwarp)
    };
    Placement {
        guid: port.device().guid(),
        index: port.device().index(),
        port: port.number(),
        fabric,
    }
}

/// Context: any.
impl<H: Handler> Id<H> {
    /// Returns whether the answer to a query, which has this state, may be half stored.
    ///
    /// The C manager counts the records before it fills them. Only a call starts a query.
    fn may_be_storing(&mut self, query: bindings::rdma_cm_state) -> bool {
        let private = self
            .as_raw()
            .wrapping_byte_sub(offset_of!(rdma_id_private, id))
            .cast::<rdma_id_private>();
        // SAFETY: With either manager the id lies in this structure, and its state is stored whole.
        let state = unsafe { atomic_load(&raw mut (*private).state, Acquire) };
        [query, bindings::RDMA_CM_DEVICE_REMOVAL].contains(&state)
    }

    /// Returns the addresses and the port.
    pub fn whereabouts(&mut self) -> Whereabouts {
        let (placement, raw) = (self.port().ok().as_ref().map(placement), self.as_raw());
        // SAFETY: The id is live, and its port space does not change.
        let (space, addr) = unsafe { ((*raw).ps, &raw const (*raw).route.addr) };
        // SAFETY: The structure is valid.
        let (ends, link) = unsafe {
            (
                [&raw const (*addr).src_addr, &raw const (*addr).dst_addr],
                &raw const (*addr).dev_addr,
            )
        };
        // SAFETY: The storage is initialised, aligned and large enough, and any bytes are an
        // address.
        let [local, remote] = ends.map(|it| Address::decode(&unsafe { once::read(it.cast()) }));
        // SAFETY: It is initialised, and has pointers, which align it. None of them is followed.
        let link = addr::link_from_raw(&unsafe { once::read(link) });
        Whereabouts {
            space: PortSpace(space),
            ends: Ends { local, remote },
            link,
            placement,
        }
    }

    /// Returns the primary path, and then the alternate, as far as the id has them.
    pub fn paths(&mut self) -> impl Iterator<Item = PathRec> + '_ {
        let (raw, is_pending) = (
            self.as_raw(),
            self.may_be_storing(bindings::RDMA_CM_ROUTE_QUERY),
        );
        // SAFETY: The id is live, and the managers store the count whole.
        let count = unsafe { atomic_load(&raw mut (*raw).route.num_pri_alt_paths, Acquire) };
        // SAFETY: The id is live, and the managers store the pointer whole.
        let first = unsafe { atomic_load(&raw mut (*raw).route.path_rec, Relaxed) };
        let count = if is_pending || first.is_null() {
            0
        } else {
            count.clamp(0, 2) as usize
        };
        (0..count).map(move |index| {
            // SAFETY: No query is under way, so that many records are filled. They last while the
            // id is borrowed.
            unsafe { once::read(first.wrapping_add(index).cast::<PathRec>()) }
        })
    }

    /// Returns the services that the id has found, or `ENODATA`.
    pub fn services(&mut self) -> Result<impl ExactSizeIterator<Item = ServiceRec> + '_> {
        let (raw, is_pending) = (
            self.as_raw(),
            self.may_be_storing(bindings::RDMA_CM_ADDRINFO_QUERY),
        );
        // SAFETY: The id is live, and the managers store the count whole.
        let count = unsafe { atomic_load(&raw mut (*raw).route.num_service_recs, Acquire) };
        // SAFETY: The id is live, and the managers store the pointer whole.
        let first = unsafe { atomic_load(&raw mut (*raw).route.service_recs, Relaxed) };
        if is_pending || first.is_null() {
            return Err(ENODATA);
        }
        Ok((0..count as usize).map(move |index| {
            // SAFETY: No query is under way, so that many are filled. They last as long as the id.
            let mut record: ServiceRec = unsafe { once::read(first.wrapping_add(index).cast()) };
            // The C manager leaves in this field what was on the heap.
            record[offset_of!(bindings::sa_service_rec, reserved)..][..2].fill(0);
            record
        }))
    }
}
