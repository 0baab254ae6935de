// SPDX-License-Identifier: GPL-2.0

//! An id, and the calls on it.

use super::{
    callback::callback,
    Handler,
    EXTENSIONS, //
};
use crate::{
    addr::SockaddrStorage,
    bindings::{
        self,
        iw_cm_id, //
    },
    cm_id::{
        self,
        CmId, //
    },
    device::Device,
    export::raw_bytes,
    proto::cma::{
        Depths,
        Ends, //
    },
    verbs::{
        QpAttr,
        QpState, //
    },
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    },
};

impl CmId for iw_cm_id {
    type Extra = ARef<Device>;
    const DESTROY: unsafe extern "C" fn(*mut Self) = bindings::iw_destroy_cm_id;
}

/// An id, which keeps its device registered.
#[doc(alias = "iw_cm_id")]
pub type Id<H> = cm_id::Id<iw_cm_id, H>;

/// A `struct iw_cm_conn_param`.
pub struct ConnParam<'a> {
    /// The QP.
    pub qpn: u32,
    /// Its read depths.
    pub depths: Depths,
    /// The consumer's data.
    pub private_data: &'a [u8],
}

impl ConnParam<'_> {
    fn to_raw(&self) -> Result<bindings::iw_cm_conn_param> {
        let (private_data, len) = raw_bytes(self.private_data)?;
        Ok(bindings::iw_cm_conn_param {
            private_data,
            private_data_len: len.into(),
            ord: self.depths.initiator.into(),
            ird: self.depths.responder.into(),
            qpn: self.qpn,
        })
    }
}

/// Context: may sleep, unless stated.
impl<H: Handler> Id<H> {
    /// Creates an idle id. With `afonly`, a listener on IPv6 takes no request over IPv4.
    #[doc(alias = "iw_create_cm_id")]
    pub fn new(
        device: &Device,
        handler: Arc<H>,
        ends: &Ends,
        tos: Option<u8>,
        afonly: bool,
    ) -> Result<Self> {
        // The C manager would call operations that the device does not have.
        super::Provider::new(device)?;
        // SAFETY: The device is registered.
        let create = |context| unsafe {
            bindings::iw_create_cm_id(device.as_raw(), Some(callback::<H>), context)
        };
        // SAFETY: That returns an error, or a new id with this callback and the context.
        let id = unsafe { Self::create(Some(handler), device.into(), create) }?;
        let [local, remote] =
            [&ends.local, &ends.remote].map(|it| SockaddrStorage::from(it).to_raw());
        let raw = id.as_raw();
        // SAFETY: The id is live, and nobody reads its fields while it is idle.
        unsafe { ((*raw).local_addr, (*raw).remote_addr) = (local, remote) };
        // SAFETY: The id is live and idle.
        unsafe {
            bindings::iw_cm_id_set_socket_options(raw, tos.is_some(), tos.unwrap_or(0), afonly)
        };
        Ok(id)
    }

    /// Listens. A `backlog` of zero asks for the default.
    pub fn listen(&self, backlog: c_int) -> Result {
        // SAFETY: The id is live.
        to_result(unsafe { bindings::iw_cm_listen(self.as_raw(), backlog) })
    }

    /// Asks for a connection. The C manager would not survive a disconnect that raced with this.
    pub fn connect(&mut self, param: &ConnParam<'_>) -> Result {
        let mut param = param.to_raw()?;
        // SAFETY: The id is live, and the private data is borrowed.
        to_result(unsafe { bindings::iw_cm_connect(self.as_raw(), &mut param) })
    }

    /// Accepts the request that made the id.
    pub fn accept(&self, param: &ConnParam<'_>) -> Result {
        let mut param = param.to_raw()?;
        // SAFETY: The id is live, and the private data is borrowed.
        to_result(unsafe { bindings::iw_cm_accept(self.as_raw(), &mut param) })
    }

    /// Rejects the request that made the id.
    pub fn reject(&self, data: &[u8]) -> Result {
        let (data, len) = raw_bytes(data)?;
        // SAFETY: The id is live, and the data is borrowed.
        to_result(unsafe { bindings::iw_cm_reject(self.as_raw(), data, len) })
    }

    /// Closes the connection in good order.
    pub fn disconnect(&self) -> Result {
        // SAFETY: The id is live.
        to_result(unsafe { bindings::iw_cm_disconnect(self.as_raw(), 0) })
    }

    /// Ends the connection at once, by moving its QP to the error state.
    pub fn abort(&self) -> Result {
        // SAFETY: The id is live.
        to_result(unsafe { bindings::iw_cm_disconnect(self.as_raw(), 1) })
    }

    /// Returns what the QP needs to enter `state`.
    ///
    /// Context: any.
    #[inline(always)]
    pub fn init_qp_attr(&self, state: QpState) -> Result<QpAttr> {
        // SAFETY: The id is live, and both outputs are writable.
        QpAttr::filled(state, |attr, mask| unsafe {
            bindings::iw_cm_init_qp_attr(self.as_raw(), attr, mask)
        })
    }

    /// Names the state.
    ///
    /// Context: any.
    pub fn state_name(&self) -> Result<&'static CStr> {
        // SAFETY: The module that has made this id links against `iw_cm`, which keeps that loaded.
        let state_name = unsafe { EXTENSIONS.get() }?.state_name;
        // SAFETY: The id is live.
        let name = unsafe { state_name(self.as_raw()) };
        // SAFETY: It is a constant string, of a module that outlasts the caller's.
        Ok(unsafe { CStr::from_char_ptr(name) })
    }
}
