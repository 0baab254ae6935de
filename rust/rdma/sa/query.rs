// SPDX-License-Identifier: GPL-2.0

//! Queries for paths and services.

use super::{
    reach,
    unanswered::answer,
    Client,
    Query, //
};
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
    sa::Arc, //
};
use core::slice;
use kernel::{
    error::to_result,
    prelude::*, //
};

const SERVICE_TIMEOUT_MS: c_ulong = 2000;

/// Who waits for answers. Each query gets one, also if it is cancelled.
///
/// Context: may sleep, but holds up the port's other management datagrams.
pub trait Asker: Send + Sync + 'static {
    /// Answers a [`PathQuestion`].
    fn paths_found(self: Arc<Self>, paths: Result<&[PathRec]>);

    /// Answers a [`ServiceQuestion`].
    fn services_found(self: Arc<Self>, services: Result<&[ServiceRec]>);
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

impl Client {
    /// Starts a query for a path.
    ///
    /// Context: may sleep.
    pub fn find_path(
        &self,
        port: &Port,
        question: &PathQuestion<'_>,
        timeout_ms: c_ulong,
        asker: Arc<dyn Asker>,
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
        let _reached = reach(port)?;
        // SAFETY: The core has state for the port, and ends its queries before it frees that. The
        // record is copied.
        let send = |context, raw: &mut _| unsafe {
            bindings::ib_sa_path_rec_get(
                self.0.get(),
                port.device().as_raw(),
                port.number(),
                &mut rec,
                (bindings::SA_PATH_ENDS | class) as u64,
                timeout_ms,
                kernel::bindings::GFP_KERNEL,
                Some(paths_found),
                context,
                raw,
            )
        };
        // SAFETY: `paths_found` calls `answer`.
        unsafe { Query::start(asker, send) }
    }

    /// Starts a query for a service.
    ///
    /// Context: may sleep.
    pub fn find_service(
        &self,
        port: &Port,
        question: &ServiceQuestion,
        asker: Arc<dyn Asker>,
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
        let _reached = reach(port)?;
        // SAFETY: `reach` has shown that the core has state for the port, which outlasts its
        // queries. The record is copied.
        let send = |context, raw: &mut _| unsafe {
            bindings::ib_sa_service_rec_get(
                self.0.get(),
                port.device().as_raw(),
                port.number(),
                &mut rec,
                given as u64,
                SERVICE_TIMEOUT_MS,
                kernel::bindings::GFP_KERNEL,
                Some(services_found),
                context,
                raw,
            )
        };
        // SAFETY: `services_found` calls `answer`.
        unsafe { Query::start(asker, send) }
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
    // SAFETY: The status is zero and the pointer not null, so there are `count` records.
    Ok(unsafe { slice::from_raw_parts(first, count as usize) })
}

/// # Safety
///
/// Only for the RDMA core to call, for a query of [`Client::find_path`].
unsafe extern "C" fn paths_found(
    status: c_int,
    first: *mut bindings::sa_path_rec,
    count: c_uint,
    context: *mut c_void,
) {
    let Some(asker) = answer(context) else { return };
    // SAFETY: The core passes filled records, and `PathRec` is transparent.
    asker.paths_found(unsafe { records(status, first.cast(), count) });
}

/// # Safety
///
/// Only for the RDMA core to call, for a query of [`Client::find_service`].
unsafe extern "C" fn services_found(
    status: c_int,
    first: *mut bindings::sa_service_rec,
    count: c_uint,
    context: *mut c_void,
) {
    let Some(asker) = answer(context) else { return };
    // The core leaves in this field what was on the heap, and `rdma_ucm` gives it to user space.
    for index in 0..count as usize {
        let record = first.wrapping_add(index);
        // SAFETY: The core passes `count` records, which are ours for the call.
        unsafe { (*record).reserved = [0; 2] };
    }
    // SAFETY: The records are filled now, and `ServiceRec` is transparent.
    asker.services_found(unsafe { records(status, first.cast(), count) });
}
