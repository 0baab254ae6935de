// SPDX-License-Identifier: GPL-2.0

//! Keeping the MAD layer and the subnet administrator's client on a device.
//!
//! Both are clients of the device, and free their state when told of its removal, whoever still
//! uses it. A reference to the device does not delay that. But clients are told in the reverse
//! order of their registration, so one between `ib_core`'s and the drivers' does.

use crate::{
    client::Client,
    device::{
        Device,
        DeviceKey, //
    },
    os::global::GlobalSpinLock,
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    static_lock_class,
    sync::{
        Arc,
        Completion, //
    },
};

/// The devices whose removal has not come this far.
static MANAGED: GlobalSpinLock<RBTree<DeviceKey, Arc<Management>>> =
    GlobalSpinLock::new(c"rust_rdma::managed", || static_lock_class!());

/// While this exists, the MAD layer and the subnet administrator's client stay on its device.
pub(crate) struct Management {
    released: Arc<Completion>,
}

impl Management {
    /// Fails with `ENODEV` once every driver has been told of the device's removal.
    ///
    /// Context: atomic.
    pub(crate) fn of(device: &Device) -> Result<Arc<Self>> {
        let managed = MANAGED.lock();
        let found = managed.as_ref().and_then(|all| all.get(&device.key()));
        found.cloned().ok_or(ENODEV)
    }
}

impl Drop for Management {
    fn drop(&mut self) {
        self.released.complete_all();
    }
}

impl Client for Management {
    const NAME: &'static CStr = c"rust_rdma";

    fn add(device: &Device) -> Result {
        let released = Arc::pin_init(Completion::new(), GFP_KERNEL)?;
        let this = Arc::new(Self { released }, GFP_KERNEL)?;
        let node = RBTreeNode::new(device.key(), this, GFP_KERNEL)?;
        MANAGED.lock().get_or_insert_default().insert(node);
        Ok(())
    }

    fn remove(device: &Device) {
        let this = (*MANAGED.lock())
            .as_mut()
            .and_then(|all| all.remove(&device.key()));
        if let Some(released) = this.map(|this| this.released.clone()) {
            released.wait_for_completion();
        }
    }
}
