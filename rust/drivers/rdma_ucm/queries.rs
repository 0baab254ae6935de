// SPDX-License-Identifier: GPL-2.0

//! The commands that only tell of an id. Each replies once the id is unlocked. Context: may sleep.

use crate::context::{
    Context,
    Id, //
};
use kernel::prelude::*;
use rdma::proto::{uapi::Refusal, ucma::Whereabouts};
use rdma::{
    os::memcg,
    path::PathRec,
    proto::{
        uapi::Plain,
        ucma::{
            Query,
            Write, //
        },
    },
    user::{
        errno,
        Caller, //
    },
    verbs::QpState, //
};

#[inline(never)]
pub(crate) fn qp_attr(context: &Context, state: u32, write: &Write<'_, Caller>) -> Result {
    let mut attr = Plain::ZERO;
    context.call(|id| {
        let chosen = &id.init_qp_attr(QpState::from_raw(state));
        attr = chosen
            .as_ref()
            .map_err(|it| *it)?
            .to_user(id.port()?.device());
        Ok(())
    })?;
    write.send_qp_attr(&attr).map_err(errno)
}

pub(crate) fn answer(context: &Context, query: Query, write: &Write<'_, Caller>) -> Result {
    match query {
        Query::Addresses => addresses(context, write, Write::send_addresses),
        Query::Gids => addresses(context, write, Write::send_gids),
        Query::Route => route(context, write),
        Query::Paths => packed_paths(context, write),
        Query::Services => services(context, write),
    }
}

#[inline(never)]
fn addresses<'a>(
    context: &Context,
    write: &Write<'a, Caller>,
    send: fn(&Write<'a, Caller>, &Whereabouts) -> Result<(), Refusal>,
) -> Result {
    let found = &context.call(|id| Ok(id.whereabouts()));
    send(write, found.as_ref().map_err(|it| *it)?).map_err(errno)
}

#[inline(never)]
fn route(context: &Context, write: &Write<'_, Caller>) -> Result {
    let (all, mut count) = (&mut [Plain::ZERO; 2], 0);
    let found = &context.call(|id| {
        count = paths(id, all, PathRec::to_user);
        Ok(id.whereabouts())
    });
    write
        .send_route(found.as_ref().map_err(|it| *it)?, &all[..count])
        .map_err(errno)
}

#[inline(never)]
fn packed_paths(context: &Context, write: &Write<'_, Caller>) -> Result {
    let all = &mut [Plain::ZERO; 2];
    let count = context.call(|id| Ok(paths(id, all, PathRec::pack)))?;
    write.send_paths(&all[..count]).map_err(errno)
}

#[inline(never)]
fn services(context: &Context, write: &Write<'_, Caller>) -> Result {
    let mut first = KVVec::new();
    let count = context.call(|id| {
        let services = id.services()?;
        let count = services.len();
        for service in services.take(write.room_for_services()) {
            first.push(service, memcg::flags())?;
        }
        Ok(count)
    })?;
    write.send_services(count, &first).map_err(errno)
}

/// Writes the id's paths in some form, and returns how many it has.
fn paths<T>(id: &mut Id, all: &mut [T; 2], convert: fn(PathRec) -> T) -> usize {
    all.iter_mut()
        .zip(id.paths())
        .map(|(to, path)| *to = convert(path))
        .count()
}
