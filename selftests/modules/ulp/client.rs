// SPDX-License-Identifier: GPL-2.0

//! The end that connects.

use crate::{
    Log,
    Scene,
    Slot, //
};
use kernel::prelude::*;
use rdma::cm::{
    Connection,
    ConnectionEvent,
    ConnectionHandler,
    Link, //
};

/// How many messages must still get through after a migration.
const AFTERWARDS: u32 = 20;

pub(crate) struct Client {
    scene: Scene,
    own: Slot<Connection<Self>>,
    log: Log,
    sent: u32,
    echoed: u32,
    /// After how many echoes to disconnect.
    last: u32,
}

impl Client {
    pub(crate) fn new(scene: Scene, own: Slot<Connection<Self>>) -> Self {
        Self {
            scene,
            own,
            log: Log("client"),
            sent: 0,
            echoed: 0,
            last: u32::MAX,
        }
    }

    fn send(&mut self, link: &Link<Self>) -> Result {
        link.send(&self.sent.to_be_bytes())?;
        self.sent += 1;
        Ok(())
    }

    fn act(&mut self, link: &Link<Self>, event: ConnectionEvent<'_>) -> Result {
        match (self.scene, event) {
            (Scene::Converse, ConnectionEvent::Established(_)) => {
                static TOO_LONG: [u8; 4097] = [0; 4097];
                self.log.say(fmt!("{:?}", link.send(&TOO_LONG)));
                let full = (0..100).try_for_each(|_| self.send(link));
                self.log.say(fmt!("{full:?} after {}", self.sent));
                self.last = self.sent;
            }
            (Scene::Converse, ConnectionEvent::Closed(_)) => {
                self.log.say(fmt!("{:?}", link.send(&[])))
            }
            (Scene::DropInHandler, ConnectionEvent::Established(_)) => *self.own.lock() = None,
            (Scene::Migrate, ConnectionEvent::Established(_)) => {
                // By the second port of each adapter.
                let mut path = link.first_path()?;
                (path.slid, path.dlid) = (path.slid + 1, path.dlid + 1);
                (path.sgid.0[15], path.dgid.0[15]) = (path.slid as u8, path.dlid as u8);
                link.set_alternate_path(&path)?;
            }
            (Scene::Migrate, ConnectionEvent::PathLoaded(_)) => self.send(link)?,
            (_, ConnectionEvent::Migrated) => self.last = self.sent + AFTERWARDS,
            (_, ConnectionEvent::Received(echo)) => {
                if echo != self.echoed.to_be_bytes() {
                    return Err(EBADMSG);
                }
                self.echoed += 1;
                if self.echoed == self.last {
                    link.disconnect()?;
                } else if self.echoed == self.sent {
                    self.send(link)?;
                }
            }
            _ => (),
        }
        Ok(())
    }
}

impl ConnectionHandler for Client {
    fn event(&mut self, link: &Link<Self>, event: ConnectionEvent<'_>) {
        self.log.event(&event);
        if let Err(error) = self.act(link, event) {
            self.log.say(fmt!("failed with {error:?}"));
        }
    }
}
