// SPDX-License-Identifier: GPL-2.0

//! The verbs that post work requests, and the address handles that datagrams name.

use super::{
    bindings::*,
    qp::dlid,
    with_fabric,
    Buffer,
    QpHandle, //
};
use crate::{
    handles,
    packet::{
        MAX_MESSAGE,
        MTU, //
    },
    qp::{
        Kind,
        Qp,
        ReceiveRequest,
        SendRequest,
        State, //
    },
    ud::Destination, //
};
use kernel::prelude::*;

/// What `ib_core` allocates for an address handle.
#[repr(C)]
pub(super) struct Ah {
    core: ib_ah,
    address: rdma_ah_attr,
}

/// # Safety
///
/// `ah` is an [`Ah`], and `init` is valid.
pub(super) unsafe extern "C" fn create_ah(
    ah: *mut ib_ah,
    init: *mut rdma_ah_init_attr,
    _: *mut ib_udata,
) -> c_int {
    // SAFETY: The core allocates our handles as `Ah`s, and passes valid attributes.
    unsafe { (*ah.cast::<Ah>()).address = *(*init).ah_attr };
    // SAFETY: `init` is valid for the call.
    handles::CREATED.count(unsafe { (*init).flags } & RDMA_CREATE_AH_SLEEPABLE != 0);
    0
}

/// # Safety
///
/// `ah` is an [`Ah`], and `address` is valid.
pub(super) unsafe extern "C" fn query_ah(ah: *mut ib_ah, address: *mut rdma_ah_attr) -> c_int {
    // SAFETY: The handle is an `Ah`, and `address` is writable. The reference to the source GID
    // is not ours to hand out.
    unsafe {
        *address = (*ah.cast::<Ah>()).address;
        (*address).grh.sgid_attr = core::ptr::null();
    }
    0
}

pub(super) extern "C" fn destroy_ah(_: *mut ib_ah, flags: u32) -> c_int {
    handles::DESTROYED.count(flags & RDMA_DESTROY_AH_SLEEPABLE != 0);
    0
}

/// # Safety
///
/// `wr` is a valid request for a datagram.
unsafe fn destination(qp: &Qp, wr: *const ib_ud_wr) -> Result<Destination> {
    // SAFETY: The request is valid, and our address handles are `Ah`s.
    let (wr, address) = unsafe { (&*wr, &(*(*wr).ah.cast::<Ah>()).address) };
    // SAFETY: Every member of the union is plain integers.
    let dgid = unsafe { address.grh.dgid.raw };
    Ok(Destination {
        dlid: dlid(address, qp.attributes.path.port)?,
        sl: address.sl,
        dgid: (u32::from(address.ah_flags) & IB_AH_GRH != 0).then_some(dgid),
        qpn: wr.remote_qpn,
        qkey: wr.remote_qkey,
        pkey_index: wr.pkey_index,
    })
}

/// Returns the next request.
///
/// # Safety
///
/// `raw` is a valid request for `qp`.
unsafe fn queue_send(qp: &mut Qp, raw: *const ib_send_wr) -> Result<*const ib_send_wr> {
    // SAFETY: The request is valid while it is being posted.
    let wr = unsafe { &*raw };
    // SAFETY: The memory is the adapter's until the request is retired, which drops the buffer.
    let buffer = unsafe { Buffer::new(wr.sg_list, wr.num_sge) }?;
    let most = if qp.shape.kind == Kind::Rc {
        MAX_MESSAGE
    } else {
        MTU
    };
    // `ib_drain_sq` posts a WRITE, to be flushed.
    if wr.opcode != IB_WR_SEND && qp.attributes.state != State::Error || buffer.len() > most {
        return Err(EINVAL);
    }
    qp.post_send(SendRequest {
        // SAFETY: The other member of the union is a pointer, which is only handed back.
        wr_id: unsafe { wr.__bindgen_anon_1.wr_id },
        buffer,
        signaled: wr.send_flags & IB_SEND_SIGNALED as c_int != 0,
        destination: match qp.shape.kind {
            Kind::Rc => None,
            // SAFETY: On these QPs a request is the start of an `ib_ud_wr`.
            Kind::Gsi | Kind::Ud => Some(unsafe { destination(qp, raw.cast()) }?),
        },
    })?;
    Ok(wr.next)
}

/// Returns the next request.
///
/// # Safety
///
/// `raw` is a valid request.
unsafe fn queue_receive(qp: &mut Qp, raw: *const ib_recv_wr) -> Result<*const ib_recv_wr> {
    // SAFETY: The request is valid while it is being posted.
    let wr = unsafe { &*raw };
    qp.post_receive(ReceiveRequest {
        // SAFETY: The other member of the union is a pointer, which is only handed back.
        wr_id: unsafe { wr.__bindgen_anon_1.wr_id },
        // SAFETY: The memory is the adapter's until the request is retired, which drops the buffer.
        buffer: unsafe { Buffer::new(wr.sg_list, wr.num_sge) }?,
    })?;
    Ok(wr.next)
}

/// # Safety
///
/// Each request in the chain is one that `queue` may be given, and `bad` is valid.
unsafe fn post_chain<W>(
    qp: *mut ib_qp,
    mut wr: *const W,
    bad: *mut *const W,
    queue: unsafe fn(&mut Qp, *const W) -> Result<*const W>,
) -> c_int {
    while !wr.is_null() {
        // SAFETY: `wr` is a link of a valid chain, and is not null.
        match with_fabric(|fabric| unsafe { queue(fabric.qp(QpHandle(qp))?.0, wr) }) {
            Ok(next) => wr = next,
            Err(error) => {
                // SAFETY: `bad` is valid for writes.
                unsafe { bad.write(wr) };
                return error.to_errno();
            }
        }
    }
    0
}

/// # Safety
///
/// `wr` is a valid chain of requests for `qp`, and `bad` is valid.
pub(super) unsafe extern "C" fn send(
    qp: *mut ib_qp,
    wr: *const ib_send_wr,
    bad: *mut *const ib_send_wr,
) -> c_int {
    // SAFETY: The core passes a valid chain of send requests, and a writable `bad`.
    unsafe { post_chain(qp, wr, bad, queue_send) }
}

/// # Safety
///
/// `wr` is a valid chain of requests, and `bad` is valid.
pub(super) unsafe extern "C" fn receive(
    qp: *mut ib_qp,
    wr: *const ib_recv_wr,
    bad: *mut *const ib_recv_wr,
) -> c_int {
    // SAFETY: The core passes a valid chain of receive requests, and a writable `bad`.
    unsafe { post_chain(qp, wr, bad, queue_receive) }
}
