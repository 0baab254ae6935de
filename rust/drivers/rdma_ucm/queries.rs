// SPDX-License-Identifier: GPL-2.0

//! The commands that only tell of an id. Each replies once the id is unlocked. Context: may sleep.

use crate::context::{
    Context,
    Id, //
};
use kernel::prelude::*;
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
    let attr = context.call(|id| {
        Ok(id
            .init_qp_attr(QpState::from_raw(state))?
            .to_user(id.port()?.device()))
    })?;
    write.send_qp_attr(&attr).map_err(errno)
}

#[inline(never)]
pub(crate) fn answer(context: &Context, query: Query, write: &Write<'_, Caller>) -> Result {
    let whereabouts = || context.call(|id| Ok(id.whereabouts()));
    match query {
        Query::Addresses => write.send_addresses(&whereabouts()?),
        Query::Gids => write.send_gids(&whereabouts()?),
        Query::Route => {
            let (id, (paths, count)) =
                context.call(|id| Ok((id.whereabouts(), paths(id, PathRec::to_user))))?;
            write.send_route(&id, &paths[..count])
        }
        Query::Paths => {
            let (paths, count) = context.call(|id| Ok(paths(id, PathRec::pack)))?;
            write.send_paths(&paths[..count])
        }
        Query::Services => {
            let mut first = KVVec::new();
            let count = context.call(|id| {
                let services = id.services()?;
                let count = services.len();
                for service in services.take(write.room_for_services()) {
                    first.push(service, memcg::flags())?;
                }
                Ok(count)
            })?;
            write.send_services(count, &first)
        }
    }
    .map_err(errno)
}

/// Returns the id's paths in some form, and how many it has.
fn paths<T: Plain>(id: &mut Id, convert: fn(PathRec) -> T) -> ([T; 2], usize) {
    let (mut all, mut count) = ([T::ZERO; 2], 0);
    for (to, path) in all.iter_mut().zip(id.paths()) {
        (*to, count) = (convert(path), count + 1);
    }
    (all, count)
}
