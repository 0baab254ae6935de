// SPDX-License-Identifier: GPL-2.0

//! Handing an id to the operations of its device.
//!
//! A provider trusts its caller to keep to an order: a request, for one, must be answered only
//! once. A call that does not suit the id's [`Role`] therefore fails before it gets there.

use super::handle::Role;
use crate::{
    abi::Handle,
    id::Id, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc, //
};
use rdma::{
    bindings,
    export::{
        raw_bytes,
        FromC, //
    },
    iw_cm::Provider, //
};

/// Anything but zero is a failure, after which no event must be waited for.
fn outcome(returned: c_int) -> Result {
    match returned {
        1.. => Err(EIO),
        _ => to_result(returned),
    }
}

/// A consumer's parameters. They go to the provider as they are, and it may change them.
pub(crate) struct Params<'a>(&'a mut bindings::iw_cm_conn_param);

impl FromC for Params<'_> {
    type Raw = *mut bindings::iw_cm_conn_param;

    unsafe fn from_c(raw: Self::Raw, _: u8) -> Self {
        // SAFETY: The pointer is valid, and the consumer lends what it points to for the call.
        Self(unsafe { &mut *raw })
    }
}

impl Params<'_> {
    /// Context: any.
    pub(crate) fn qpn(&self) -> u32 {
        self.0.qpn
    }
}

impl Handle {
    /// Runs `operation` on an id of `provider` that has the role `from`.
    ///
    /// Its next role is the first of `to` if that succeeds, and else the second.
    fn call(
        id: &Arc<Id>,
        provider: &Provider,
        from: Role,
        to: [Role; 2],
        operation: impl FnOnce(*mut bindings::iw_cm_id) -> c_int,
    ) -> Result {
        if id.handle.device() != provider.key() {
            return Err(EINVAL);
        }
        id.handle.recast(from, || {
            let result = outcome(operation(id.handle.as_raw()));
            (to[usize::from(result.is_err())], result)
        })
    }

    /// Context: may sleep.
    pub(crate) fn listen(id: &Arc<Id>, provider: &Provider, backlog: i32) -> Result {
        // SAFETY: The id is valid and has the right role, and `provider` keeps its device
        // registered.
        let listen = |raw| unsafe { bindings::iw_create_listen(raw, backlog) };
        Self::call(
            id,
            provider,
            Role::Unknown,
            [Role::Listener, Role::Unknown],
            listen,
        )
    }

    /// Context: may sleep.
    pub(crate) fn stop_listening(id: &Arc<Id>, provider: &Provider) -> Result {
        // SAFETY: The id is valid, and listens.
        let stop = |raw| unsafe { bindings::iw_destroy_listen(raw) };
        Self::call(id, provider, Role::Listener, [Role::Other; 2], stop)
    }

    /// Context: may sleep.
    pub(crate) fn connect(id: &Arc<Id>, provider: &Provider, params: Params<'_>) -> Result {
        // SAFETY: The id is valid and unused, and the consumer vouches for the parameters.
        let connect = |raw| unsafe { bindings::iw_connect(raw, params.0) };
        Self::call(
            id,
            provider,
            Role::Unknown,
            [Role::Other, Role::Unknown],
            connect,
        )
    }

    /// Context: may sleep.
    pub(crate) fn accept(id: &Arc<Id>, provider: &Provider, params: Params<'_>) -> Result {
        // SAFETY: The id is valid and stands for a request, and the consumer vouches for the rest.
        let accept = |raw| unsafe { bindings::iw_accept(raw, params.0) };
        Self::call(id, provider, Role::Request, [Role::Other; 2], accept)
    }

    /// No provider keeps the id, so it can serve for another request.
    ///
    /// Context: may sleep.
    pub(crate) fn reject(id: &Arc<Id>, provider: &Provider, private_data: &[u8]) -> Result {
        let (data, length) = raw_bytes(private_data)?;
        // SAFETY: The id is valid and stands for a request, and the data is readable.
        let reject = |raw| unsafe { bindings::iw_reject(raw, data, length) };
        Self::call(id, provider, Role::Request, [Role::Unknown; 2], reject)
    }
}
