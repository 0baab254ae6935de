// SPDX-License-Identifier: GPL-2.0

//! Making an id for a new REQ or SIDR_REQ: the only message that needs memory to take effect.

use crate::{
    backlog::WayBack,
    counters::Dropped,
    id::Id,
    listen::{
        Pending,
        Request, //
    },
    port::Port,
    route::{
        Route,
        Routes, //
    },
    tables::{
        Claim,
        Conflict, //
    },
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    ah::AhAttr,
    gid::GidEntry,
    mad::RecvMad,
    os::fifo::Room,
    path::PathRec,
    proto::{
        ib::{
            stray,
            Arrival,
            Fingerprint,
            Machine,
            Path,
            PathKind,
            Peer,
            PeerAddress,
            Purpose,
            Reject,
            RequestPaths,
            Services,
            Transport, //
        },
        wire::{
            Gid,
            Message,
            Packet,
            RejectReason,
            Req,
            ServiceId,
            SidrReq, //
        },
    },
};

/// Why a request gets no id.
enum Denial {
    /// As if it were lost, so that the peer sends it again.
    Ignore(Dropped),
    /// The GID, if any, is one that would do.
    Reject(Dropped, RejectReason, Option<Gid>),
    NoListener,
    Conflict(Conflict),
    /// It is a copy of one that is over.
    Remembered,
}

impl From<Dropped> for Denial {
    fn from(reason: Dropped) -> Self {
        match reason {
            Dropped::NoListener => Self::NoListener,
            reason => Self::Ignore(reason),
        }
    }
}

fn no_memory<E>(_error: E) -> Denial {
    Denial::Ignore(Dropped::NoMemory)
}

fn no_way_back(error: Error) -> Denial {
    Denial::Ignore(match error {
        ENOMEM => Dropped::NoMemory,
        EHOSTDOWN => Dropped::SenderHeldOff,
        _ => Dropped::BadPath,
    })
}

/// A request's id and paths, complete but for its claims and its place in the listener's queue.
struct Candidate {
    listener: Arc<Id>,
    /// Until the id has its claims.
    pending: Option<Pending>,
    id: Arc<Id>,
    primary: Option<PathRec>,
    alternate: Option<PathRec>,
}

impl Port {
    /// Passes a new request to its listener, or turns it away.
    ///
    /// Context: may sleep.
    pub(crate) fn admit(self: &Arc<Self>, packet: &Packet, mad: RecvMad, back: &mut WayBack) {
        let fingerprint = self.fingerprint(&mad);
        let candidate = match &packet.message {
            Message::Req(req) => self.examine_req(packet, req, &mad, fingerprint, back),
            Message::SidrReq(req) => self.examine_sidr_req(packet, req, &mad, fingerprint, back),
            _ => return,
        };
        match candidate.and_then(|it| it.claim(fingerprint)) {
            Ok(candidate) => {
                if let Message::Req(req) = &packet.message {
                    let (peer, source) = (Peer::requesting(req), self.source_of(&mad));
                    self.end_namesakes(candidate.id.local_id, peer, source);
                    self.manager.wait_for_events_of(peer.guid);
                }
                if let Err(reason) = candidate.queue(mad) {
                    self.count_drop(reason);
                }
            }
            Err(Denial::Ignore(reason)) => self.refuse(&mad, back, reason, None),
            Err(Denial::Reject(counted_as, reason, gid)) => {
                let why = Reject::new(reason, gid.as_ref().map_or(&[], |gid| &gid.0));
                self.refuse(&mad, back, counted_as, stray::reject(packet, &why))
            }
            Err(Denial::NoListener) => {
                self.refuse(&mad, back, Dropped::NoListener, stray::answer(packet))
            }
            Err(Denial::Conflict(Conflict {
                claim: Claim::PeerQp(..),
                holder,
            })) => self.refuse_stale(packet, &mad, back, &holder),
            Err(Denial::Conflict(_)) => self.counters.duplicates.count(mad.bytes()),
            Err(Denial::Remembered) => {
                self.counters.duplicates.count(mad.bytes());
                if let Some(answer) = self.recall(fingerprint).flatten() {
                    back.answer(self, &mad, &answer, Purpose::Echo);
                }
            }
        }
    }

    /// The cheap checks come first, so that a flood costs little.
    fn examine_req(
        self: &Arc<Self>,
        packet: &Packet,
        req: &Req,
        mad: &RecvMad,
        fingerprint: Fingerprint,
        back: &mut WayBack,
    ) -> Result<Candidate, Denial> {
        let place = self.place_of(PeerAddress {
            lid: mad.slid(),
            gid: req.primary.local_gid,
        });
        self.check_new(&Claim::on(Peer::requesting(req), place), fingerprint)?;
        let pending = self.find_listener(req.service_id)?;
        let transport = Transport::requested_by(req)
            .map_err(|reason| Denial::Reject(Dropped::Malformed, reason, None))?;

        let back = back.roughly(self, mad).map_err(no_way_back)?;
        let paths = RequestPaths::new(req, &self.arrival(mad, back));
        let follow = |path: &Path, source, data_lid, reason| {
            let mut rec = PathRec::new(path, req.service_id, back.dmac().unwrap_or_default());
            let route = Route::resolve(&self.manager, &mut rec, source, data_lid);
            let route = route.map_err(|error| self.deny_path(error, reason, req))?;
            Ok::<_, Denial>((route, self.for_consumer(rec, path, req.service_id)))
        };
        let reason = RejectReason::INVALID_GID;
        let (mut primary, primary_rec) =
            follow(&paths.primary, back.source(), paths.data_lid, reason)?;
        self.note_requester(&mut primary, mad, back)
            .map_err(no_memory)?;
        let (alternate, alternate_rec) = (paths.alternate.as_ref())
            .map(|path| follow(path, None, None, RejectReason::INVALID_ALT_GID))
            .transpose()?
            .unzip();

        let device = self.hardware.device();
        let adapter = primary.port.adapter(device.guid());
        let routes = Routes::new(primary, alternate).map_err(no_memory)?;
        let machine = |local_id| Machine::for_req(local_id, adapter, packet.tid, req, transport);
        Ok(Candidate {
            listener: pending.listener().clone(),
            pending: Some(pending),
            id: Id::publish(&self.manager, device, Some(routes), machine).map_err(no_memory)?,
            primary: Some(primary_rec),
            alternate: alternate_rec,
        })
    }

