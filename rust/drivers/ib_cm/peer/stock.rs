// SPDX-License-Identifier: GPL-2.0

//! The routes to a peer that connections share, each with an address handle and spare buffers.
//!
//! Every connection finds its route afresh, and shares one only if it has found the same. So all
//! that can go stale is what a driver has read from the net device when it made the handle. A route
//! goes with its last connection, and so holds its address no longer than they do.

use super::Locked;
use crate::{
    port::{
        Port,
        CM_QPN, //
    },
    route::Route, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    mad::{
        Ah,
        SendBuf, //
    },
    os::ring::Ring,
    proto::time::{
        Instant,
        Millis, //
    },
};

/// How many routes to one peer are shared at a time. Any other makes a handle for each message.
const MAX_SHARED: usize = 4;

/// An adapter has only so many handles, and idle connections need none.
const HANDLE_LIFETIME: Millis = Millis(1000);

/// Resends keep a handle for no longer than this in all.
const MAX_HANDLE_AGE: Millis = Millis(4000);

/// No buffer is kept for later while a port has this many.
const MAX_BUFFERS: usize = 512;

/// An address handle, and when it was made.
#[derive(Clone)]
pub(crate) struct Handle {
    pub(crate) ah: Ah<Port>,
    /// What [`Manager::link_changes`](crate::manager::Manager::link_changes) was before that.
    pub(crate) link_changes: u32,
}

struct Stock {
    route: Arc<Route>,
    users: u32,
    handle: Option<Handle>,
    /// They all have the handle.
    spare: Ring<SendBuf<Port>>,
}

#[derive(Default)]
pub(super) struct Stocks {
    all: [Option<Stock>; MAX_SHARED],
    /// When the handles go, all together.
    until: Option<Instant>,
    /// When the oldest of them was kept.
    since: Instant,
}

impl Stocks {
    fn place_of(&mut self, route: &Arc<Route>) -> Option<&mut Option<Stock>> {
        (self.all.iter_mut()).find(|it| it.as_ref().is_some_and(|it| Arc::ptr_eq(&it.route, route)))
    }

    fn of(&mut self, route: &Arc<Route>) -> Option<&mut Stock> {
        self.place_of(route)?.as_mut()
    }

    /// Drops the handles if their time is over, and returns when that is to be looked at again.
    pub(super) fn expire(&mut self, now: Instant) -> Instant {
        if self.until.take_if(|until| *until <= now).is_some() {
            for stock in self.all.iter_mut().flatten() {
                (stock.handle, stock.spare) = (None, Ring::default());
            }
        }
        self.until.unwrap_or(Instant::NEVER)
    }

    /// Keeps a buffer that has served, if it can serve again.
    pub(super) fn shelve(&mut self, buffer: SendBuf<Port>) {
        let to = buffer.to();
        let fits = |it: &&mut Stock| it.handle.as_ref().is_some_and(|it| it.ah.is(to));
        if let Some(stock) = self
            .of(to.route())
            .filter(fits)
            .filter(|_| to.buffers() < MAX_BUFFERS)
        {
            stock.spare.push_front(buffer);
        }
    }
}

impl Locked<'_> {
    /// Returns a shared route that `fits`, and counts a further user of it.
    pub(crate) fn share(&mut self, fits: impl Fn(&Route) -> bool) -> Option<Arc<Route>> {
        let stock = self
            .books
            .stocks
            .all
            .iter_mut()
            .flatten()
            .find(|it| fits(&it.route))?;
        stock.users = stock.users.checked_add(1)?;
        Some(stock.route.clone())
    }

    /// Returns the routes that are shared.
    pub(crate) fn shared(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.books.stocks.all.iter().flatten().map(|it| &it.route)
    }

    /// Lets others share a route that has one user, if there is room for it.
    pub(crate) fn offer(&mut self, route: &Arc<Route>) {
        if let Some(place) = self.books.stocks.all.iter_mut().find(|it| it.is_none()) {
            *place = Some(Stock {
                route: route.clone(),
                users: 1,
                handle: None,
                spare: Ring::default(),
            });
        }
    }

    /// Counts one user less, and returns whether that was the route's last.
    pub(crate) fn unshare(&mut self, route: &Arc<Route>) -> bool {
        self.books.stocks.place_of(route).is_none_or(|place| {
            place
                .take_if(|it| {
                    it.users -= 1;
                    it.users == 0
                })
                .is_some()
        })
    }

    /// Returns the handle of a shared route, unless a net device has changed since it was made.
    pub(crate) fn handle_of(&mut self, route: &Arc<Route>) -> Option<&Handle> {
        let handle = self.books.stocks.of(route)?.handle.as_ref();
        handle.filter(|it| it.link_changes == self.peer.port.manager().link_changes())
    }

    /// Lets the handles last for the next resend too, and for what follows its answer.
    pub(crate) fn prolong(&mut self, now: Instant) {
        let stocks = &mut self.books.stocks;
        if let Some(until) = &mut stocks.until {
            *until = (now + HANDLE_LIFETIME).min(stocks.since + MAX_HANDLE_AGE);
        }
    }

    /// Keeps a handle that was made with the flow label of its route, if that is shared.
    pub(crate) fn keep(&mut self, handle: &Handle, now: Instant) {
        let books = &mut *self.books;
        let Some(stock) = books.stocks.of(handle.ah.route()).filter(|_| !books.closed) else {
            return;
        };
        if !stock.handle.as_ref().is_some_and(|it| it.ah.is(&handle.ah)) {
            (stock.handle, stock.spare) = (Some(handle.clone()), Ring::default());
            if books.stocks.until.is_none() {
                (books.stocks.since, books.stocks.until) = (now, Some(now + HANDLE_LIFETIME));
                self.run_by(now + HANDLE_LIFETIME, now);
            }
        }
    }

    /// Returns a buffer for the peer's manager at QP1, with the handle of a shared route.
    ///
    /// Context: atomic.
    pub(crate) fn buffer_for(&mut self, route: &Arc<Route>) -> Result<SendBuf<Port>> {
        let stock = self.books.stocks.of(route).ok_or(EINVAL)?;
        match (stock.spare.pop(), &stock.handle) {
            (Some(buffer), _) => Ok(buffer),
            (None, Some(handle)) => route.new_buffer(handle.ah.clone(), CM_QPN),
            (None, None) => Err(EINVAL),
        }
    }
}
