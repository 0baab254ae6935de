// SPDX-License-Identifier: GPL-2.0

//! An id's paths and services. Consumers read them with no lock, so they last as long as the id.
//!
//! Readers go by a count, so that is stored last.

use super::{
    fields::shared_fields, //
    Handle,
};
use core::{
    convert::Infallible,
    ptr, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Relaxed,
            Release, //
        }, //
        SetOnce,
        SpinLockIrqGuard,
    },
    types::Opaque, //
};
use rdma::{
    bindings::{
        sa_path_rec,
        sa_service_rec, //
    },
    os::{
        memcg,
        once, //
    },
    path::PathRec,
    sa::ServiceRec, //
};

const ALTERNATE: usize = 1;
const INBOUND: usize = 2;
const OUTBOUND: usize = 3;

/// What most ids do without. A lone path lies in the C structure itself.
struct Extras {
    /// The primary path comes first, since C reads that and the alternate as an array.
    paths: Opaque<[PathRec; 4]>,
    services: SetOnce<KVec<ServiceRec>>,
}

#[derive(Default)]
pub(super) struct Route(SetOnce<KBox<Extras>>);

impl Route {
    /// Context: may sleep.
    #[inline(never)]
    fn extras(&self) -> Result<&Extras> {
        if self.0.as_ref().is_none() {
            let extras = init!(Extras {
                paths: Opaque::zeroed(),
                services: SetOnce::new(),
            });
            self.0.populate(KBox::init(extras, memcg::flags())?);
        }
        self.0.as_ref().map(|it| &**it).ok_or(EBUSY)
    }
}

impl Extras {
    fn record(&self, index: usize) -> *mut sa_path_rec {
        self.paths.get().cast::<sa_path_rec>().wrapping_add(index)
    }

    fn store(&self, index: usize, path: &PathRec) -> *mut sa_path_rec {
        let record = self.record(index.min(OUTBOUND));
        // SAFETY: There are that many records, and each is only ever copied.
        unsafe { once::write(record.cast(), path) };
        record
    }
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

    /// Gives the structure's pointer a blank path, ahead of one that comes in another task.
    ///
    /// The C `rdma_ucm` loads the count and then the pointer, with no barrier between them.
    ///
    /// Context: may sleep. The calls that lead here exclude each other, and [`Handle::set_paths`].
    pub(crate) fn expect_paths(&self) -> Result {
        if self.path_rec().load(Relaxed).is_null() {
            let room = self.room_for_path();
            let blank = room.map_or_else(|| self.rest.route.extras().map(|it| it.record(0)), Ok)?;
            self.path_rec().store(blank, Release);
        }
        Ok(())
    }

    /// Stores the first paths that the id gets. The calls that lead here exclude each other.
    ///
    /// Context: may sleep.
    pub(crate) fn set_paths(
        &self,
        primary: &PathRec,
        alternate: Option<&PathRec>,
        one_way: [Option<&PathRec>; 2],
    ) -> Result {
        if self.num_pri_alt_paths().load(Relaxed) != 0 {
            return Err(EALREADY);
        }
        let first = match (self.room_for_path(), alternate, one_way) {
            (Some(room), None, [None, None]) => {
                // SAFETY: The room fits a record, which is only ever copied.
                unsafe { once::write(room.cast(), primary) };
                room
            }
            (_, _, [inbound, outbound]) => {
                let extras = self.rest.route.extras()?;
                let store = |index, path: Option<_>| {
                    path.map_or(ptr::null_mut(), |it| extras.store(index, it))
                };
                store(ALTERNATE, alternate);
                self.inbound().store(store(INBOUND, inbound), Release);
                self.outbound().store(store(OUTBOUND, outbound), Release);
                store(0, Some(primary))
            }
        };
        self.path_rec().store(first, Release);
        self.num_pri_alt_paths()
            .store(1 + c_int::from(alternate.is_some()), Release);
        Ok(())
    }

    /// `record` is one of the structure's pointers.
    fn read_path(&self, record: *mut sa_path_rec) -> Option<PathRec> {
        // SAFETY: By the handle's invariant it points to a record that lasts, and that was written
        // first.
        (!record.is_null()).then(|| unsafe { once::read(record.cast()) })
    }

    /// Changes the MTU of the primary and the alternate path.
    pub(crate) fn set_path_mtu(&self, mtu: u8) {
        let (count, first) = (
            self.num_pri_alt_paths().load(Acquire),
            self.path_rec().load(Acquire),
        );
        for record in (0..count.clamp(0, 2)).map(|it| first.wrapping_offset(it as isize)) {
            // SAFETY: The pointer is stored before the count, and leads to that many records, which
            // last.
            unsafe { (&raw mut (*record).mtu).write_volatile(mtu) };
        }
    }

    pub(crate) fn primary_path(&self) -> Option<PathRec> {
        if self.num_pri_alt_paths().load(Acquire) == 0 {
            return None;
        }
        self.read_path(self.path_rec().load(Acquire))
    }

    /// Returns the alternate, the inbound and the outbound path, unless it surely has none of them.
    ///
    /// Context: may sleep.
    #[inline(never)]
    pub(crate) fn other_paths(&self) -> Result<Option<KBox<[Option<PathRec>; 3]>>> {
        let Some(extras) = self.rest.route.0.as_ref() else {
            return Ok(None);
        };
        let has_alternate = self.num_pri_alt_paths().load(Acquire) == 2;
        let alternate = if has_alternate {
            extras.record(ALTERNATE)
        } else {
            ptr::null_mut()
        };
        let records = [
            alternate,
            self.inbound().load(Acquire),
            self.outbound().load(Acquire),
        ];
        let paths = pin_init::init_array_from_fn(|index| self.read_path(records[index]));
        Ok(Some(KBox::init::<Infallible>(paths, GFP_KERNEL)?))
    }

    /// Context: may sleep.
    pub(crate) fn make_room_for_alternate_path(&self) -> Result {
        self.rest.route.extras().map(drop)
    }

    pub(crate) fn set_alternate_path<T>(
        &self,
        _locked: &mut SpinLockIrqGuard<'_, T>,
        path: &PathRec,
    ) -> Result {
        let (extras, primary) = self
            .rest
            .route
            .0
            .as_ref()
            .zip(self.primary_path())
            .ok_or(EINVAL)?;
        extras.store(ALTERNATE, path);
        self.path_rec().store(extras.store(0, &primary), Release);
        self.num_pri_alt_paths().store(2, Release);
        Ok(())
    }

    /// Context: may sleep.
    pub(crate) fn set_services(&self, services: &[ServiceRec]) -> Result {
        let mut copy = KVec::new();
        copy.extend_from_slice(services, GFP_KERNEL)?;
        let extras = self.rest.route.extras()?;
        if !extras.services.populate(copy) {
            return Err(EALREADY);
        }
        let kept = extras.services.as_ref().ok_or(EINVAL)?;
        self.service_recs()
            .store(kept.as_ptr().cast_mut().cast(), Release);
        self.num_service_recs().store(kept.len() as c_uint, Release);
        Ok(())
    }
}
