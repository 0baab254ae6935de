// SPDX-License-Identifier: GPL-2.0

//! The verbs for completion queues.

use super::{
    bindings::*,
    depth,
    errno,
    interrupt::{
        admit,
        retire,
        Object, //
    },
    with_fabric,
    MAX_COMPLETIONS, //
};
use crate::cq::{
    Completion,
    Cq,
    Status, //
};
use kernel::prelude::*;

/// Names a CQ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct CqHandle(pub(super) *mut ib_cq);

// SAFETY: Verbs objects belong to no thread.
unsafe impl Send for CqHandle {}

impl CqHandle {
    /// # Safety
    ///
    /// The CQ is not destroyed meanwhile.
    pub(super) unsafe fn interrupt(self) {
        // SAFETY: The CQ is valid, and its handler was set before it was armed.
        if let (Some(handler), context) = unsafe { ((*self.0).comp_handler, (*self.0).cq_context) }
        {
            // SAFETY: A completion handler may be called from any context.
            unsafe { handler(self.0, context) };
        }
    }
}

fn to_wc(completion: &Completion) -> ib_wc {
    let arrival = completion.arrival.unwrap_or_default();
    let mut wc = ib_wc {
        status: match completion.status {
            Status::Success => IB_WC_SUCCESS,
            Status::TooLong => IB_WC_LOC_LEN_ERR,
            Status::Flushed => IB_WC_WR_FLUSH_ERR,
            Status::RetriesExceeded => IB_WC_RETRY_EXC_ERR,
        },
        opcode: completion.arrival.map_or(IB_WC_SEND, |_| IB_WC_RECV),
        qp: completion.qp.0,
        port_num: completion.port.into(),
        byte_len: arrival.len as u32,
        slid: arrival.slid.into(),
        pkey_index: arrival.pkey_index,
        ..ib_wc::default()
    };
    wc.__bindgen_anon_1.wr_id = completion.wr_id;
    if let Some(datagram) = arrival.datagram {
        wc.src_qp = datagram.source_qpn;
        wc.sl = datagram.sl;
        wc.wc_flags = datagram.grh.map_or(0, |_| IB_WC_GRH as c_int);
    }
    wc
}

/// # Safety
///
/// `attr` is valid, and `cq` stays so until [`destroy`].
pub(super) unsafe extern "C" fn create(
    cq: *mut ib_cq,
    attr: *const ib_cq_init_attr,
    _: *mut uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The core lends the attributes for the call.
    let wanted = unsafe { (*attr).cqe };
    // Without this the core's pool would take it for too small, and make another for ever.
    // SAFETY: The CQ is valid, and nobody else has it yet.
    unsafe { (*cq).cqe = wanted as c_int };
    let new = depth(wanted, MAX_COMPLETIONS).and_then(|size| Cq::new(CqHandle(cq), size));
    let object = Object::Cq(CqHandle(cq));
    errno(new.and_then(|new| admit(object, |fabric| fabric.links.add_cq(new))))
}

pub(super) extern "C" fn destroy(cq: *mut ib_cq, _: *mut ib_udata) -> c_int {
    let cq = CqHandle(cq);
    retire(Object::Cq(cq), |fabric| fabric.links.remove_cq(cq));
    0
}

/// # Safety
///
/// `wcs` has room for `room` entries.
pub(super) unsafe extern "C" fn poll(cq: *mut ib_cq, room: c_int, wcs: *mut ib_wc) -> c_int {
    with_fabric(|fabric| {
        let mut count = 0;
        while count < room {
            let Some(completion) = fabric.links.cq(CqHandle(cq)).and_then(Cq::poll) else {
                break;
            };
            // SAFETY: `count` is below `room`.
            unsafe { wcs.add(count as usize).write(to_wc(&completion)) };
            count += 1;
        }
        count
    })
}

pub(super) extern "C" fn arm(cq: *mut ib_cq, flags: ib_cq_notify_flags) -> c_int {
    let missed = with_fabric(|fabric| fabric.links.cq(CqHandle(cq)).is_some_and(Cq::arm));
    (missed && flags.0 & IB_CQ_REPORT_MISSED_EVENTS != 0).into()
}
