// SPDX-License-Identifier: GPL-2.0

//! An id's paths and services. Consumers read them with no lock, so they last as long as the id.
//!
//! Readers go by a count, so that is stored last.

use super::{
    fields::shared_fields,
    Handle, //
};
use core::ptr;
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Relaxed,
            Release, //
        },
        SetOnce,
        SpinLockIrqGuard, //
    },
    types::Opaque, //
};
use rdma::{
    bindings::{
        sa_path_rec,
        sa_service_rec, //
    },
    os::once,
    path::{
        PathRec,
        Paths, //
    },
    sa::ServiceRec, //
};

type Pair = Opaque<[PathRec; 2]>;

struct PathStore {
    /// Primary and alternate, which C reads as an array.
    two_way: Pair,
    /// Inbound and outbound. They are rare, and would push the id into a slab of twice the size.
    one_way: Option<KBox<Pair>>,
}

#[derive(Default)]
pub(super) struct Route {
    paths: SetOnce<PathStore>,
    services: SetOnce<KVec<ServiceRec>>,
}

fn record(pair: &Pair, index: usize) -> *mut sa_path_rec {
    pair.get().cast::<sa_path_rec>().wrapping_add(index)
}

/// Context: any, unless stated.
impl Handle {
    shared_fields! {
        path_rec: *mut sa_path_rec = id.route.path_rec;
        inbound: *mut sa_path_rec = id.route.path_rec_inbound;
        outbound: *mut sa_path_rec = id.route.path_rec_outbound;
        num_pri_alt_paths: c_int = id.route.num_pri_alt_paths;
        service_recs: *mut sa_service_rec = id.route.service_recs;
        num_service_recs: c_uint = id.route.num_service_recs;
    }

    /// Context: may sleep.
    pub(crate) fn set_paths(&self, paths: &Paths) -> Result {
        let pair =
            |recs: [Option<PathRec>; 2]| Opaque::new(recs.map(|it| it.unwrap_or(paths.primary)));
        let one_way = (paths.inbound.is_some() || paths.outbound.is_some())
            .then(|| KBox::new(pair([paths.inbound, paths.outbound]), GFP_KERNEL))
            .transpose()?;
        let two_way = pair([Some(paths.primary), paths.alternate]);
        if !self.route.paths.populate(PathStore { two_way, one_way }) {
            return Err(EALREADY);
        }
        let kept = self.route.paths.as_ref().ok_or(EINVAL)?;
        let one_way = |index, rec: &Option<PathRec>| match (&kept.one_way, rec) {
            (Some(pair), Some(_)) => record(pair, index),
            _ => ptr::null_mut(),
        };
        self.path_rec().store(record(&kept.two_way, 0), Relaxed);
        self.inbound().store(one_way(0, &paths.inbound), Relaxed);
        self.outbound().store(one_way(1, &paths.outbound), Relaxed);
        let count = 1 + c_int::from(paths.alternate.is_some());
        self.num_pri_alt_paths().store(count, Release);
        Ok(())
    }

    pub(crate) fn paths(&self) -> Option<Paths> {
        // SAFETY: The records are initialised, and their service ids align them.
        let read = |pair: &Pair| unsafe { once::read(pair.get()) };
        let (kept, count) = (
            self.route.paths.as_ref()?,
            self.num_pri_alt_paths().load(Acquire),
        );
        let [primary, alternate] = read(&kept.two_way);
        let mut paths = Paths::new(primary);
        paths.alternate = (count == 2).then_some(alternate);
        if let Some([inbound, outbound]) = kept.one_way.as_deref().map(read) {
            paths.inbound = (!self.inbound().load(Relaxed).is_null()).then_some(inbound);
            paths.outbound = (!self.outbound().load(Relaxed).is_null()).then_some(outbound);
        }
        Some(paths)
    }

    pub(crate) fn set_alternate_path<T>(
        &self,
        _locked: &mut SpinLockIrqGuard<'_, T>,
        path: &PathRec,
    ) -> Result {
        let kept = self.route.paths.as_ref().ok_or(EINVAL)?;
        // SAFETY: There are two records, and both are only ever copied.
        unsafe { once::write(record(&kept.two_way, 1).cast(), path) };
        self.num_pri_alt_paths().store(2, Release);
        Ok(())
    }

    /// Context: may sleep.
    pub(crate) fn set_services(&self, services: &[ServiceRec]) -> Result {
        let mut copy = KVec::new();
        copy.extend_from_slice(services, GFP_KERNEL)?;
        if !self.route.services.populate(copy) {
            return Err(EALREADY);
        }
        let kept = self.route.services.as_ref().ok_or(EINVAL)?;
        self.service_recs()
            .store(kept.as_ptr().cast_mut().cast(), Relaxed);
        self.num_service_recs().store(kept.len() as c_uint, Release);
        Ok(())
    }
}
