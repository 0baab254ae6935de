// SPDX-License-Identifier: GPL-2.0

//! An id of `ib_cm`: `include/rdma/ib_cm.h`.

use super::{
    event::{
        raw_bytes,
        raw_ece, //
    },
    ib_events::{
        on_event,
        on_request, //
    },
    lower::as_context,
    trace::Point,
    QpType, //
};
use crate::{
    event::Terms,
    id::Id,
    route::Paths, //
};
use core::ptr;
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    },
};
use rdma::{
    bindings::{
        self,
        ib_cm_id, //
    },
    device::Device,
    diagnosis::{
        names,
        WireInfo, //
    },
    gid::GidEntry,
    path::PathRec,
    proto::{
        ib::Timeout,
        wire::{
            AprStatus,
            Psn,
            RejectReason,
            ServiceId, //
        }, //
    }, //
};

/// A QP's retry counts have three bits.
const MAX_QP_RETRIES: u8 = 7;

rdma::optional_function!(ib_cm_set_timeout: unsafe extern "C" fn(*mut ib_cm_id, u8, u8) -> c_int);
rdma::optional_function!(ib_cm_set_listing:
    unsafe extern "C" fn(*mut ib_cm_id, bindings::ib_cm_listing) -> c_int);
rdma::optional_function!(ib_cm_get_info: unsafe extern "C" fn(*mut ib_cm_id, *mut bindings::ib_cm_info));
rdma::optional_function!(ib_send_cm_lap:
    unsafe extern "C" fn(*mut ib_cm_id, *mut bindings::sa_path_rec, *const c_void, u8) -> c_int);
rdma::optional_function!(ib_send_cm_apr:
    unsafe extern "C" fn(*mut ib_cm_id, u32, *mut c_void, u8, *const c_void, u8) -> c_int);

/// What an adapter has reported of a QP.
#[derive(Clone, Copy)]
pub(crate) struct QpEvent(pub(super) bindings::ib_event_type);

impl QpEvent {
    pub(crate) const MIGRATED: Self = Self(bindings::IB_EVENT_PATH_MIG);
}

/// Dropping it destroys the id, and may sleep.
///
/// # Invariants
///
/// It owns `raw`, or one share of it if that is a listener. The context of any other id is `user`.
/// `_device` is the id's device. `raw` is null only while a surrendered id is dropped.
pub(crate) struct IbId {
    raw: *mut ib_cm_id,
    user: Option<Arc<Id>>,
    _device: ARef<Device>,
}

// SAFETY: Any thread may use and destroy an id.
unsafe impl Send for IbId {}
// SAFETY: The functions of `ib_cm` lock the id themselves.
unsafe impl Sync for IbId {}

impl Drop for IbId {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            // SAFETY: It is ours by the invariant. The fields are dropped after the last callback.
            unsafe { bindings::ib_destroy_cm_id(self.raw) }
        }
    }
}

/// Context: may sleep.
impl IbId {
    pub(crate) fn create(device: &Device, user: &Arc<Id>) -> Result<Self> {
        // SAFETY: The device is registered, and the context is the one that the handler expects.
        let raw =
            unsafe { bindings::ib_create_cm_id(device.as_raw(), Some(on_event), as_context(user)) };
        // SAFETY: It is what `ib_cm` has just returned for these.
        unsafe { Self::own(raw, device, Some(user)) }
    }

    pub(crate) fn listen(device: &Device, service_id: ServiceId) -> Result<Self> {
        let service_id = service_id.0.to_be();
        // SAFETY: The device is registered, and the handler needs no context.
        let raw =
            unsafe { bindings::ib_cm_insert_listen(device.as_raw(), Some(on_request), service_id) };
        // SAFETY: It is what `ib_cm` has just returned for these.
        unsafe { Self::own(raw, device, None) }
    }

    /// # Safety
    ///
    /// `raw` must be an error, or an id that upholds the invariant.
    unsafe fn own(raw: *mut ib_cm_id, device: &Device, user: Option<&Arc<Id>>) -> Result<Self> {
        let raw = from_err_ptr(raw)?;
        if let Some(set_listing) = ib_cm_set_listing() {
            // SAFETY: The id is valid. This choice cannot fail.
            unsafe { set_listing(raw, bindings::IB_CM_UNLISTED) };
        }
        Ok(Self {
            raw,
            user: user.cloned(),
            _device: device.into(),
        })
    }

