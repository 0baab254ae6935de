// SPDX-License-Identifier: GPL-2.0

//! The functions of `include/rdma/ib_cm_ext.h`, which the C `ib_cm` does not have.

use kernel::prelude::*;
use rdma::bindings::{
    self,
    ib_cm_id, //
};

rdma::optional_function!(pub(super) ib_cm_listen_mask:
    unsafe extern "C" fn(*mut ib_cm_id, u64, u64) -> c_int);
rdma::optional_function!(pub(super) ib_cm_drop_request: unsafe extern "C" fn(*mut ib_cm_id));
rdma::optional_function!(pub(super) ib_cm_set_listing:
    unsafe extern "C" fn(*mut ib_cm_id, bindings::ib_cm_listing) -> c_int);
rdma::optional_function!(pub(super) ib_send_cm_mra:
    unsafe extern "C" fn(*mut ib_cm_id, u8, *const c_void, u8) -> c_int);
rdma::optional_function!(pub(super) ib_send_cm_lap:
    unsafe extern "C" fn(*mut ib_cm_id, *mut bindings::sa_path_rec, *const c_void, u8) -> c_int);
rdma::optional_function!(pub(super) ib_send_cm_apr:
    unsafe extern "C" fn(*mut ib_cm_id, u32, *mut c_void, u8, *const c_void, u8) -> c_int);

/// Returns whether the loaded `ib_cm` is ours.
pub(crate) fn is_extended() -> bool {
    ib_cm_listen_mask().is_some()
}
