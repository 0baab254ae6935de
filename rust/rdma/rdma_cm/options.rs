// SPDX-License-Identifier: GPL-2.0

//! The options of an id.

use super::{
    Functions,
    Handler,
    Id,
    EXTENSIONS, //
};
use crate::{
    bindings,
    path::PathRec, //
};
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*, //
};

/// Context: may sleep.
impl<H: Handler> Id<H> {
    fn extensions(&self) -> Result<&Functions> {
        // SAFETY: The module that has made this id links against `rdma_cm`, which keeps that
        // loaded.
        unsafe { EXTENSIONS.get() }
    }

    /// Chooses the type of service.
    pub fn set_service_type(&self, tos: u8) {
        // SAFETY: The id is live.
        unsafe { bindings::rdma_set_service_type(self.as_raw(), tos.into()) }
    }

    /// Chooses whether the id shares its port with others that say so too.
    pub fn set_reuseaddr(&self, reuse: bool) -> Result {
        // SAFETY: The id is live.
        to_result(unsafe { bindings::rdma_set_reuseaddr(self.as_raw(), reuse.into()) })
    }

    /// Chooses whether the id leaves its port to other address families.
    pub fn set_afonly(&self, only: bool) -> Result {
        // SAFETY: The id is live.
        to_result(unsafe { bindings::rdma_set_afonly(self.as_raw(), only.into()) })
    }

    /// Chooses the ACK timeout of its QP.
    pub fn set_ack_timeout(&self, timeout: u8) -> Result {
        // SAFETY: The id is live.
        to_result(unsafe { bindings::rdma_set_ack_timeout(self.as_raw(), timeout) })
    }

    /// Promises that the handler never blocks and makes no call on any id, so that events can reach
    /// it without a work queue. The C manager makes no use of that.
    pub fn set_nowait(&self) {
        if let Ok(functions) = self.extensions() {
            // SAFETY: The id is live.
            unsafe { (functions.set_nowait)(self.as_raw()) }
        }
    }

    /// Chooses how long a silent peer is waited for.
    pub fn set_cm_timeout(&self, response_timeout: u8, retries: u8) -> Result {
        let set_cm_timeout = self.extensions()?.set_cm_timeout;
        // SAFETY: The id is live.
        to_result(unsafe { set_cm_timeout(self.as_raw(), response_timeout, retries) })
    }

    /// Chooses for how many seconds the peer of an established connection may be silent. Zero means
    /// for ever.
    pub fn set_peer_timeout(&self, seconds: u32) -> Result {
        let set_peer_timeout = self.extensions()?.set_peer_timeout;
        // SAFETY: The id is live.
        to_result(unsafe { set_peer_timeout(self.as_raw(), seconds) })
    }

    /// Chooses with 1 or 0 whether the id is bound to its address alone, whichever device has that.
    pub fn set_freebind(&self, on: u32) -> Result {
        let set_freebind = self.extensions()?.set_freebind;
        // SAFETY: The id is live.
        to_result(unsafe { set_freebind(self.as_raw(), on) })
    }

    /// Gives the connection a path to migrate to. Without one, only asks for the events.
    pub fn set_alt_path(&self, mut path: Option<PathRec>) -> Result {
        let set_alt_path = self.extensions()?.set_alt_path;
        let path = path.as_mut().map_or(ptr::null_mut(), PathRec::as_raw);
        // SAFETY: The id is live, and the path is null or ours.
        to_result(unsafe { set_alt_path(self.as_raw(), path) })
    }
}