    /// # Safety
    ///
    /// The callback that announces `raw` must be running. If that is to return anything but zero,
    /// the result must be surrendered first.
    pub(super) unsafe fn adopt(
        raw: *mut ib_cm_id,
        device: &Device,
        user: &Arc<Id>,
    ) -> Result<Self> {
        // SAFETY: The id is valid during its callback.
        if unsafe { (*raw).device } != device.as_raw() {
            return Err(ENODEV);
        }
        // SAFETY: No other callback of the id can run now, and the field is the consumer's to set.
        unsafe { (*raw).context = as_context(user) };
        // SAFETY: As above.
        unsafe { (*raw).cm_handler = Some(on_event) };
        Ok(Self {
            raw,
            user: Some(user.clone()),
            _device: device.into(),
        })
    }

    /// Leaves the id to `ib_cm`, for a callback that is about to return an error.
    pub(super) fn surrender(mut self) {
        self.raw = ptr::null_mut();
    }

    pub(crate) fn request(
        &self,
        service_id: ServiceId,
        mut paths: Paths,
        source: Option<&GidEntry>,
        qp_type: QpType,
        psn: Psn,
        terms: &Terms<'_>,
    ) -> Result {
        let optional =
            |rec: &mut Option<PathRec>| rec.as_mut().map_or(ptr::null_mut(), PathRec::as_raw);
        let (private_data, private_data_len) = raw_bytes(terms.private_data);
        let timeout = self.timeout();
        let mut param = bindings::ib_cm_req_param {
            service_id: service_id.0.to_be(),
            primary_path: paths.primary.as_raw(),
            alternate_path: optional(&mut paths.alternate),
            primary_path_inbound: optional(&mut paths.inbound),
            primary_path_outbound: optional(&mut paths.outbound),
            ppath_sgid_attr: GidEntry::as_raw(source),
            remote_cm_response_timeout: timeout.response.get(),
            local_cm_response_timeout: timeout.response.get(),
            max_cm_retries: timeout.retries,
            qp_type: qp_type.0,
            qp_num: terms.qpn,
            starting_psn: psn.get(),
            initiator_depth: terms.depths.initiator,
            responder_resources: terms.depths.responder,
            flow_control: terms.flow_control,
            retry_count: terms.retry_count.min(MAX_QP_RETRIES),
            rnr_retry_count: terms.rnr_retry_count.min(MAX_QP_RETRIES),
            srq: (terms.srq != 0).into(),
            ece: raw_ece(terms.ece),
            private_data,
            private_data_len,
        };
        self.trace(Point::SendReq);
        // SAFETY: The id is valid, and so is all that `param` points to.
        to_result(unsafe { bindings::ib_send_cm_req(self.raw, &mut param) })
    }

    pub(crate) fn propose_path(&self, mut path: PathRec) -> Result {
        let send = ib_send_cm_lap().ok_or(EOPNOTSUPP)?;
        // SAFETY: The id is valid, and so is the path.
        to_result(unsafe { send(self.raw, path.as_raw(), ptr::null(), 0) })
    }

    pub(crate) fn find_service(
        &self,
        service_id: ServiceId,
        mut path: PathRec,
        source: Option<&GidEntry>,
        terms: &Terms<'_>,
    ) -> Result {
        let (private_data, private_data_len) = raw_bytes(terms.private_data);
        let timeout = self.timeout();
        let mut param = bindings::ib_cm_sidr_req_param {
            service_id: service_id.0.to_be(),
            path: path.as_raw(),
            sgid_attr: GidEntry::as_raw(source),
            timeout_ms: timeout.response.millis().0 as c_ulong,
            max_cm_retries: timeout.retries,
            private_data,
            private_data_len,
        };
        self.trace(Point::SendSidrReq);
        // SAFETY: The id is valid, and so is all that `param` points to.
        to_result(unsafe { bindings::ib_send_cm_sidr_req(self.raw, &mut param) })
    }
}

/// Context: atomic, unless stated.
impl IbId {
    pub(super) fn as_raw(&self) -> *mut ib_cm_id {
        self.raw
    }

    fn trace(&self, point: Point) {
        if let Some(user) = &self.user {
            user.handle.trace(point);
        }
    }

    fn state(&self) -> bindings::ib_cm_state {
        // SAFETY: The id is valid.
        let state = unsafe { &raw const (*self.raw).state };
        // SAFETY: As above, and the field is only ever stored whole.
        unsafe { state.read_volatile() }
    }

