// SPDX-License-Identifier: GPL-2.0

//! One line of a listing: `key=1` or `key="text"`, each followed by a tab.

use kernel::{
    fmt,
    seq_file::SeqFile,
    seq_print, //
};
use rdma_proto::cma::Depths;

/// A line being written, which ends when this is dropped. Context: any.
pub struct Row<'a>(&'a SeqFile);

impl<'a> Row<'a> {
    /// Starts a line.
    pub fn new(out: &'a SeqFile) -> Self {
        Self(out)
    }

    /// Adds a number.
    pub fn number(&self, key: &str, value: impl Into<u64>) {
        seq_print!(self.0, "{}={}\t", key, value.into());
    }

    /// Adds text. What others have chosen must come as a [`Name`](super::Name).
    pub fn text(&self, key: &str, value: impl fmt::Display) {
        seq_print!(self.0, "{}=\"{}\"\t", key, value);
    }

    /// Adds the read depths of a connection.
    pub fn depths(&self, depths: Depths) {
        self.number("initiator_depth", depths.initiator);
        self.number("responder_resources", depths.responder);
    }
}

impl Drop for Row<'_> {
    fn drop(&mut self) {
        seq_print!(self.0, "\n");
    }
}
