// SPDX-License-Identifier: GPL-2.0

//! The latest failures and the counters, apart for each user in each namespace. Context: any.
//!
//! Nothing here waits for memory, since storage may be reconnecting in order to free some.

use super::{
    owner::AccountKey,
    Attr,
    Cause,
    Failure,
    Listing,
    Owner,
    Table,
    Viewer, //
};
use crate::os::{
    genetlink::{
        Cursor,
        Dump, //
    },
    global::GlobalSpinLock,
    pernet, //
};
use core::iter;
use kernel::{
    alloc::{
        flags::__GFP_NOWARN,
        Flags, //
    },
    prelude::*,
    static_lock_class,
    time::{
        BootTime,
        Delta,
        Instant, //
    },
};

const MAX_ACCOUNTS: usize = 256;
/// Any user may be able to make namespaces.
const MAX_ACCOUNTS_OF_A_USER: usize = 16;
const MAX_ENTRIES: usize = 256;

/// When all accounts are taken, one that has been idle for this long may go to a newcomer.
const IDLE: Delta = Delta::from_secs(3600);

/// The longest time to connect that each bucket counts, in microseconds.
const LIMITS: [u32; 14] = [
    250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 1_000_000, 2_500_000,
    10_000_000, 60_000_000,
];

const TOTALS: [Attr; 4] = [Attr::Connects, Attr::Accepts, Attr::ConnectUs, Attr::Unkept];
const CONNECTS: usize = 0;
const ACCEPTS: usize = 1;
const CONNECT_US: usize = 2;
const UNKEPT: usize = 3;
const FIRST_KIND: usize = TOTALS.len();
const FIRST_BUCKET: usize = FIRST_KIND + Cause::KINDS.len();

type Counters = [u64; FIRST_BUCKET + LIMITS.len()];

static ACCOUNTS: GlobalSpinLock<KBox<Accounts>> =
    GlobalSpinLock::new(c"rust_rdma::accounts", || static_lock_class!());

fn flags() -> Flags {
    GFP_NOWAIT | __GFP_NOWARN
}

#[derive(Clone, Copy)]
struct Entry {
    latest: Failure,
    time: Instant<BootTime>,
    count: u64,
    /// Its place in a listing, which it keeps.
    place: u8,
}

struct Account {
    key: AccountKey,
    /// Whether its namespace has ended.
    is_orphan: bool,
    used: Instant<BootTime>,
    counters: Counters,
    /// The one that has last happened is last.
    entries: KVec<KBox<Entry>>,
}

impl Account {
    #[inline(never)]
    fn new(key: AccountKey, flags: Flags) -> Result<KBox<Self>> {
        let account = try_init!(Self {
            key,
            is_orphan: false,
            used: Instant::now(),
            counters <- pin_init::init_zeroed(),
            entries: KVec::new(),
        });
        KBox::init(account, flags)
    }

    /// Merges it with its like, or else adds it, if need be in place of the oldest.
    fn keep(&mut self, failure: &Failure) -> Option<()> {
        let like = self
            .entries
            .iter()
            .rposition(|it| it.latest.is_like(failure));
        let index = like.unwrap_or_else(|| self.grow(failure).unwrap_or(0));
        let entry = self.entries.get_mut(index)?;
        (entry.latest, entry.time) = (*failure, self.used);
        entry.count = like.map_or(1, |_| entry.count + 1);
        self.entries[index..].rotate_left(1);
        Some(())
    }

    #[inline(never)]
    fn grow(&mut self, failure: &Failure) -> Option<usize> {
        let index = Some(self.entries.len()).filter(|&it| it < MAX_ENTRIES)?;
        let entry = Entry {
            latest: *failure,
            time: self.used,
            count: 0,
            place: index as u8,
        };
        self.entries
            .push(KBox::new(entry, flags()).ok()?, flags())
            .ok()?;
        Some(index)
    }
}

struct Accounts {
    /// The first are the [`AccountKey::lasting`] ones.
    all: KVec<KBox<Account>>,
    /// Also counts what has no account, or has one no longer.
    machine: Counters,
}

impl Accounts {
    /// Adds to counters, and returns the account, unless there is no room for it.
    fn add(&mut self, key: AccountKey, amounts: &[(usize, u64)]) -> Option<&mut Account> {
        let add = |counters: &mut Counters| amounts.iter().for_each(|it| counters[it.0] += it.1);
        add(&mut self.machine);
        let index = self.all.iter().position(|it| it.key == key);
        let index = index.or_else(|| self.open(key))?;
        let account = self.all.get_mut(index)?;
        account.used = Instant::now();
        add(&mut account.counters);
        Some(account)
    }

    #[cold]
    fn open(&mut self, key: AccountKey) -> Option<usize> {
        let new = || Account::new(key, flags()).ok();
        let is_users = |it: &Account| it.key.is_of_plain_user(&key);
        let has_enough =
            self.all.iter().filter(|it| is_users(it)).count() >= MAX_ACCOUNTS_OF_A_USER;
        if self.all.len() < MAX_ACCOUNTS && !has_enough {
            self.all.push_within_capacity(new()?).ok()?;
            return Some(self.all.len() - 1);
        }
        let now = Instant::now();
        let (index, old) = (self
            .all
            .iter_mut()
            .enumerate()
            .skip(AccountKey::lasting().len()))
        .filter(|(_, it)| !has_enough || is_users(it))
        .filter(|(_, it)| it.is_orphan || now - it.used > IDLE)
        .max_by_key(|(_, it)| (it.is_orphan, now - it.used))?;
        *old = new()?;
        Some(index)
    }
}

