// SPDX-License-Identifier: GPL-2.0

//! Names of fixed size. Context: any.

use kernel::{
    fmt,
    str::BStr, //
};

/// A name that somebody else has chosen. It is shown as printable ASCII, with escapes for the rest.
#[derive(Clone, Copy, PartialEq)]
pub struct Name<const N: usize>(pub(crate) [u8; N]);

impl<const N: usize> Name<N> {
    /// Keeps as much of `name` as fits.
    pub fn new(name: &[u8]) -> Self {
        let mut kept = [0; N];
        let name = name.iter().take_while(|&&byte| byte != 0);
        kept.iter_mut().zip(name).for_each(|(to, from)| *to = *from);
        Self(kept)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

impl<const N: usize> fmt::Display for Name<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(BStr::from_bytes(self.bytes()), f)
    }
}
