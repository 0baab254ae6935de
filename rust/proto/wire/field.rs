// SPDX-License-Identifier: GPL-2.0

//! Big-endian bit fields, and the macro that lays them out.

use super::Mad;

/// A value that occupies `width` bits of a datagram, starting at bit `at`.
///
/// Bit 0 is the most significant bit of byte 0. Positions come only from [`layout!`], never from
/// input. Arrays and nested layouts know their own size and ignore `width`.
pub(super) trait Field: Sized {
    fn read(mad: &Mad, at: usize, width: usize) -> Self;
    fn write(&self, mad: &mut Mad, at: usize, width: usize);
}

/// The bytes that hold a field, and the number of bits that follow it in the last of them.
#[inline(always)]
fn span(at: usize, width: usize) -> (core::ops::Range<usize>, usize) {
    let end = (at + width).div_ceil(8);
    (at / 8..end, end * 8 - at - width)
}

#[inline(always)]
fn mask(width: usize) -> u64 {
    u64::MAX >> (64 - width)
}

impl Field for u64 {
    #[inline(always)]
    fn read(mad: &Mad, at: usize, width: usize) -> Self {
        let (bytes, shift) = span(at, width);
        let word = mad[bytes]
            .iter()
            .fold(0, |word, &byte| (word << 8) | u64::from(byte));
        (word >> shift) & mask(width)
    }

    /// Datagrams are built from zeros, so there is nothing to clear.
    #[inline(always)]
    fn write(&self, mad: &mut Mad, at: usize, width: usize) {
        let (bytes, shift) = span(at, width);
        let word = (self & mask(width)) << shift;
        let (bytes, word) = (&mut mad[bytes], word.to_be_bytes());
        let word = &word[word.len() - bytes.len()..];
        if shift == 0 && width % 8 == 0 {
            return bytes.copy_from_slice(word);
        }
        for (byte, bits) in bytes.iter_mut().zip(word) {
            *byte |= bits;
        }
    }
}

/// Makes a field of a type that converts to and from one.
macro_rules! field_via {
    ($ty:ty, $raw:ty, $from_raw:expr, $to_raw:expr) => {
        impl $crate::wire::field::Field for $ty {
            #[inline(always)]
            fn read(mad: &$crate::wire::Mad, at: usize, width: usize) -> Self {
                let from_raw: fn($raw) -> Self = $from_raw;
                from_raw(<$raw>::read(mad, at, width))
            }

            #[inline(always)]
            fn write(&self, mad: &mut $crate::wire::Mad, at: usize, width: usize) {
                let to_raw: fn(Self) -> $raw = $to_raw;
                to_raw(*self).write(mad, at, width)
            }
        }
    };
}
pub(super) use field_via;

field_via!(u32, u64, |raw| raw as u32, u64::from);
field_via!(u16, u64, |raw| raw as u16, u64::from);
field_via!(u8, u64, |raw| raw as u8, u64::from);
field_via!(bool, u64, |raw| raw != 0, u64::from);

impl<const N: usize> Field for [u8; N] {
    #[inline(always)]
    fn read(mad: &Mad, at: usize, _width: usize) -> Self {
        let mut bytes = [0; N];
        bytes.copy_from_slice(&mad[at / 8..][..N]);
        bytes
    }

    #[inline(always)]
    fn write(&self, mad: &mut Mad, at: usize, _width: usize) {
        mad[at / 8..][..N].copy_from_slice(self);
    }
}

/// Declares a structure and its place on the wire at once.
///
/// A field's position reads `BYTE[BIT]:WIDTH`, counted from the start of the structure. The build
/// fails if fields overlap or are out of order.
macro_rules! layout {
    ($(
        $(#[$doc:meta])*
        $name:ident {
            $(
                $(#[$field_doc:meta])*
                $field:ident: $ty:ty = $byte:literal[$bit:literal]:$width:literal,
            )*
        }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $ty,)*
        }

        impl $name {
            /// Where its last field ends.
            const BITS: usize = {
                let mut end = 0;
                $(
                    let start = Self::position($byte, $bit);
                    assert!(start >= end);
                    end = start + $width;
                )*
                end
            };

            #[inline(always)]
            const fn position(byte: usize, bit: usize) -> usize {
                byte * 8 + bit
            }
        }

        impl $crate::wire::field::Field for $name {
            #[inline(always)]
            fn read(mad: &$crate::wire::Mad, at: usize, _width: usize) -> Self {
                const { assert!(Self::BITS <= $crate::wire::MAD_SIZE * 8 - $crate::wire::BODY) };
                Self {
                    $($field: Field::read(mad, at + Self::position($byte, $bit), $width),)*
                }
            }

            #[inline(always)]
            fn write(&self, mad: &mut $crate::wire::Mad, at: usize, _width: usize) {
                $(self.$field.write(mad, at + Self::position($byte, $bit), $width);)*
            }
        }
    )*};
}
pub(super) use layout;
