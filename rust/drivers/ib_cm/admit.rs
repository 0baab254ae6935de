// SPDX-License-Identifier: GPL-2.0

//! Making an id for a new REQ or SIDR_REQ: the only message that needs memory to take effect.

use crate::{
    counters::Dropped,
    id::{
        Id,
        PathRecs,
        Pending,
        Request, //
    },
    port::Port,
    refusal::{
        end_namesakes, //
        Inbound,
    },
    route::{
        Course,
        Opening, //
    },
    sender::FarEnd,
    tables::{
        Claim,
        Conflict, //
    }, //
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
    os::memcg::MemCgroup,
    path::PathRec,
    proto::{
        ib::{
            stray, //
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
            Transport,
        },
        wire::{
            CommId,
            Gid,
            Message,
            RejectReason,
            Req,
            ServiceId,
            SidrReq, //
        }, //
    }, //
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

/// A request that has its id and its claims.
struct Admitted {
    id: Arc<Id>,
    listener: Arc<Id>,
    payer: MemCgroup,
}

/// Passes a new request to its listener, or turns it away.
///
/// Context: may sleep.
#[inline(never)]
pub(crate) fn admit(inbound: &mut Inbound<'_>) {
    let Inbound {
        port, packet, mad, ..
    } = *inbound;
    let (fingerprint, paths) = (port.fingerprint(mad), &mut [None, None]);
    let admitted = match &packet.message {
        Message::Req(req) => admit_req(inbound, req, fingerprint, paths),
        Message::SidrReq(req) => admit_sidr_req(inbound, req, fingerprint),
        _ => return,
    };
    let Admitted {
        id,
        listener,
        payer,
    } = match admitted {
        Ok(admitted) => admitted,
        Err(denial) => return deny(inbound, denial, fingerprint),
    };
    if let Message::Req(req) = &packet.message {
        let (peer, manager) = (Peer::requesting(req), port.manager());
        end_namesakes(port, id.local_id(), peer, inbound.source().as_ref());
        manager
            .order
            .wait_for_events_of(peer.guid, || manager.now());
    }
    let mut request = Request {
        id: &id,
        packet,
        mad: mad.bytes(),
        pkey_index: mad.pkey_index(),
        paths,
    };
    if listener.announce_at_once(&mut request) {
        return;
    }
    // If the listener's destroy has come in between, the request counts as lost.
    if let Err(reason) = payer.charge(|| listener.queue_request(&request)) {
        id.discard();
        port.count_drop(reason);
    }
}

#[inline(never)]
fn deny(inbound: &mut Inbound<'_>, denial: Denial, fingerprint: Fingerprint) {
    match denial {
        Denial::Ignore(reason) => inbound.refuse(reason, None),
        Denial::Reject(counted_as, reason, gid) => {
            let why = RejParam::new(reason, gid.as_ref().map_or(&[], |gid| &gid.0));
            inbound.refuse(counted_as, stray::reject(inbound.packet, &why).as_ref())
        }
        Denial::NoListener => inbound.answer_as(Refusal::Stray, Dropped::NoListener),
        Denial::Conflict(it) if it.claim.refusal() == Refusal::Stale => {
            inbound.refuse_stale(&it.holder)
        }
        Denial::Conflict(_) => inbound.echo(None),
        Denial::Remembered => inbound.echo(inbound.port.replay(fingerprint).as_ref()),
    }
}

/// The cheap checks come first, so that a flood costs little.
#[inline(never)]
fn admit_req(
    inbound: &mut Inbound<'_>,
    req: &Req,
    fingerprint: Fingerprint,
    recs: &mut PathRecs,
) -> Result<Admitted, Denial> {
    let Inbound {
        port, packet, mad, ..
    } = *inbound;
    let from = port.whereabouts(PeerAddress {
        lid: mad.slid(),
        gid: req.primary.local_gid,
    });
    check_new(port, &Claim::to_admit(&packet.message, from), fingerprint)?;
    let (pending, payer) = find_listener(port, req.service_id)?;
    let transport = Transport::requested_by(req)
        .map_err(|reason| Denial::Reject(Dropped::Malformed, reason, None))?;
    let listener = pending.listener().clone();
    let id = payer.charge(|| {
        let opening = follow_paths(inbound, req, recs)?;
        let adapter = opening
            .0
            .primary
            .port()
            .adapter(port.hardware().device().guid());
        let machine = |local_id| Machine::for_req(local_id, adapter, packet, req, transport);
        make_id(port, machine, fingerprint, pending, opening)
    })?;
    Ok(Admitted {
        id,
        listener,
        payer,
    })
}

#[inline(never)]
fn admit_sidr_req(
    inbound: &mut Inbound<'_>,
    req: &SidrReq,
    fingerprint: Fingerprint,
) -> Result<Admitted, Denial> {
    let Inbound {
        port, packet, mad, ..
    } = *inbound;
    let course = Course {
        to: inbound.back.find(port, mad).map_err(no_way_back)?,
        pkey_index: mad.pkey_index(),
        data_lid: None,
    };
    let from = port.whereabouts(course.to.peer());
    check_new(port, &Claim::to_admit(&packet.message, from), fingerprint)?;
    let (pending, payer) = find_listener(port, req.service_id)?;
    let listener = pending.listener().clone();
    let id = payer.charge(|| {
        let opening = course.open(port).map_err(no_way_back)?;
        let machine = |local_id| Machine::for_sidr_req(local_id, packet.tid, req);
        make_id(port, machine, fingerprint, pending, opening)
    })?;
    Ok(Admitted {
        id,
        listener,
        payer,
    })
}

#[inline(never)]
fn make_id(
    port: &Port,
    machine: impl Fn(CommId) -> Machine,
    fingerprint: Fingerprint,
    pending: Pending,
    opening: Opening,
) -> Result<Arc<Id>, Denial> {
    let id = Id::publish(port.manager(), port.hardware().device(), machine).map_err(no_memory)?;
    // The first look for conflicts can miss one, since other ports admit requests too.
    (id.claim_request(fingerprint, pending, opening))
        .inspect_err(|_| id.discard())
        .map_err(Denial::Conflict)?;
    Ok(id)
}

/// Resolves the paths of `req`, and leaves their records in `recs`.
#[inline(never)]
fn follow_paths(
    inbound: &mut Inbound<'_>,
    req: &Req,
    recs: &mut PathRecs,
) -> Result<Opening, Denial> {
    let (port, mad, sender) = (inbound.port, inbound.mad, inbound.source());
    let back = inbound.back.roughly(port, mad).map_err(no_way_back)?;
    let paths = RequestPaths::new(req, &arrival(port, mad, back));
    let [primary, alternate] = recs;

    let (start, course) = follow(
        port,
        req,
        &paths.primary,
        back,
        back.source(),
        paths.data_lid,
        primary,
    )
    .map_err(|error| deny_path(port, error, RejectReason::INVALID_GID, req))?;
    // Its sender goes on speaking for the connection, even if it is not at the end of the path.
    let opening =
        match sender.is_some_and(|it| !it.is(FarEnd::new(start.hardware(), course.to.peer()))) {
            true => course.open_also_to(&start, FarEnd::new(back.port(), back.peer())),
            false => course.open(&start),
        };
    let mut opening = opening.map_err(no_way_back)?;
    if let Some(path) = &paths.alternate {
        let (start, course) = follow(port, req, path, back, None, None, alternate)
            .map_err(|error| deny_path(port, error, RejectReason::INVALID_ALT_GID, req))?;
        opening.add_alternate(&start, course).map_err(no_way_back)?;
    }
    Ok(opening)
}

#[inline(never)]
fn follow(
    port: &Port,
    req: &Req,
    path: &Path,
    back: &AhAttr,
    source: Option<&GidEntry>,
    data_lid: Option<u16>,
    rec: &mut Option<PathRec>,
) -> Result<(Arc<Port>, Course)> {
    let dmac = back.dmac().unwrap_or_default();
    let rec = rec.insert(PathRec::new(path, req.service_id, dmac));
    // The core would only look for the route that the way back has just taken.
    if path.kind == PathKind::RoceV2
        && source.is_some_and(|it| (it.gid(), back.peer().gid) == (path.sgid, path.dgid))
    {
        rec.set_next_hop(path.kind, dmac);
    }
    let found = Course::resolve(port.manager(), rec, source, data_lid)?;
    // Consumers compare the source GID with their own, and know nothing of those that carry a LID.
    let carries_lid = port.hardware().is_opa() && path.sgid.opa_lid().is_some();
    if let Some(Ok(sgid)) = carries_lid.then(|| port.hardware().default_gid()) {
        *rec = PathRec::new(&Path { sgid, ..*path }, req.service_id, [0; 6]);
    }
    Ok(found)
}

/// An id is entered in the history before it lets go of its claims, so those are read first.
fn check_new(port: &Port, wanted: &Claims<DeviceKey>, request: Fingerprint) -> Result<(), Denial> {
    let conflict = port.manager().tables.lock().conflict(wanted);
    // Its QP may be in a newer connection by now, which it must not make look stale.
    if port.recall(request) {
        return Err(Denial::Remembered);
    }
    conflict.map_or(Ok(()), |conflict| Err(Denial::Conflict(conflict)))
}

fn find_listener(port: &Port, service_id: ServiceId) -> Result<(Pending, MemCgroup), Denial> {
    let device = port.hardware().device().key();
    let (manager, services) = (port.manager(), Services::only(service_id));
    let listener = manager
        .tables
        .lock()
        .holder(Claim::Service(device, service_id));
    let listener =
        listener.or_else(|| Some(manager.search().listener_among(device, services)?.holder));
    Ok(Pending::at(listener.ok_or(Denial::NoListener)?)?)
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
