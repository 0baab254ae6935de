// SPDX-License-Identifier: GPL-2.0

//! A copy of the private data of a request, a reply or a rejection. Context: any.

#[derive(Clone)]
pub(super) struct PrivateData {
    bytes: [u8; u8::MAX as usize],
    len: u8,
}

impl PrivateData {
    /// Keeps as much as any transport can carry.
    pub(super) fn new(data: &[u8]) -> Self {
        let len = data.len().try_into().unwrap_or(u8::MAX);
        let mut bytes = [0; u8::MAX as usize];
        bytes[..len.into()].copy_from_slice(&data[..len.into()]);
        Self { bytes, len }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}
