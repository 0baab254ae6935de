// SPDX-License-Identifier: GPL-2.0

//! Asking InfiniBand's subnet administrator.
//!
//! C header: `include/rdma/ib_sa.h`

mod multicast;
mod query;
mod unanswered;

pub use multicast::{
    GroupRec,
    Join,
    Member,
    Membership, //
};
pub use query::{
    Asker,
    PathQuestion,
    ServiceQuestion,
    ServiceRec, //
};
pub use unanswered::Query;

use crate::{
    bindings,
    device::Port,
    management::Management, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    types::Opaque, //
};

/// Keeps the core's state for the subnet administrator of `port`, if it has one, for a call.
fn reach(port: &Port) -> Result<Arc<Management>> {
    if !port.has_sa() {
        return Err(ENODEV);
    }
    Management::of(port.device())
}

/// Counts a module's queries and memberships. Dropping it waits for their end, and may sleep.
///
/// # Invariants
///
/// The C structure is registered.
pub struct Client(KBox<Opaque<bindings::ib_sa_client>>);

// SAFETY: Any thread may use and unregister a client.
unsafe impl Send for Client {}
// SAFETY: The C structure is only a count and a completion.
unsafe impl Sync for Client {}

impl Client {
    /// Registers a client.
    ///
    /// Context: may sleep.
    pub fn new() -> Result<Self> {
        let raw = KBox::new(Opaque::zeroed(), GFP_KERNEL)?;
        // SAFETY: The structure is writable, and stays in its box.
        unsafe { bindings::ib_sa_register_client(raw.get()) };
        Ok(Self(raw))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // SAFETY: It is registered by the invariant.
        unsafe { bindings::ib_sa_unregister_client(self.0.get()) }
    }
}
