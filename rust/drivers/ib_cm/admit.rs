// SPDX-License-Identifier: GPL-2.0

//! Making an id for a new REQ or SIDR_REQ: the only message that needs memory to take effect.

use crate::{
    counters::Dropped,
    id::{
        Id,
        Pending,
        Request, //
    },
    listener::RequestReservation,
    port::Port,
    refusal::{
        end_namesakes,
        Inbound, //
    },
    route::{
        self,
        Route, //
    },
    sender::Source,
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
    device::DeviceKey,
    gid::GidEntry,
    mad::RecvMad,
    os::memcg,
    path::PathRec,
    proto::{
        ib::{
            stray,
            Arrival,
            Claims,
            Fingerprint,
            Machine,
            Path,
            PathKind,
            Peer,
            PeerAddress,
            Refusal,
            RejParam,
            RequestPaths,
            Services,
            Transport, //
        },
        wire::{
            Gid,
            Message,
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
    Conflict(Conflict<Id>),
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
    pending: Pending,
    id: Arc<Id>,
    primary: Option<PathRec>,
    alternate: Option<PathRec>,
}

/// Passes a new request to its listener, or turns it away.
///
/// Context: may sleep.
pub(crate) fn admit(inbound: &mut Inbound<'_>) {
    let Inbound {
        port, packet, mad, ..
    } = *inbound;
    let fingerprint = port.fingerprint(mad);
    let admitted = match &packet.message {
        Message::Req(req) => admit_req(inbound, req, fingerprint),
        Message::SidrReq(req) => admit_sidr_req(inbound, req, fingerprint),
        _ => return,
    };
    match admitted {
        Ok(()) => (),
        Err(Denial::Ignore(reason)) => inbound.refuse(reason, None),
        Err(Denial::Reject(counted_as, reason, gid)) => {
            let why = RejParam::new(reason, gid.as_ref().map_or(&[], |gid| &gid.0));
            inbound.refuse(counted_as, stray::reject(packet, &why))
        }
        Err(Denial::NoListener) => {
            inbound.refuse(Dropped::NoListener, Refusal::Stray.answer(packet))
        }
        Err(Denial::Conflict(it)) if it.claim.refusal() == Refusal::Stale => {
            inbound.refuse_stale(&it.holder)
        }
        Err(Denial::Conflict(_)) => inbound.echo(None),
        Err(Denial::Remembered) => inbound.echo(port.recall(fingerprint).flatten().as_ref()),
    }
}

/// The cheap checks come first, so that a flood costs little.
fn admit_req(inbound: &mut Inbound<'_>, req: &Req, fingerprint: Fingerprint) -> Result<(), Denial> {
    let Inbound {
        port, packet, mad, ..
    } = *inbound;
    let from = port.whereabouts(PeerAddress {
        lid: mad.slid(),
        gid: req.primary.local_gid,
    });
    check_new(port, &Claim::to_admit(&packet.message, from), fingerprint)?;
    let pending = find_listener(port, req.service_id)?;
    pending.payer().charge(|| {
        let candidate = examine_req(inbound, req, pending)?;
        queue(inbound, candidate, fingerprint)
    })
}

fn admit_sidr_req(
    inbound: &mut Inbound<'_>,
    req: &SidrReq,
    fingerprint: Fingerprint,
) -> Result<(), Denial> {
    let Inbound {
        port, packet, mad, ..
    } = *inbound;
    let to = inbound.back.find(port, mad).map_err(no_way_back)?;
    let from = port.whereabouts(to.peer());
    check_new(port, &Claim::to_admit(&packet.message, from), fingerprint)?;
    let pending = find_listener(port, req.service_id)?;
    pending.payer().charge(|| {
        let route = Route::new(port.clone(), to, mad.pkey_index());
        let routes = route::routes(route, None).map_err(no_memory)?;
        let machine = |local_id| Machine::for_sidr_req(local_id, packet.tid, req);
        let id = Id::publish(
            port.manager(),
            port.hardware().device(),
            Some(routes),
            machine,
        );
        let candidate = Candidate {
            pending,
            id: id.map_err(no_memory)?,
            primary: None,
            alternate: None,
        };
        queue(inbound, candidate, fingerprint)
    })
}

fn queue(
    inbound: &Inbound<'_>,
    candidate: Candidate,
    fingerprint: Fingerprint,
) -> Result<(), Denial> {
    let Inbound {
        port, packet, mad, ..
    } = *inbound;
    let Candidate {
        pending,
        id,
        primary,
        alternate,
    } = candidate;
    let listener = pending.listener().clone();
    // The first look for conflicts can miss one, since other ports admit requests too.
    (id.claim_request(fingerprint, pending))
        .inspect_err(|_| id.discard())
        .map_err(Denial::Conflict)?;
    if let Message::Req(req) = &packet.message {
        let (peer, manager) = (Peer::requesting(req), port.manager());
        end_namesakes(port, id.local_id(), peer, inbound.source());
        manager
            .order
            .wait_for_events_of(peer.guid, || manager.now());
    }
    let request = Request {
        id: id.clone(),
        packet: *packet,
        pkey_index: mad.pkey_index(),
        primary,
        alternate,
    };
    let memory = RequestReservation::new(memcg::flags()).map_err(|_| Dropped::NoMemory);
    // If the listener's destroy has come in between, the request counts as lost.
    if let Err(reason) = memory.and_then(|it| listener.queue_request(it, request)) {
        id.discard();
        port.count_drop(reason);
    }
    Ok(())
}

fn examine_req(
    inbound: &mut Inbound<'_>,
    req: &Req,
    pending: Pending,
) -> Result<Candidate, Denial> {
    let Inbound {
        port, packet, mad, ..
    } = *inbound;
    let transport = Transport::requested_by(req)
        .map_err(|reason| Denial::Reject(Dropped::Malformed, reason, None))?;

    let back = inbound.back.roughly(port, mad).map_err(no_way_back)?;
    let paths = RequestPaths::new(req, &arrival(port, mad, back));
    let follow = |path: &Path, source, data_lid, reason| {
        let mut rec = PathRec::new(path, req.service_id, back.dmac().unwrap_or_default());
        let route = Route::resolve(port.manager(), &mut rec, source, data_lid);
        let route = route.map_err(|error| deny_path(port, error, reason, req))?;
        Ok::<_, Denial>((route, for_consumer(port, rec, path, req.service_id)))
    };
    let reason = RejectReason::INVALID_GID;
    let (mut primary, primary_rec) = follow(&paths.primary, back.source(), paths.data_lid, reason)?;
    primary
        .note_requester(Source::of(port.hardware(), mad), back)
        .map_err(no_memory)?;
    let (alternate, alternate_rec) = (paths.alternate.as_ref())
        .map(|path| follow(path, None, None, RejectReason::INVALID_ALT_GID))
        .transpose()?
        .unzip();

    let device = port.hardware().device();
    let adapter = primary.port.adapter(device.guid());
    let routes = route::routes(primary, alternate).map_err(no_memory)?;
    let machine = |local_id| Machine::for_req(local_id, adapter, packet.tid, req, transport);
    Ok(Candidate {
        pending,
        id: Id::publish(port.manager(), device, Some(routes), machine).map_err(no_memory)?,
        primary: Some(primary_rec),
        alternate: alternate_rec,
    })
}

/// An id is entered in the history before it lets go of its claims, so those are read first.
fn check_new(port: &Port, wanted: &Claims<DeviceKey>, request: Fingerprint) -> Result<(), Denial> {
    let conflict = port.manager().tables.lock().conflict(wanted);
    // Its QP may be in a newer connection by now, which it must not make look stale.
    if port.recall(request).is_some() {
        return Err(Denial::Remembered);
    }
    conflict.map_or(Ok(()), |conflict| Err(Denial::Conflict(conflict)))
}

fn find_listener(port: &Port, service_id: ServiceId) -> Result<Pending, Denial> {
    let device = port.hardware().device().key();
    let listener = port
        .manager()
        .search()
        .listener_among(device, Services::only(service_id));
    Ok(Pending::at(listener.ok_or(Denial::NoListener)?.holder)?)
}

fn arrival(port: &Port, mad: &RecvMad, back: &AhAttr) -> Arrival {
    let kind = match back.source().filter(|_| back.dmac().is_some()) {
        Some(entry) => GidEntry::path_kind(entry),
        None if port.hardware().is_opa() => PathKind::Opa,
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

fn deny_path(port: &Port, error: Error, reason: RejectReason, req: &Req) -> Denial {
    if error == ENOMEM {
        return no_memory(error);
    }
    let gid = match reason {
        RejectReason::INVALID_ALT_GID => Some(req.primary.remote_gid),
        _ => port.hardware().default_gid().ok(),
    };
    Denial::Reject(Dropped::BadPath, reason, gid)
}

/// Consumers compare the source GID with their own, and know nothing of those that carry a LID.
fn for_consumer(port: &Port, rec: PathRec, path: &Path, service_id: ServiceId) -> PathRec {
    let carries_lid = port.hardware().is_opa() && path.sgid.opa_lid().is_some();
    match carries_lid.then(|| port.hardware().default_gid()) {
        Some(Ok(sgid)) => PathRec::new(&Path { sgid, ..*path }, service_id, [0; 6]),
        _ => rec,
    }
}
