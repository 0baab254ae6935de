// SPDX-License-Identifier: GPL-2.0

//! A READ or a WRITE, as the work requests that the adapter needs for it.
//!
//! C header: `include/rdma/rw.h`

use super::{
    hardware::Hardware,
    list::List,
    Remote, //
};
use crate::{
    bindings::{
        self,
        dma_data_direction, //
    },
    os::noio::NoIo, //
};
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*, //
};

/// Context: any, unless stated.
///
/// # Invariants
///
/// If `direction` is set, `context` is initialised for that direction.
#[derive(Default)]
pub(super) struct Transfer {
    context: bindings::rdma_rw_ctx,
    direction: Option<dma_data_direction>,
}

// SAFETY: What the context points to is its own, and any thread may destroy it.
unsafe impl Send for Transfer {}

impl Transfer {
    /// Maps `list`, and returns how many work requests there will be. It starts no I/O for memory.
    ///
    /// Context: may sleep.
    ///
    /// # Safety
    ///
    /// The list must have a byte. Until [`Transfer::end`], with the same arguments, neither it nor
    /// `self` may move or change, and the memory that it describes must last and not be used.
    pub(super) unsafe fn begin(
        &mut self,
        hardware: &Hardware,
        list: &mut List,
        remote: Remote,
        direction: dma_data_direction,
    ) -> Result<usize> {
        let (list, count) = list.as_raw();
        // It allocates with `GFP_KERNEL`.
        let _no_io = NoIo::begin();
        // SAFETY: The QP is valid and of this port, and the caller answers for the rest.
        let requests = unsafe {
            bindings::rdma_rw_ctx_init(
                &mut self.context,
                hardware.qp(),
                hardware.port.number(),
                list,
                count as u32,
                0,
                remote.address,
                remote.key,
                direction,
            )
        };
        to_result(requests)?;
        self.direction = Some(direction);
        Ok(requests as usize)
    }

    /// Returns its requests, followed by `then`. Without that the last is signalled to `ticket`.
    ///
    /// # Safety
    ///
    /// It must have begun on this hardware, and the result must be posted. This may be called once.
    pub(super) unsafe fn requests(
        &mut self,
        hardware: &Hardware,
        ticket: *mut bindings::ib_cqe,
        then: Option<&mut bindings::ib_send_wr>,
    ) -> *mut bindings::ib_send_wr {
        let (qp, port) = (hardware.qp(), hardware.port.number());
        let then = then.map_or(ptr::null_mut(), ptr::from_mut);
        // SAFETY: The context is initialised for this QP.
        unsafe { bindings::rdma_rw_ctx_wrs(&mut self.context, qp, port, ticket, then) }
    }

    /// # Safety
    ///
    /// If it has begun, the arguments must be the same, and the adapter be done with it.
    pub(super) unsafe fn end(&mut self, hardware: &Hardware, list: &mut List) {
        if let Some(direction) = self.direction.take() {
            let (qp, port, (list, count)) = (hardware.qp(), hardware.port.number(), list.as_raw());
            // SAFETY: By the invariant the context is initialised, and with these arguments.
            unsafe {
                bindings::rdma_rw_ctx_destroy(
                    &mut self.context,
                    qp,
                    port,
                    list,
                    count as u32,
                    direction,
                )
            };
        }
    }
}
