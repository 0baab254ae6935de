// SPDX-License-Identifier: GPL-2.0

//! The arguments and results of [`c_functions!`](crate::c_functions). Context: any.

use crate::{
    addr::read_address,
    bindings,
    device::Device,
    os::net::Net,
    path::PathRec,
    proto::{
        cma::Address,
        wire::ServiceId, //
    },
};
use core::marker::PhantomData;
use kernel::{
    prelude::*,
    sync::{
        Arc,
        ArcBorrow, //
    },
};

/// An argument from C.
pub trait FromC {
    /// Its C type.
    type Raw;

    /// Converts it. `len` is the length that goes with a pointer to bytes.
    ///
    /// # Safety
    ///
    /// A pointer must be valid for as long as the result is used, or null where the result can
    /// stand for that.
    unsafe fn from_c(raw: Self::Raw, len: u8) -> Self;
}

/// A result for C.
pub trait IntoC {
    /// Its C type.
    type Raw;

    /// Converts it.
    fn into_c(self) -> Self::Raw;
}

/// An id of a driver, which C knows by a structure within it.
///
/// # Safety
///
/// A [`Self::Raw`] must lie at [`Self::OFFSET`]. C may learn of it only by way of an `Arc<Self>`,
/// and that must be counted for as long as C may use the pointer.
pub unsafe trait Exported: Sized + Send + Sync {
    /// The structure.
    type Raw;
    /// Where it is.
    const OFFSET: usize;
}

impl<T: Exported> FromC for Arc<T> {
    type Raw = *mut T::Raw;

    /// The reference is counted, since the id may be destroyed by its handler during the call.
    unsafe fn from_c(raw: Self::Raw, _: u8) -> Self {
        // SAFETY: A valid pointer is one that C was given, so by `Exported` it is at this offset
        // in an `Arc` that is still counted.
        unsafe { ArcBorrow::from_raw(raw.wrapping_byte_sub(T::OFFSET).cast::<T>()) }.into()
    }
}

/// A type that a pointer from C may be borrowed as.
///
/// # Safety
///
/// It must be [`Self::Raw`], or a transparent wrapper whose invariants any valid argument meets.
pub unsafe trait Wraps {
    /// The C structure.
    type Raw;
}

macro_rules! wraps {
    ($($ty:ty = $raw:ident,)*) => {$(
        // SAFETY: Each is transparent over its structure, and asks only that this is valid.
        unsafe impl Wraps for $ty {
            type Raw = bindings::$raw;
        }
    )*};
}

wraps! {
    Device = ib_device,
    Net = net,
    PathRec = sa_path_rec,
    bindings::ib_cm_rep_param = ib_cm_rep_param,
    bindings::ib_cm_req_param = ib_cm_req_param,
    bindings::ib_cm_sidr_rep_param = ib_cm_sidr_rep_param,
    bindings::ib_cm_sidr_req_param = ib_cm_sidr_req_param,
    bindings::rdma_cm_event = rdma_cm_event,
    bindings::rdma_conn_param = rdma_conn_param,
    bindings::rdma_ucm_ece = rdma_ucm_ece,
    bindings::rdma_ucm_ib_service = rdma_ucm_ib_service,
}

impl<T: Wraps> FromC for &T {
    type Raw = *mut T::Raw;

    unsafe fn from_c(raw: Self::Raw, _: u8) -> Self {
        // SAFETY: The pointer is valid, and by `Wraps` what it points to is a `T`.
        unsafe { &*raw.cast() }
    }
}

impl<T: Wraps> FromC for Option<&T> {
    type Raw = *mut T::Raw;

    unsafe fn from_c(raw: Self::Raw, _: u8) -> Self {
        // SAFETY: The pointer is null or valid, and by `Wraps` what it points to is a `T`.
        unsafe { raw.cast::<T>().as_ref() }
    }
}

impl FromC for &[u8] {
    type Raw = *const c_void;

    unsafe fn from_c(raw: Self::Raw, len: u8) -> Self {
        // SAFETY: The pointer is null, or valid for its length.
        unsafe { super::bytes(raw, len) }
    }
}

/// Null stands for [`Address::NONE`].
impl FromC for Address {
    type Raw = *mut bindings::sockaddr;

    unsafe fn from_c(raw: Self::Raw, _: u8) -> Self {
        if raw.is_null() {
            return Self::NONE;
        }
        // SAFETY: A valid pointer to an address is one to all that its family has.
        unsafe { read_address(raw) }
    }
}

/// The header has a `__be64`.
impl FromC for ServiceId {
    type Raw = u64;

    unsafe fn from_c(raw: u64, _: u8) -> Self {
        Self(u64::from_be(raw))
    }
}

/// Where the header has a pointer to `const` for a `T`.
pub struct Const<T>(pub T);

impl<R, T: FromC<Raw = *mut R>> FromC for Const<T> {
    type Raw = *const R;

    unsafe fn from_c(raw: *const R, len: u8) -> Self {
        // SAFETY: The pointer is valid for reads, and no conversion writes through it.
        Self(unsafe { T::from_c(raw.cast_mut(), len) })
    }
}

/// Where the header lacks the `const` for bytes that are only read.
pub struct Mut<'a>(pub &'a [u8]);

impl FromC for Mut<'_> {
    type Raw = *mut c_void;

    unsafe fn from_c(raw: Self::Raw, len: u8) -> Self {
        // SAFETY: The pointer is null, or valid for its length.
        Self(unsafe { super::bytes(raw, len) })
    }
}

/// A place for a result, which the caller may have left out.
///
/// # Invariants
///
/// The pointer is null, or valid for writes for `'a`. It need not be aligned.
pub struct Out<'a, T>(*mut T, PhantomData<&'a mut T>);

impl<T> FromC for Out<'_, T> {
    type Raw = *mut T;

    unsafe fn from_c(raw: *mut T, _: u8) -> Self {
        Self(raw, PhantomData)
    }
}

impl<T> Out<'_, T> {
    /// Stores the result.
    pub fn write(self, value: T) {
        if !self.0.is_null() {
            // SAFETY: By the invariant it is valid for writes.
            unsafe { self.0.write_unaligned(value) }
        }
    }
}

macro_rules! unchanged {
    ($($(<$t:ident>)? for $ty:ty,)*) => {$(
        impl$(<$t>)? FromC for $ty {
            type Raw = Self;

            unsafe fn from_c(raw: Self, _: u8) -> Self {
                raw
            }
        }

        impl$(<$t>)? IntoC for $ty {
            type Raw = Self;

            fn into_c(self) -> Self {
                self
            }
        }
    )*};
}

unchanged! {
    for (), for bool, for u8, for u32, for u64, for i32, for usize,
    <T> for *mut T, <T> for *const T,
    for bindings::ib_cm_handler, for bindings::iw_cm_handler, for bindings::rdma_cm_event_handler,
}

impl IntoC for Result {
    type Raw = c_int;

    fn into_c(self) -> c_int {
        self.map_or_else(Error::to_errno, |()| 0)
    }
}

impl<T> IntoC for Result<*mut T> {
    type Raw = *mut T;

    fn into_c(self) -> *mut T {
        self.unwrap_or_else(Error::to_ptr)
    }
}

impl IntoC for &'static CStr {
    type Raw = *const c_char;

    fn into_c(self) -> *const c_char {
        self.as_char_ptr()
    }
}
