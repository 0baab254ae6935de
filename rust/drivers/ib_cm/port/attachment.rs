// SPDX-License-Identifier: GPL-2.0

//! Setting a port up, and taking it down.

use super::Port;
use crate::{
    counters::Counters,
    id::Id,
    manager::Manager,
    peer::Peer,
    port::Directory, //
};
use kernel::{
    prelude::*,
    revocable::Revocable,
    sync::{
        atomic::Relaxed, //
        Arc,
    }, //
};
use rdma::{
    device,
    mad::{
        Agent,
        Filter, //
    },
    proto::wire, //
};

/// The MAD layer passes on only the versions asked for. These are heard so as to be refused.
const OTHER_VERSIONS: [u8; 2] = [wire::CLASS_VERSION - 1, wire::CLASS_VERSION + 1];

/// A port's registrations. Dropping it takes the port out of service, and may sleep.
pub(crate) struct Attachment {
    port: Arc<Port>,
    other_versions: [Option<Agent<Port>>; OTHER_VERSIONS.len()],
    directories: KVec<Directory<Counters>>,
    advertised: bool,
}

impl Attachment {
    /// Context: may sleep.
    pub(crate) fn new(manager: Arc<Manager>, hardware: device::Port) -> Result<Self> {
        let port = Port::new(manager, hardware)?;
        // From here on, dropping `this` undoes whatever has been done.
        let mut this = Self {
            port: port.clone(),
            other_versions: Default::default(),
            directories: KVec::new(),
            advertised: false,
        };
        for select in Counters::GROUPS {
            let directory = Directory::new(&port.hardware, port.counters.clone(), select)?;
            this.directories.push(directory, GFP_KERNEL)?;
        }

        let register = |class_version| {
            let filter = Filter {
                class: wire::CLASS,
                class_version,
                method: wire::METHOD_SEND,
            };
            Agent::register(&port.hardware, filter, port.clone())
        };
        let agent = Revocable::new(register(wire::CLASS_VERSION));
        port.agent.populate(KBox::pin_init(agent, GFP_KERNEL)?);
        // If someone else serves another version, so much the better.
        this.other_versions = OTHER_VERSIONS.map(|version| register(version).ok());

        port.hardware.advertise_cm(true)?;
        this.advertised = true;
        Ok(this)
    }

    /// Context: any.
    pub(crate) fn port(&self) -> &Arc<Port> {
        &self.port
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        if self.advertised {
            // A device that is going away may well refuse.
            let _ = self.port.hardware.advertise_cm(false);
        }
        self.other_versions = Default::default();
        self.port.close_revival();
        Peer::close_all(&self.port);
        Id::hurry_farewells(&self.port);
        if let Some(agent) = self.port.agent.as_ref() {
            agent.revoke();
        }
        self.port.close_backlog();
        self.port.close_inquiries();
        self.port.close_history();
        // An id that takes up a route is settled under its lock. So it either sees this, or is
        // found with the route by the sweep.
        self.port.detached.store(true, Relaxed);
        Id::strand_all(&self.port);
    }
}
