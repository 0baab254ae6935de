// SPDX-License-Identifier: GPL-2.0

//! Queries for paths and services.

use super::Client;
use crate::{
    bindings,
    device::Port,
    gid,
    path::PathRec,
    proto::{
        cma::{
            Address,
            Link, //
        },
        wire::{
            Gid,
            ServiceId, //
        },
    },
};
use core::{
    ptr,
    slice, //
};
use kernel::{
    error::to_result,
    prelude::*, //
};

const SERVICE_TIMEOUT_MS: c_ulong = 2000;

/// Who waits for answers.
///
/// A query is known by a token and not by a reference, because the RDMA core answers it twice if a
/// cancel comes between the reply and the completion of the send.
pub trait Asker {
    /// Answers a [`PathQuestion`].
    ///
    /// Context: may sleep, but holds up the port's other management datagrams.
    fn paths_found(token: usize, paths: Result<&[PathRec]>);

    /// Answers a [`ServiceQuestion`].
    ///
    /// Context: as above.
    fn services_found(token: usize, services: Result<&[ServiceRec]>);
}

/// Asks for one reversible path.
pub struct PathQuestion<'a> {
    /// Its ends and partition.
    pub link: &'a Link,
    /// What it is for.
    pub service_id: ServiceId,
    /// The local address, whose flow information picks a traffic class.
    pub local: &'a Address,
    /// The class of service, for IPv4, which has no flow information.
    pub tos: u8,
}

/// Asks where a service is offered.
pub struct ServiceQuestion {
    /// Its id, if that is known.
    pub id: Option<ServiceId>,
    /// Its name, if that is known, padded with zeros.
    pub name: Option<[u8; 64]>,
}

/// Where a service is offered.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct ServiceRec(bindings::sa_service_rec);

impl ServiceRec {
    /// Returns the service's id, and the GID and partition key that it is reached at.
    ///
    /// Context: any.
    pub fn location(&self) -> (ServiceId, Gid, u16) {
        let id = ServiceId(u64::from_be(self.0.id));
        (id, Gid(self.0.gid), u16::from_be(self.0.pkey))
    }
}

/// Names a query that may still be under way.
pub struct Query {
    id: c_int,
    raw: *mut bindings::ib_sa_query,
}

// SAFETY: The pointer only serves as a name.
unsafe impl Send for Query {}

impl Query {
    /// Has the answer come soon, as an error, unless it has come already.
    ///
    /// Context: atomic.
    pub fn cancel(self) {
        // SAFETY: The core checks that the query still exists before it follows the pointer.
        unsafe { bindings::ib_sa_cancel_query(self.id, self.raw) }
    }

    fn start(send: impl FnOnce(&mut *mut bindings::ib_sa_query) -> c_int) -> Result<Self> {
        let mut raw = ptr::null_mut();
        let id = send(&mut raw);
        to_result(id)?;
        Ok(Self { id, raw })
    }
}

impl Client {
    /// Starts a query for a path.
    ///
    /// Context: may sleep.
    pub fn find_path<T: Asker>(
        &self,
        port: &Port,
        question: &PathQuestion<'_>,
        timeout_ms: c_ulong,
        token: usize,
    ) -> Result<Query> {
        let mut rec = bindings::sa_path_rec {
            sgid: gid::to_raw(question.link.source_gid()),
            dgid: gid::to_raw(question.link.destination_gid()),
            pkey: question.link.pkey().to_be(),
            service_id: question.service_id.0.to_be(),
            numb_path: 1,
            reversible: 1,
            ..Default::default()
        };
        if port.is_opa() {
            rec.rec_type = bindings::SA_PATH_REC_TYPE_OPA;
        }
        let flow_info = match question.local {
            Address::V6(v6) => Some(v6.flowinfo()),
            Address::Ib(ib) => Some(ib.flow_info),
            Address::V4(_) | Address::Other(_) => None,
        };
        let class = if let Some(flow_info) = flow_info {
            rec.traffic_class = (flow_info >> 20) as u8;
            bindings::SA_PATH_TRAFFIC_CLASS
        } else {
            rec.qos_class = u16::from(question.tos).to_be();
            bindings::SA_PATH_QOS_CLASS
        };
        // SAFETY: The client and the port are valid, and the record is copied.
        Query::start(|raw| unsafe {
            bindings::ib_sa_path_rec_get(
                self.0.get(),
                port.device().as_raw(),
                port.number(),
                &mut rec,
                (bindings::SA_PATH_ENDS | class) as u64,
                timeout_ms,
                kernel::bindings::GFP_KERNEL,
                Some(paths_found::<T>),
                ptr::without_provenance_mut(token),
                raw,
            )
        })
    }

    /// Starts a query for a service.
    ///
    /// Context: may sleep.
    pub fn find_service<T: Asker>(
        &self,
        port: &Port,
        question: &ServiceQuestion,
        token: usize,
    ) -> Result<Query> {
        let (mut rec, mut given) = (bindings::sa_service_rec::default(), 0);
        if let Some(id) = question.id {
            rec.id = id.0.to_be();
            given |= bindings::SA_SERVICE_ID;
        }
        if let Some(name) = question.name {
            rec.name = name;
            given |= bindings::SA_SERVICE_NAME;
        }
        // SAFETY: As in `find_path`.
        Query::start(|raw| unsafe {
            bindings::ib_sa_service_rec_get(
                self.0.get(),
                port.device().as_raw(),
                port.number(),
                &mut rec,
                given as u64,
                SERVICE_TIMEOUT_MS,
                kernel::bindings::GFP_KERNEL,
                Some(services_found::<T>),
                ptr::without_provenance_mut(token),
                raw,
            )
        })
    }
}

/// # Safety
///
/// If `status` is zero, `first` must be null or point to `count` records that last for `'a`.
unsafe fn records<'a, R>(status: c_int, first: *const R, count: c_uint) -> Result<&'a [R]> {
    to_result(status)?;
    if first.is_null() {
        return Ok(&[]);
    }
    // SAFETY: The caller's promise.
    Ok(unsafe { slice::from_raw_parts(first, count as usize) })
}

/// # Safety
///
/// Only for the RDMA core to call, for a query of [`Client::find_path`].
unsafe extern "C" fn paths_found<T: Asker>(
    status: c_int,
    first: *mut bindings::sa_path_rec,
    count: c_uint,
    context: *mut c_void,
) {
    // SAFETY: The core passes filled records, and `PathRec` is transparent.
    T::paths_found(context.addr(), unsafe {
        records(status, first.cast(), count)
    });
}

/// # Safety
///
/// Only for the RDMA core to call, for a query of [`Client::find_service`].
unsafe extern "C" fn services_found<T: Asker>(
    status: c_int,
    first: *mut bindings::sa_service_rec,
    count: c_uint,
    context: *mut c_void,
) {
    // SAFETY: The core passes filled records, and `ServiceRec` is transparent.
    T::services_found(context.addr(), unsafe {
        records(status, first.cast(), count)
    });
}
