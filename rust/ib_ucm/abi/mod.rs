// SPDX-License-Identifier: GPL-2.0

//! The boundary with C: a consumer of `include/rdma/ib_cm.h`.

mod event;
mod extensions;
mod id;
mod qp_attr;
mod send;

pub(crate) use extensions::is_extended;
pub(crate) use id::{
    CmId,
    Handler,
    NewId,
    Unwanted, //
};
pub(crate) use send::Route;
