// SPDX-License-Identifier: GPL-2.0

//! What all queues share: the name, the disk, the controllers, and the limits on hosts.

use crate::{
    controller::Controller,
    disk::Disk, //
};
use core::net::IpAddr;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    },
};

pub(crate) const DISCOVERY_NQN: &[u8] = b"nqn.2014-08.org.nvmexpress.discovery";
const MAX_NQN: usize = 223;

/// A queue takes about 4 MiB, and a controller has at least one.
const MAX_QUEUES: usize = 96;

/// Four controllers and a discovery: a host may reconnect before its old ones have timed out.
const MAX_QUEUES_OF_AN_ADDRESS: usize = 37;

/// Higher ones are reserved.
const LAST_CONTROLLER_ID: u16 = 0xffef;

#[derive(Default)]
struct Members {
    /// The address of each queue's host.
    seats: KVec<IpAddr>,
    controllers: KVec<Arc<Controller>>,
    last_id: u16,
}

#[pin_data]
pub(crate) struct Subsystem {
    pub(crate) nqn: &'static [u8],
    pub(crate) disk: Disk,
    #[pin]
    members: Mutex<Members>,
}

impl Subsystem {
    pub(crate) fn new(nqn: &'static [u8], size_mib: u32) -> Result<Arc<Self>> {
        if !nqn.starts_with(b"nqn.") || nqn.len() > MAX_NQN || nqn == DISCOVERY_NQN {
            pr_err!("nqn must start with \"nqn.\", fit {MAX_NQN} bytes, and not be discovery's\n");
            return Err(EINVAL);
        }
        if size_mib == 0 {
            pr_err!("size_mib must not be 0\n");
            return Err(EINVAL);
        }
        let disk =
            Disk::new(size_mib).inspect_err(|_| pr_err!("no memory for {size_mib} MiB\n"))?;
        let this = pin_init!(Self {
            nqn,
            disk,
            members <- new_mutex!(Members::default()),
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    /// Returns a number that follows from the name, so that hosts know the disk after a reload.
    pub(crate) fn identity(&self) -> u128 {
        // FNV-1a.
        const BASIS: u128 = 0x6c62_272e_07bb_0142_62b8_2175_6295_c58d;
        const PRIME: u128 = (1 << 88) + 0x13b;
        (self.nqn.iter()).fold(BASIS, |hash, &it| {
            (hash ^ u128::from(it)).wrapping_mul(PRIME)
        })
    }

    /// Enters what `make` returns for an id that is free.
    pub(crate) fn add_controller(
        &self,
        make: impl FnOnce(u16) -> Result<Arc<Controller>>,
    ) -> Result<Arc<Controller>> {
        let members = &mut *self.members.lock();
        loop {
            members.last_id = members.last_id % LAST_CONTROLLER_ID + 1;
            if members
                .controllers
                .iter()
                .all(|it| it.id != members.last_id)
            {
                let controller = make(members.last_id)?;
                members.controllers.push(controller.clone(), GFP_KERNEL)?;
                return Ok(controller);
            }
        }
    }

    pub(crate) fn controller(&self, id: u16) -> Option<Arc<Controller>> {
        self.members
            .lock()
            .controllers
            .iter()
            .find(|it| it.id == id)
            .cloned()
    }

    pub(crate) fn remove_controller(&self, id: u16) {
        self.members.lock().controllers.retain(|it| it.id != id);
    }
}

/// The right of a host to have one queue.
pub(crate) struct Seat {
    pub(crate) subsystem: Arc<Subsystem>,
    host: IpAddr,
}

impl Seat {
    pub(crate) fn new(subsystem: &Arc<Subsystem>, host: IpAddr) -> Result<Self> {
        let seats = &mut subsystem.members.lock().seats;
        let own = seats.iter().filter(|&&it| it == host).count();
        if seats.len() >= MAX_QUEUES || own >= MAX_QUEUES_OF_AN_ADDRESS {
            return Err(EBUSY);
        }
        seats.push(host, GFP_KERNEL)?;
        Ok(Self {
            subsystem: subsystem.clone(),
            host,
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let seats = &mut self.subsystem.members.lock().seats;
        let own = seats.iter().position(|&it| it == self.host);
        own.map(|it| seats.remove(it));
    }
}
