// SPDX-License-Identifier: GPL-2.0

//! The device nodes, and the files that are open on each.

use crate::{
    file::File,
    table::Handles, //
};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    static_lock_class,
    sync::{
        Arc,
        Mutex, //
    },
};
use rdma::{
    class::{
        Class,
        ClassDevice, //
    },
    client::Client,
    device::Device,
    os::{
        cdev::{
            DeviceNumber,
            Region, //
        },
        fifo::{
            Fifo,
            FifoReservation,
            Ticket, //
        },
        global::GlobalMutex,
        net::Net, //
    },
    user::Space, //
};

const NAME: &CStr = c"infiniband_cm";

/// The first nodes have the numbers that are set aside for them.
const FIXED_MAJOR: u32 = 231;
const FIXED_FIRST_MINOR: u32 = 224;
const FIXED_NODES: u32 = 32;

/// As many as `ib_uverbs` has.
const MAX_NODES: u32 = 8192;

static NODES: GlobalMutex<Nodes> = GlobalMutex::new(c"ib_ucm::nodes", || static_lock_class!());

type OpenFiles = Arc<Mutex<Fifo<Arc<File>>>>;

struct Node {
    number: DeviceNumber,
    sysfs: ClassDevice,
    files: OpenFiles,
}

pub(crate) struct Nodes {
    by_index: RBTree<usize, Node>,
    class: Arc<Class>,
    regions: [Region; 2],
}

impl Client for Nodes {
    const NAME: &'static CStr = c"ucm";

    fn add(device: &Device) -> Result {
        let first_port = device.ports().next();
        if !device.serves_user_space() || !first_port.is_some_and(|port| port.cap_ib_cm()) {
            return Err(EOPNOTSUPP);
        }
        (*NODES.lock()).as_mut().ok_or(ENODEV)?.insert(device)
    }

    fn remove(device: &Device) {
        let files = (*NODES.lock())
            .as_mut()
            .and_then(|nodes| nodes.take(device));
        let Some(files) = files else { return };
        // Nothing can be opened now, so this ends.
        let next = || files.lock().pop();
        while let Some(file) = next() {
            file.shut_down();
        }
    }
}

impl Nodes {
    fn insert(&mut self, device: &Device) -> Result {
        let mut numbers = self.regions.iter().flat_map(Region::numbers).enumerate();
        let free = numbers.find(|(index, _)| self.by_index.get(index).is_none());
        let (index, number) = free.ok_or(ENOSPC)?;
        let room = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let node = Node {
            number,
            files: Arc::pin_init(new_mutex!(Fifo::default(), "ib_ucm::files"), GFP_KERNEL)?,
            sysfs: ClassDevice::new(&self.class, device, number, c"ucm", index)?,
        };
        self.by_index.insert(room.into_node(index, node));
        Ok(())
    }

    /// Removes the device's node, and returns the files that are still open on it.
    fn take(&mut self, device: &Device) -> Option<OpenFiles> {
        let is_its = |(_, node): &(_, &Node)| node.sysfs.device().key() == device.key();
        let index = *self.by_index.iter().find(is_its)?.0;
        Some(self.by_index.remove(&index)?.files)
    }
}

/// A file that is open, and so listed on its node.
pub(crate) struct Opened {
    file: Arc<File>,
    list: OpenFiles,
    ticket: Ticket,
}

impl Opened {
    pub(crate) fn file(&self) -> &Arc<File> {
        &self.file
    }

    pub(crate) fn new(number: DeviceNumber) -> Result<Self> {
        let (net, room) = (Net::current()?, FifoReservation::new(GFP_KERNEL_ACCOUNT)?);
        let file = File::new(net.clone())?;
        let nodes = NODES.lock();
        let mut all = nodes.iter().flat_map(|nodes| nodes.by_index.values());
        let node = all.find(|node| node.number == number).ok_or(ENXIO)?;
        if !node.sysfs.device().is_visible_in(&net) {
            return Err(EPERM);
        }
        file.attach(node.sysfs.device());
        let ticket = node.files.lock().push(room, file.clone());
        Ok(Self {
            file,
            list: node.files.clone(),
            ticket,
        })
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.file.shut_down();
        self.list.lock().remove(self.ticket);
    }
}

/// The class and the device numbers, for as long as the module is loaded.
pub(crate) struct Instance(());

impl Instance {
    pub(crate) fn new() -> Result<Self> {
        let nodes = Nodes {
            by_index: RBTree::new(),
            class: Class::new(NAME, c"5")?,
            regions: [
                Region::new::<Opened>(NAME, Some(FIXED_MAJOR), FIXED_FIRST_MINOR, FIXED_NODES)?,
                Region::new::<Opened>(NAME, None, 0, MAX_NODES - FIXED_NODES)?,
            ],
        };
        *NODES.lock() = Some(nodes);
        Ok(Self(()))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        *NODES.lock() = None;
        Handles::numbers().check_all_free();
    }
}
