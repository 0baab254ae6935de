// SPDX-License-Identifier: GPL-2.0

//! What comes up from `ib_cm`: events for a handle, and requests for a listener.

use crate::{
    abi::{
        Handler,
        NewId,
        Unwanted, //
    },
    file::File,
    numbers::Number,
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::proto::{
    ucm::{
        abi::shared::PathRec,
        Event,
        Request, //
    },
    wire::Gid,
};

/// Where an id's events go. It lasts as long as the id.
pub(crate) struct Sink {
    pub(crate) file: Arc<File>,
    number: Number,
}

impl Sink {
    pub(crate) fn new(file: Arc<File>, number: Number) -> Self {
        Self { file, number }
    }

    pub(crate) fn number(&self) -> u32 {
        self.number.get()
    }

    /// Refuses a request that the file's namespace or device should not have seen.
    ///
    /// Listeners are per device, and `ib_cm` follows a path from whichever device has its GID.
    fn check_reach(&self, id: &NewId<'_, Self>, request: &Request) -> Result<(), Unwanted> {
        let net = &self.file.net;
        let is_ours = |path: &PathRec| id.device().own_address(Gid(path.sgid), net).is_some();
        let (primary, alternate) = match request {
            Request::Connect {
                params,
                has_alternate,
                ..
            } => (
                Some(&params.primary_path),
                has_alternate.then_some(&params.alternate_path),
            ),
            Request::Resolve(..) => (None, None),
        };
        let in_reach = match id.source() {
            Some(source) => source.is_in(net),
            None => primary.is_none_or(is_ours),
        };
        if !in_reach {
            Err(Unwanted::NoSuchService)
        } else if !alternate.is_none_or(is_ours) {
            Err(Unwanted::BadAlternatePath)
        } else {
            Ok(())
        }
    }
}

fn unwanted(error: Error) -> Unwanted {
    match error {
        EMFILE | ENOMEM => Unwanted::ForNow,
        _ => Unwanted::ListenerGone,
    }
}

impl Handler for Sink {
    fn event(&self, event: &Event) {
        let file = &self.file;
        let push = |flags| file.table.lock().push(self.number(), event, flags);
        if file.memcg.charge(push).is_err() {
            pr_warn!("no memory for an event of a handle that was reused too soon\n");
        }
        file.changed.notify_all();
    }

    fn request(&self, id: &mut NewId<'_, Self>, request: &Request) -> Result<(), Unwanted> {
        let (file, listener) = (&self.file, self.number());
        self.check_reach(id, request)?;
        // Look before allocating, so that a flood costs little.
        (file.table.lock().check_room_for_request(listener)).map_err(unwanted)?;
        let parts = file.allocate().map_err(unwanted)?;
        let request = file.memcg.charge(|flags| KBox::new(*request, flags));
        let request = request.map_err(|_| Unwanted::ForNow)?;

        let mut vacancy = parts.handle.vacancy();
        let mut table = file.table.lock();
        table.check_room_for_request(listener).map_err(unwanted)?;
        vacancy.fill(id.adopt(parts.sink).ok_or(Unwanted::ForNow)?, u64::MAX);
        table.insert_request(parts.number, parts.room, listener, request);
        file.changed.notify_all();
        Ok(())
    }
}