pub(super) fn keep(failure: &Failure) {
    let Some(accounts) = &mut *ACCOUNTS.lock() else {
        return;
    };
    let key = failure.subject.owner.account();
    let account = accounts.add(key, &[(FIRST_KIND + failure.cause.kind(), 1)]);
    if account.and_then(|it| it.keep(failure)).is_none() {
        accounts.add(key, &[(UNKEPT, 1)]);
    }
}

/// Counts a connection. That of a client comes with the microseconds that it has taken.
pub fn count_connection(owner: &Owner, time: Option<u32>) {
    let Some(accounts) = &mut *ACCOUNTS.lock() else {
        return;
    };
    let Some(time) = time else {
        accounts.add(owner.account(), &[(ACCEPTS, 1)]);
        return;
    };
    let bucket = LIMITS.iter().position(|&limit| time <= limit);
    let bucket = bucket.map_or((FIRST_BUCKET, 0), |it| (FIRST_BUCKET + it, 1));
    accounts.add(
        owner.account(),
        &[(CONNECTS, 1), (CONNECT_US, time.into()), bucket],
    );
}

/// Sums the counters that `viewer` may see.
fn sum(viewer: &Viewer, sums: &mut Counters) {
    let Some(accounts) = &*ACCOUNTS.lock() else {
        return;
    };
    if viewer.sees_all() {
        return *sums = accounts.machine;
    }
    for account in accounts.all.iter().filter(|it| viewer.sees(it.key)) {
        iter::zip(&mut *sums, &account.counters).for_each(|(sum, it)| *sum += it);
    }
}

/// Each message is a part.
pub(super) fn dump_counters(dump: &mut Dump<'_>, cursor: &mut Cursor) -> Result {
    let counters = &mut [0; _];
    sum(&Viewer::of_caller(dump.request.socket()), counters);
    while let Some(&count) = counters.get(FIRST_KIND + cursor.part - 1) {
        dump.add(|message| {
            let Some(index) = cursor.part.checked_sub(1) else {
                return iter::zip(TOTALS, &*counters)
                    .for_each(|(attr, &it)| message.number(attr, it));
            };
            match Cause::KINDS.get(index) {
                Some(kind) => message.text(Attr::Kind, kind),
                None => message.number(Attr::LimitUs, LIMITS[index - Cause::KINDS.len()]),
            }
            message.number(Attr::Count, count);
        })?;
        cursor.part += 1;
    }
    Ok(())
}

/// While this exists, failures are kept.
pub(super) struct History(());

impl History {
    /// Context: may sleep.
    pub(super) fn new() -> Result<Self> {
        let mut all = KVec::with_capacity(MAX_ACCOUNTS, GFP_KERNEL)?;
        for key in AccountKey::lasting() {
            all.push(Account::new(key, GFP_KERNEL)?, GFP_KERNEL)?;
        }
        let accounts = KBox::new(
            Accounts {
                all,
                machine: [0; _],
            },
            GFP_KERNEL,
        )?;
        *ACCOUNTS.lock() = Some(accounts);
        Ok(Self(()))
    }
}

impl Drop for History {
    fn drop(&mut self) {
        let _freed_with_interrupts_on = ACCOUNTS.lock().take();
    }
}

impl pernet::Mourner for History {
    fn net_ended(cookie: u64) {
        if let Some(accounts) = &mut *ACCOUNTS.lock() {
            accounts
                .all
                .iter_mut()
                .for_each(|it| it.is_orphan |= it.key.net == cookie);
        }
    }
}

/// A key is made of an account's index and an entry's place.
impl Table for History {
    fn first_from(from: u64) -> Option<u64> {
        let accounts = ACCOUNTS.lock();
        (accounts.as_ref()?.all.iter().enumerate()).find_map(|(index, it)| {
            let base = (index * MAX_ENTRIES) as u64;
            (from.max(base)..base + it.entries.len() as u64).next()
        })
    }

    fn show(key: u64, listing: &mut Listing<'_>) -> Result {
        let (index, place) = (
            key as usize / MAX_ENTRIES,
            (key as usize % MAX_ENTRIES) as u8,
        );
        let entry = (*ACCOUNTS.lock()).as_ref().and_then(|accounts| {
            let entries = &accounts.all.get(index)?.entries;
            entries.iter().find(|it| it.place == place).map(|it| **it)
        });
        let Some(entry) = &entry else { return Ok(()) };
        listing.add(&entry.latest.subject, |message| {
            message.number(Attr::AgeMs, entry.time.elapsed().as_millis().unsigned_abs());
            message.number(Attr::Count, entry.count);
            entry.latest.write_cause(message);
        })
    }
}