    pub(crate) fn state_name(&self) -> &'static CStr {
        names::ib_state(self.state())
    }

    /// The C `ib_cm` does not say.
    pub(crate) fn info(&self) -> Option<WireInfo> {
        let (get, mut info) = (ib_cm_get_info()?, bindings::ib_cm_info::default());
        // SAFETY: Both are valid.
        unsafe { get(self.raw, &mut info) };
        Some(WireInfo::from_raw(&info))
    }

    fn timeout(&self) -> Timeout {
        let chosen = (self.user.as_ref()).and_then(|id| id.options().chosen_timeout());
        chosen.unwrap_or(Timeout::USUAL)
    }

    /// The C `ib_cm` keeps to the REQ's timeout.
    ///
    /// Context: any.
    pub(crate) fn set_timeout(&self, timeout: Timeout) {
        if let Some(set) = ib_cm_set_timeout() {
            // SAFETY: The id is valid. This fails while it has no peer, and so no message to time.
            unsafe { set(self.raw, timeout.response.get(), timeout.retries) };
        }
    }

    /// Has a repeat of the message that is being handled answered with an MRA.
    pub(crate) fn ask_for_patience(&self) {
        self.trace(Point::PrepareMra);
        // SAFETY: The id is valid. This fails if the message has been answered, which is as well.
        unsafe { bindings::ib_prepare_cm_mra(self.raw) };
    }

    pub(crate) fn reply(&self, psn: Psn, terms: &Terms<'_>) -> Result {
        let (private_data, private_data_len) = raw_bytes(terms.private_data);
        let mut param = bindings::ib_cm_rep_param {
            qp_num: terms.qpn,
            starting_psn: psn.get(),
            initiator_depth: terms.depths.initiator,
            responder_resources: terms.depths.responder,
            failover_accepted: 0,
            flow_control: terms.flow_control,
            rnr_retry_count: terms.rnr_retry_count.min(MAX_QP_RETRIES),
            srq: (terms.srq != 0).into(),
            ece: raw_ece(terms.ece),
            private_data,
            private_data_len,
        };
        self.trace(Point::SendRep);
        // SAFETY: The id is valid, and so is the private data.
        to_result(unsafe { bindings::ib_send_cm_rep(self.raw, &mut param) })
    }

    pub(crate) fn confirm(&self) -> Result {
        self.trace(Point::SendRtu);
        // SAFETY: The id is valid.
        to_result(unsafe { bindings::ib_send_cm_rtu(self.raw, ptr::null(), 0) })
    }

    pub(crate) fn reject(&self, reason: RejectReason, data: &[u8]) -> Result {
        let (reason, (data, len)) = (reason.0.into(), raw_bytes(data));
        self.trace(Point::SendRej);
        // SAFETY: The id is valid, and so is the private data.
        to_result(unsafe {
            bindings::ib_send_cm_rej(self.raw, reason, ptr::null_mut(), 0, data, len)
        })
    }

    pub(crate) fn answer_proposal(&self, status: AprStatus) -> Result {
        let send = ib_send_cm_apr().ok_or(EOPNOTSUPP)?;
        // SAFETY: The id is valid.
        to_result(unsafe {
            send(
                self.raw,
                status.0.into(),
                ptr::null_mut(),
                0,
                ptr::null(),
                0,
            )
        })
    }

    /// Starts a disconnection, or completes the peer's. In any other state nothing is left to do.
    ///
    /// An error means that an established connection has ended without its DREQ.
    pub(crate) fn disconnect(&self) -> Result {
        let was_established = self.state() == bindings::IB_CM_ESTABLISHED;
        self.trace(Point::Disconnect);
        // SAFETY: The id is valid.
        let sent = to_result(unsafe { bindings::ib_send_cm_dreq(self.raw, ptr::null(), 0) });
        if sent.is_ok() {
            self.trace(Point::SentDreq);
            return sent;
        }
        // SAFETY: As above.
        if unsafe { bindings::ib_send_cm_drep(self.raw, ptr::null(), 0) } == 0 {
            self.trace(Point::SentDrep);
        }
        if was_established {
            sent
        } else {
            Ok(())
        }
    }

    pub(crate) fn offer_service(&self, terms: &Terms<'_>) -> Result {
        self.answer_for_service(bindings::IB_SIDR_SUCCESS, terms)
    }

    pub(crate) fn refuse_service(&self, private_data: &[u8]) -> Result {
        let terms = Terms {
            private_data,
            ..Terms::default()
        };
        self.answer_for_service(bindings::IB_SIDR_REJECT, &terms)
    }

    fn answer_for_service(&self, status: bindings::ib_cm_sidr_status, terms: &Terms<'_>) -> Result {
        let (private_data, private_data_len) = raw_bytes(terms.private_data);
        let mut param = bindings::ib_cm_sidr_rep_param {
            status,
            qp_num: terms.qpn,
            qkey: terms.qkey,
            ece: raw_ece(terms.ece),
            private_data,
            private_data_len,
            ..Default::default()
        };
        self.trace(Point::SendSidrRep);
        // SAFETY: The id is valid, and so is the private data.
        to_result(unsafe { bindings::ib_send_cm_sidr_rep(self.raw, &mut param) })
    }

    /// Context: any.
    pub(crate) fn notify(&self, event: QpEvent) -> Result {
        // SAFETY: The id is valid.
        to_result(unsafe { bindings::ib_cm_notify(self.raw, event.0) })
    }
}
