// SPDX-License-Identifier: GPL-2.0

//! An id's query to the subnet administrator, for a path or for a service. Context: any.

use rdma::sa::Query;

/// The latest query, which the id's destruction is to cancel.
#[derive(Default)]
pub(crate) struct RouteQuery {
    latest: Option<Query>,
    closed: bool,
}

impl RouteQuery {
    /// Keeps a query that has been sent. Returns it, to be cancelled, if the id is destroyed.
    ///
    /// It may have been answered by now, and the consumer may have started the next.
    #[must_use]
    pub(crate) fn keep(&mut self, query: Query) -> Option<Query> {
        if self.closed {
            return Some(query);
        }
        self.latest = self.latest.take().max(Some(query));
        None
    }

    /// Returns the query to be cancelled, and keeps none from now on.
    #[must_use]
    pub(crate) fn close(&mut self) -> Option<Query> {
        self.closed = true;
        self.latest.take()
    }
}