    fn examine_sidr_req(
        self: &Arc<Self>,
        packet: &Packet,
        req: &SidrReq,
        mad: &RecvMad,
        fingerprint: Fingerprint,
        back: &mut WayBack,
    ) -> Result<Candidate, Denial> {
        let to = back.find(self, mad).map_err(no_way_back)?;
        self.check_new(&[Claim::Resolution(to.peer(), req.request_id)], fingerprint)?;
        let pending = self.find_listener(req.service_id)?;

        let route = Route::new(self.clone(), to, mad.pkey_index());
        let routes = Routes::new(route, None).map_err(no_memory)?;
        let machine = |local_id| Machine::for_sidr_req(local_id, packet.tid, req);
        let id = Id::publish(&self.manager, self.hardware.device(), Some(routes), machine);
        Ok(Candidate {
            listener: pending.listener().clone(),
            pending: Some(pending),
            id: id.map_err(no_memory)?,
            primary: None,
            alternate: None,
        })
    }

    /// An id is entered in the history before it lets go of its claims, so those are read first.
    fn check_new(&self, wanted: &[Claim], request: Fingerprint) -> Result<(), Denial> {
        let conflict = self.manager.tables.lock().conflict(wanted);
        // Its QP may be in a newer connection by now, which it must not make look stale.
        if self.recall(request).is_some() {
            return Err(Denial::Remembered);
        }
        conflict.map_or(Ok(()), |conflict| Err(Denial::Conflict(conflict)))
    }

    fn find_listener(&self, service_id: ServiceId) -> Result<Pending, Denial> {
        let device = self.hardware.device().key();
        let listener = self
            .manager
            .listener_among(device, Services::only(service_id));
        Ok(Pending::at(listener.ok_or(Denial::NoListener)?.holder)?)
    }

    fn arrival(&self, mad: &RecvMad, back: &AhAttr) -> Arrival {
        let kind = match back.source().filter(|_| back.dmac().is_some()) {
            Some(entry) => GidEntry::path_kind(entry),
            None if self.hardware.is_opa() => PathKind::Opa,
            None => PathKind::Ib,
        };
        Arrival {
            kind,
            slid: mad.slid(),
            dlid_path_bits: mad.dlid_path_bits(),
            sl: mad.sl(),
            hop_limit: back.hop_limit(),
        }
    }

    fn deny_path(&self, error: Error, reason: RejectReason, req: &Req) -> Denial {
        if error == ENOMEM {
            return no_memory(error);
        }
        let gid = match reason {
            RejectReason::INVALID_ALT_GID => Some(req.primary.remote_gid),
            _ => self.hardware.default_gid().ok(),
        };
        Denial::Reject(Dropped::BadPath, reason, gid)
    }

    /// Consumers compare the source GID with their own, and know nothing of those that carry a LID.
    fn for_consumer(&self, rec: PathRec, path: &Path, service_id: ServiceId) -> PathRec {
        let carries_lid = self.hardware.is_opa() && path.sgid.opa_lid().is_some();
        match carries_lid.then(|| self.hardware.default_gid()) {
            Some(Ok(sgid)) => PathRec::new(&Path { sgid, ..*path }, service_id, [0; 6]),
            _ => rec,
        }
    }
}

impl Candidate {
    /// The first look for conflicts can miss one, since other ports admit requests too.
    fn claim(mut self, fingerprint: Fingerprint) -> Result<Self, Denial> {
        let mut inner = self.id.inner.lock();
        (inner.request, inner.pending) = (Some(fingerprint), self.pending.take());
        let connection = *inner.machine.connection();
        let claimed = self.id.claim(&mut inner, &connection);
        self.id.settle(&mut inner);
        drop(inner);
        claimed
            .inspect_err(|_| self.id.discard())
            .map_err(Denial::Conflict)?;
        Ok(self)
    }

    /// If the listener's destroy has come in between, the request counts as lost.
    fn queue(self, mad: RecvMad) -> Result<(), Dropped> {
        let request = Request {
            id: self.id.clone(),
            mad,
            primary: self.primary,
            alternate: self.alternate,
        };
        (Room::new(GFP_KERNEL).map_err(|_| Dropped::NoMemory))
            .and_then(|room| self.listener.queue_request(room, request))
            .inspect_err(|_| self.id.discard())
    }
}
