// SPDX-License-Identifier: GPL-2.0

//! C structures as lists of fields, which follow each other with no padding.
//!
//! The conversions are inline, so that with a length that is known a field is one move, not a call.
//!
//! The `uapi_headers` test has the C compiler check each list against its header.

#![expect(missing_docs)]

/// A value with a fixed layout, of which any bytes are a valid instance.
pub trait Plain: Copy {
    const SIZE: usize;
    const ZERO: Self;
    /// An array of just its size.
    type Bytes: Plain + AsMut<[u8]>;

    /// Reads a value from the start of `bytes`, taking any that are missing as zero.
    fn get(bytes: &[u8]) -> Self;

    /// Writes as much of the value as fits.
    fn put(&self, bytes: &mut [u8]);

    /// Returns whether all reserved bytes are zero.
    fn is_clean(&self) -> bool {
        true
    }
}

/// A C structure.
pub struct Layout {
    pub name: &'static str,
    /// The name and size of each field, in order.
    pub fields: &'static [(&'static str, usize)],
}

impl<const N: usize> Plain for [u8; N] {
    const SIZE: usize = N;
    const ZERO: Self = [0; N];
    type Bytes = Self;

    #[inline(always)]
    fn get(bytes: &[u8]) -> Self {
        let mut value = Self::ZERO;
        copy_prefix(&mut value, bytes);
        value
    }

    #[inline(always)]
    fn put(&self, bytes: &mut [u8]) {
        copy_prefix(bytes, self);
    }
}

/// Copies as many bytes as both have.
#[inline(always)]
fn copy_prefix(to: &mut [u8], from: &[u8]) {
    let len = to.len().min(from.len());
    to[..len].copy_from_slice(&from[..len]);
}

/// A big-endian field, holding its value in host order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Be<T>(pub T);

macro_rules! integers {
    ($($ty:ty),*) => {$(
        impl Plain for $ty {
            const SIZE: usize = size_of::<Self>();
            const ZERO: Self = 0;
            type Bytes = [u8; size_of::<$ty>()];

            #[inline(always)]
            fn get(bytes: &[u8]) -> Self {
                Self::from_ne_bytes(Plain::get(bytes))
            }

            #[inline(always)]
            fn put(&self, bytes: &mut [u8]) {
                self.to_ne_bytes().put(bytes)
            }
        }

        impl Plain for Be<$ty> {
            const SIZE: usize = size_of::<$ty>();
            const ZERO: Self = Self(0);
            type Bytes = [u8; size_of::<$ty>()];

            #[inline(always)]
            fn get(bytes: &[u8]) -> Self {
                Self(<$ty>::from_be_bytes(Plain::get(bytes)))
            }

            #[inline(always)]
            fn put(&self, bytes: &mut [u8]) {
                self.0.to_be_bytes().put(bytes)
            }
        }
    )*};
}

integers!(u8, u16, u32, u64);

/// Bytes that are written as zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reserved<const N: usize>([u8; N]);

impl<const N: usize> Plain for Reserved<N> {
    const SIZE: usize = N;
    const ZERO: Self = Self([0; N]);
    type Bytes = [u8; N];

    #[inline(always)]
    fn get(bytes: &[u8]) -> Self {
        Self(Plain::get(bytes))
    }

    #[inline(always)]
    fn put(&self, bytes: &mut [u8]) {
        [0; N].put(bytes)
    }

    fn is_clean(&self) -> bool {
        *self == Self::ZERO
    }
}

/// Reads the field at `offset`, and steps past it.
#[inline(always)]
pub(crate) fn get_next<T: Plain>(bytes: &[u8], offset: &mut usize) -> T {
    let field = T::get(bytes.get(*offset..).unwrap_or_default());
    *offset += T::SIZE;
    field
}

/// Writes the field at `offset`, and steps past it.
#[inline(always)]
pub(crate) fn put_next<T: Plain>(field: &T, bytes: &mut [u8], offset: &mut usize) {
    field.put(bytes.get_mut(*offset..).unwrap_or_default());
    *offset += T::SIZE;
}

macro_rules! layouts {
    ($($name:ident = $c_name:ident { $($field:ident: $ty:ty),* $(,)? })*) => {
        $(
            #[doc = concat!("`struct ", stringify!($c_name), "`.")]
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub struct $name {
                $(pub $field: $ty,)*
            }

            impl $crate::uapi::Plain for $name {
                const SIZE: usize = 0 $(+ <$ty as $crate::uapi::Plain>::SIZE)*;
                const ZERO: Self = Self { $($field: $crate::uapi::Plain::ZERO,)* };
                type Bytes = [u8; 0 $(+ <$ty as $crate::uapi::Plain>::SIZE)*];

                #[inline(always)]
                fn get(bytes: &[u8]) -> Self {
                    let offset = &mut 0;
                    Self { $($field: $crate::uapi::get_next(bytes, offset),)* }
                }

                #[inline(always)]
                fn put(&self, bytes: &mut [u8]) {
                    let offset = &mut 0;
                    $($crate::uapi::put_next(&self.$field, bytes, offset);)*
                }

                fn is_clean(&self) -> bool {
                    $($crate::uapi::Plain::is_clean(&self.$field))&&*
                }
            }
        )*

        pub const LAYOUTS: &[$crate::uapi::Layout] = &[$($crate::uapi::Layout {
            name: stringify!($c_name),
            fields: &[$((stringify!($field), <$ty as $crate::uapi::Plain>::SIZE)),*],
        }),*];
    };
}

pub(crate) use layouts;

/// Defines constants that C knows by the same names after a prefix, and a list of them all.
macro_rules! constants {
    ($($prefix:ident: $ty:ty { $($name:ident = $value:expr),* $(,)? })*) => {
        $($(pub const $name: $ty = $value;)*)*

        pub const CONSTANTS: &[(&str, u64)] = &[$($(
            (concat!(stringify!($prefix), stringify!($name)), $name as u64),
        )*)*];
    };
}

pub(crate) use constants;
