// SPDX-License-Identifier: GPL-2.0

//! Multicast groups.

use super::{
    reach,
    Client, //
};
use crate::{
    bindings,
    device::Port,
    gid,
    os::memcg,
    proto::{
        cma::Link,
        wire::Gid, //
    },
};
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*, //
};

/// A port's membership of a group, and how to send to the group.
#[derive(Clone, Copy)]
pub struct GroupRec(pub(crate) bindings::ib_sa_mcmember_rec);

impl GroupRec {
    /// Describes a group on RoCE, which has no subnet administrator.
    ///
    /// Context: any.
    pub fn on_ethernet(group: Gid, member: Gid, hop_limit: u8) -> Self {
        Self(bindings::ib_sa_mcmember_rec {
            mgid: gid::to_raw(group),
            port_gid: gid::to_raw(member),
            hop_limit,
            ..Default::default()
        })
    }

    /// Returns the broadcast group of `link`, which IPoIB must have joined, or defaults for it.
    ///
    /// Context: atomic.
    pub fn broadcast(port: &Port, link: &Link) -> Result<Self> {
        let mut group = gid::to_raw(link.broadcast_gid());
        let mut rec = bindings::ib_sa_mcmember_rec::default();
        let (device, number) = (port.device().as_raw(), port.number());
        let _reached = reach(port)?;
        // SAFETY: The core has state for the port; the rest are references.
        to_result(unsafe {
            bindings::ib_sa_get_mcmember_rec(device, number, &mut group, &mut rec)
        })?;
        Ok(Self(rec))
    }

    /// Returns the group's Q_Key.
    ///
    /// Context: any.
    pub fn qkey(&self) -> u32 {
        u32::from_be(self.0.qkey)
    }
}

/// A request to join a group, or to create it after the pattern of another.
pub struct Join<'a> {
    /// The group to join.
    pub group: Gid,
    /// The member's address and partition.
    pub link: &'a Link,
    /// The group's Q_Key.
    pub qkey: u32,
    /// Whether the member sends, receives or both.
    pub join_state: u8,
    /// The pattern.
    pub like: GroupRec,
    /// Whether the pattern's MTU, rate and hop limit are required too.
    pub same_link_terms: bool,
}

/// Who hears of a [`Membership`].
pub trait Member: Send + Sync + 'static {
    /// Gives the outcome of the join, and after a success perhaps the loss of the group.
    ///
    /// Context: may sleep, but must not drop the membership.
    fn membership_changed(&self, outcome: Result<GroupRec>);
}

/// A join, under way or done. Dropping it leaves the group, and may sleep.
///
/// # Invariants
///
/// It owns `raw`, whose context is `_member`.
pub struct Membership<T> {
    raw: *mut bindings::ib_sa_multicast,
    _member: KBox<T>,
}

// SAFETY: Any thread may leave a group, and the member is `Send`.
unsafe impl<T: Member> Send for Membership<T> {}

impl Client {
    /// Starts to join a group. `member` may hear of it before this returns.
    ///
    /// Context: may sleep.
    pub fn join<T: Member>(
        &self,
        port: &Port,
        join: &Join<'_>,
        member: T,
    ) -> Result<Membership<T>> {
        let _reached = reach(port)?;
        let member = KBox::new(member, memcg::flags())?;
        let mut rec = bindings::ib_sa_mcmember_rec {
            mgid: gid::to_raw(join.group),
            port_gid: gid::to_raw(join.link.source_gid()),
            pkey: join.link.pkey().to_be(),
            qkey: join.qkey.to_be(),
            join_state: join.join_state,
            ..join.like.0
        };
        let mut given = bindings::SA_MEMBER_IDENTITY;
        if join.same_link_terms {
            given |= bindings::SA_MEMBER_LINK_TERMS;
        }
        // SAFETY: The core has state for the port, and keeps it for its members. The record is
        // copied. The member stays in its box until `drop` has ended the callbacks.
        let raw = from_err_ptr(unsafe {
            bindings::ib_sa_join_multicast(
                self.0.get(),
                port.device().as_raw(),
                port.number(),
                &mut rec,
                given as u64,
                kernel::bindings::GFP_KERNEL,
                Some(changed::<T>),
                (&raw const *member).cast_mut().cast(),
            )
        })?;
        Ok(Membership {
            raw,
            _member: member,
        })
    }
}

impl<T> Drop for Membership<T> {
    fn drop(&mut self) {
        // SAFETY: It is ours, since the callback never asks for it to be freed.
        unsafe { bindings::ib_sa_free_multicast(self.raw) }
    }
}

/// # Safety
///
/// Only for the RDMA core to call, for a `Membership<T>`.
unsafe extern "C" fn changed<T: Member>(
    status: c_int,
    raw: *mut bindings::ib_sa_multicast,
) -> c_int {
    // SAFETY: It is valid, and does not change, during the call.
    let multicast = unsafe { &*raw };
    // SAFETY: The membership's `drop` waits for this call before the member goes.
    let member = unsafe { &*multicast.context.cast::<T>() };
    member.membership_changed(to_result(status).map(|()| GroupRec(multicast.rec)));
    0
}
