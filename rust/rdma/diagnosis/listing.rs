// SPDX-License-Identifier: GPL-2.0

//! The drivers' tables, and dumping them. Context: may sleep.
//!
//! No lock is held from one row to the next, so a dump holds up nothing for long.

use super::{
    filter::Filter,
    owner::Numbers,
    Attr,
    Message,
    Owner,
    Subject,
    Viewer, //
};
use crate::os::{
    genetlink::{
        Cursor,
        Dump,
        Request, //
    },
    lender::Lender, //
};
use kernel::{
    prelude::*,
    task::might_sleep, //
};
use rdma_proto::report::{
    number,
    Command, //
};

/// Rows that have rising keys.
pub trait Table {
    /// Returns the first key that is not below `from`.
    fn first_from(from: u64) -> Option<u64>;

    /// Adds the row to `listing`, if it is still there.
    fn show(key: u64, listing: &mut Listing<'_>) -> Result;

    /// Ends the connection that has this key, if `viewer` may see it.
    fn kill(_key: u64, _viewer: &Viewer) -> Result<(), Refusal> {
        Err(Refusal::Gone)
    }
}

/// Why a connection has not been ended.
#[expect(missing_docs)]
pub enum Refusal {
    Gone,
    NotEstablished,
    Failed(Error),
}

/// Which table it is. Those of ids have the number of their layer.
#[derive(Clone, Copy)]
#[expect(missing_docs)]
pub enum Slot {
    RdmaIds,
    IbIds,
    Peers,
    Ports,
    Failures,
}

#[derive(Clone, Copy)]
struct Entry {
    first_from: fn(u64) -> Option<u64>,
    show: fn(u64, &mut Listing<'_>) -> Result,
    kill: fn(u64, &Viewer) -> Result<(), Refusal>,
}

/// An entry is borrowed while its function runs, which keeps its module.
static TABLES: [Lender<Entry>; Slot::Failures as usize + 1] = [const { Lender::new() }; _];

fn with_table<R>(slot: Slot, work: impl FnOnce(Entry) -> R) -> Option<R> {
    TABLES[slot as usize].borrow().map(|loan| work(*loan))
}

/// A [`Table`] that readers get. Dropping it waits for its functions.
pub struct Listed(Slot);

impl Listed {
    /// Offers `T`.
    pub fn new<T: Table>(slot: Slot) -> Self {
        let _no_other_module_has_this_slot = TABLES[slot as usize].fill(|| {
            Ok(Entry {
                first_from: T::first_from,
                show: T::show,
                kill: T::kill,
            })
        });
        Self(slot)
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        TABLES[self.0 as usize].empty();
    }
}

/// A dump, as a [`Table`] sees it. An error of any method is to be passed on.
pub struct Listing<'a> {
    dump: Dump<'a>,
    filter: KBox<Filter>,
    command: Command,
}

impl Listing<'_> {
    /// Returns who reads.
    pub fn viewer(&self) -> &Viewer {
        &self.filter.viewer
    }

    /// Returns whether the reader may see a row about `subject`, and wants to.
    pub fn wants(&self, subject: &Subject) -> bool {
        subject.is_listener() == (self.command == Command::ListenerGet)
            && self.filter.admits(subject)
    }

    /// Returns whether the reader wants QPs to be asked for their state, which can be slow.
    pub fn is_thorough(&self) -> bool {
        self.dump.request.attrs().get(Attr::Brief).is_none()
    }

    /// Adds a row with `subject` and what `write` adds, if it is wanted.
    pub fn add(&mut self, subject: &Subject, write: impl FnOnce(&Message)) -> Result {
        if !self.wants(subject) {
            return Ok(());
        }
        let numbers = self.viewer().numbers();
        self.dump.add(|message| {
            subject.write(message, numbers);
            write(message);
        })
    }

    /// Adds a row with only what `write` adds, and its owner if it has one.
    pub fn add_plain(&mut self, owner: Option<&Owner>, write: impl FnOnce(&Message)) -> Result {
        self.dump.add(|message| {
            owner.inspect(|it| it.write(message, Numbers::None));
            write(message);
        })
    }
}

/// Goes on with the tables in `slots`. The cursor has the index of one, and its next key.
pub(super) fn dump(
    dump: Dump<'_>,
    command: Command,
    slots: &[Slot],
    cursor: &mut Cursor,
) -> Result {
    let filter = Filter::of(&dump.request)?;
    let listing = &mut Listing {
        dump,
        filter,
        command,
    };
    while let Some(&slot) = slots.get(cursor.part) {
        let shown = with_table(slot, |it| {
            let key = (it.first_from)(cursor.key)?;
            Some((it.show)(key, listing).map(|()| key))
        });
        match shown
            .flatten()
            .transpose()?
            .and_then(|key| key.checked_add(1))
        {
            Some(key) => cursor.key = key,
            None => (cursor.part, cursor.key) = (cursor.part + 1, 0),
        }
        might_sleep();
    }
    Ok(())
}

/// The core has checked for `CAP_NET_ADMIN` over the socket's namespace. That covers all that its
/// owner may see.
pub(super) fn kill(request: &Request<'_>) -> Result {
    let get = |attr| request.attrs().get(attr).and_then(number);
    let (slot, key) = match (get(Attr::Layer), get(Attr::Cookie)) {
        (Some(0), Some(key)) => (Slot::RdmaIds, key),
        (Some(1), Some(key)) => (Slot::IbIds, key),
        _ => return Err(request.refuse(EINVAL, c"a layer and a cookie are needed")),
    };
    let viewer = Viewer::of_caller(request.socket());
    let outcome = with_table(slot, |it| (it.kill)(key, &viewer));
    outcome
        .unwrap_or(Err(Refusal::Gone))
        .map_err(|refusal| match refusal {
            Refusal::Gone => request.refuse(ENOENT, c"there is no such id"),
            Refusal::NotEstablished => request.refuse(ENOTCONN, c"it is not established"),
            Refusal::Failed(error) => request.refuse(error, c"its manager could not end it"),
        })
}
