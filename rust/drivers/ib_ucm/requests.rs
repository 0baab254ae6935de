// SPDX-License-Identifier: GPL-2.0

//! What comes up from `ib_cm`: events for a handle, and requests for a listener.

use crate::{
    events::{
        copy_event,
        copy_request, //
    },
    file::Sink, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    ib_cm::{
        Event,
        Handler,
        NewId,
        Request,
        RequestKind,
        Running, //
    },
    path::PathRec,
    proto::wire::{
        RejectReason,
        SidrStatus, //
    },
};

impl Sink {
    /// Refuses a request that the file's namespace or device should not have seen.
    ///
    /// Listeners are per device, and `ib_cm` follows a path from whichever device has its GID.
    fn check_reach(&self, new: &NewId<'_, Self>, request: &Request<'_>) -> Result {
        let net = self.file.net();
        let is_ours = |rec: &PathRec| new.device().own_address(rec.path().sgid, net).is_some();
        let source_is_ours = request.source.map(|it| it.is_in(net));
        // What the peer is told is what it would be if nobody listened.
        let _may_have_left = match &request.kind {
            RequestKind::SidrReq(..) if source_is_ours == Some(false) => {
                new.send_sidr_rep(SidrStatus::UNSUPPORTED)
            }
            RequestKind::Req(req, _)
                if !source_is_ours.unwrap_or_else(|| is_ours(req.primary_path)) =>
            {
                new.send_rej(RejectReason::INVALID_SERVICE_ID)
            }
            RequestKind::Req(req, _) if !req.alternate_path.is_none_or(is_ours) => {
                new.send_rej(RejectReason::INVALID_ALT_GID)
            }
            _ => return Ok(()),
        };
        Err(ECONNREFUSED)
    }
}

impl Handler for Sink {
    fn event(self: &Arc<Self>, _: &Running<'_>, event: &Event<'_>) {
        self.file.post(self.number.get(), &copy_event(event));
    }

    fn request(self: &Arc<Self>, new: &NewId<'_, Self>, request: &Request<'_>) -> Result {
        self.check_reach(new, request)?;
        match self.file.add_request(
            self.number.get(),
            || copy_request(request),
            |sink| new.adopt(sink),
        ) {
            Ok(()) => Ok(()),
            // The peer is told nothing, and so asks again.
            Err(error @ (EMFILE | ENOMEM)) => match new.drop_request() {
                Ok(()) if error == ENOMEM => Err(ENOBUFS),
                _ => Err(ENOMEM),
            },
            Err(_listener_is_gone) => Err(ECONNREFUSED),
        }
    }
}
