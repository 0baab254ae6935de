// SPDX-License-Identifier: GPL-2.0

//! Which connections share a receive queue, and which completion queues they have.

use super::{
    cq::CompletionQueue,
    shared::SharedQueue, //
};
use crate::{
    bindings,
    device::Device,
    lock_class::with_class, //
};
use kernel::{
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    },
};

/// The entries that a lane has for its members' sends, unless more are needed.
const LANE_SIZE: usize = 2048;

/// The shared queues of one owner. With no member it is only memory.
#[pin_data]
pub(crate) struct SharedReceives {
    pub(super) owner: &'static CStr,
    pub(super) count: u32,
    pub(super) size: u32,
    #[pin]
    groups: Mutex<KVec<Group>>,
}

impl SharedReceives {
    /// Each queue is to have `count` buffers of `size` bytes.
    ///
    /// Context: may sleep.
    pub(crate) fn new(owner: &'static CStr, count: u32, size: u32) -> Result<Arc<Self>> {
        let this = pin_init!(Self {
            owner,
            count,
            size,
            groups <- with_class!(c"SharedReceives::groups", Mutex::new(KVec::new())),
        });
        Arc::pin_init(this, GFP_KERNEL)
    }
}

/// A claim on a completion queue. All shared buffers can complete there at once, so it has an entry
/// for each, whatever the number of its members.
struct Lane {
    cq: CompletionQueue,
    vector: u16,
    free: usize,
}

/// A queue and its members, for as long as it has any.
struct Group {
    queue: Arc<SharedQueue>,
    lanes: KVec<Lane>,
    last_vector: u16,
    members: usize,
    departures: u32,
}

impl Group {
    /// rxe loses a buffer when a QP ends within a message, and does not say which. So a queue takes
    /// no more members there once half of its buffers may have gone.
    fn is_open(&self, all: &SharedReceives, device: &Device) -> bool {
        let is_worn =
            device.driver() == bindings::RDMA_DRIVER_RXE && self.departures > all.count / 2;
        self.queue.device.key() == device.key() && !is_worn
    }

    /// Returns the lane that has given the entries. The vectors take turns.
    fn admit(&mut self, buffers: usize, entries: usize) -> Result<usize> {
        let device = &*self.queue.device;
        let vectors = CompletionQueue::vectors(device);
        let vector = (self.last_vector + 1).checked_rem(vectors).unwrap_or(0);
        let found = (self.lanes.iter()).position(|it| it.vector == vector && it.free >= entries);
        if found.is_none() {
            let most = CompletionQueue::most_entries(device).saturating_sub(buffers);
            let free = LANE_SIZE.max(buffers).min(most).max(entries);
            let cq = CompletionQueue::new(device, buffers + free, Some(vector))?;
            self.lanes.push(Lane { cq, vector, free }, GFP_KERNEL)?;
        }
        let lane = found.unwrap_or(self.lanes.len() - 1);
        self.lanes[lane].free -= entries;
        (self.last_vector, self.members) = (vector, self.members + 1);
        Ok(lane)
    }
}

/// A connection's hold on a queue, and on `entries` of a lane. Dropping it may sleep.
pub(super) struct Membership {
    queue: Arc<SharedQueue>,
    all: Arc<SharedReceives>,
    cq: *mut bindings::ib_cq,
    lane: usize,
    entries: usize,
}

impl Membership {
    /// Context: may sleep.
    pub(super) fn new(all: &Arc<SharedReceives>, device: &Device, entries: usize) -> Result<Self> {
        let mut groups = all.groups.lock();
        let found = groups.iter().position(|it| it.is_open(all, device));
        if found.is_none() {
            let group = Group {
                queue: SharedQueue::new(all, device)?,
                lanes: KVec::new(),
                last_vector: 0,
                members: 0,
                departures: 0,
            };
            groups.push(group, GFP_KERNEL)?;
        }
        let index = found.unwrap_or(groups.len() - 1);
        let group = &mut groups[index];
        let this = group.admit(all.count as usize, entries).map(|lane| Self {
            queue: group.queue.clone(),
            all: all.clone(),
            cq: group.lanes[lane].cq.as_raw(),
            lane,
            entries,
        });
        groups.retain(|it| it.members != 0);
        this
    }

    /// Context: any.
    pub(super) fn queue(&self) -> &SharedQueue {
        &self.queue
    }

    /// Returns its completion queue, which lasts as long as it does.
    ///
    /// Context: any.
    pub(super) fn cq(&self) -> *mut bindings::ib_cq {
        self.cq
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.all.groups.lock().retain(|group| {
            if Arc::ptr_eq(&group.queue, &self.queue) {
                group.lanes[self.lane].free += self.entries;
                group.members -= 1;
                group.departures = group.departures.saturating_add(1);
            }
            group.members != 0
        });
    }
}
