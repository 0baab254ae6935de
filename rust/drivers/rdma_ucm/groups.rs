// SPDX-License-Identifier: GPL-2.0

//! Joining and leaving multicast groups. Context: may sleep.

use crate::{
    context::Context,
    slot::Group, //
};
use kernel::prelude::*;
use kernel::sync::Arc;
use rdma::{
    addr::Sockaddr,
    os::memcg,
    proto::{
        cma::Address,
        ucma::Write, //
    },
    user::{
        errno,
        Caller, //
    },
};

#[inline(never)]
pub(crate) fn join(
    context: &Arc<Context>,
    uid: u64,
    address: &Address,
    join_state: u8,
    write: &Write<'_, Caller>,
) -> Result {
    let number = context.call(|id| {
        let mut address = KBox::new(Sockaddr::new(address), memcg::flags())?;
        // The group is there first, since its news may come at once.
        let (number, group) = Group::new(context.number, uid)?;
        context.change_rare(|it| Ok(it.groups.insert(group)))?;
        let joined = id.join_multicast(&mut address, join_state, number as usize);
        let _may_be_destroyed = context.discard(|slot| {
            match joined {
                Ok(()) => slot.group(number).ok_or(ENOENT)?.address = Some(address),
                Err(_) => drop(slot.remove_group(number)),
            }
            Ok(())
        });
        joined.map(|()| number)
    })?;
    write.send_number(number).map_err(|refusal| {
        let _may_be_gone = leave(context, number);
        errno(refusal)
    })
}

/// Returns how many of the group's events have been read.
pub(crate) fn leave(context: &Arc<Context>, number: u32) -> Result<u32> {
    context.call(|id| {
        let group = context.discard(|slot| slot.remove_group(number).ok_or(ENOENT))?;
        if let Some(mut address) = group.address {
            id.leave_multicast(&mut address);
        }
        Ok(group.reported)
    })
}
