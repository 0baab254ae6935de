// SPDX-License-Identifier: GPL-2.0

//! The latest failures of all the managers, in a ring.

use super::{
    Cause,
    Endpoint,
    Owner, //
};
use crate::os::{
    self,
    global::GlobalSpinLock,
    proc, //
};
use kernel::{
    fs::LocalFile,
    prelude::*,
    seq_file::SeqFile,
    static_lock_class,
    str::CString,
    time::{
        BootTime,
        Instant, //
    },
};

const DIRECTORY: &CStr = c"driver/rdma_cm";
const CAPACITY: u64 = 256;

/// How many of the latest entries a repeat is looked for in, so that a flood takes few.
const LOOK_BACK: u64 = 16;

static RING: GlobalSpinLock<Ring> =
    GlobalSpinLock::new(c"rust_rdma::failures", || static_lock_class!());

/// Something that an operator may want to know the reason for.
#[derive(Clone, Copy)]
pub struct Failure {
    /// Why it failed.
    pub cause: Cause,
    /// Who may see it.
    pub owner: Owner,
    /// This end.
    pub local: Endpoint,
    /// The other end.
    pub remote: Endpoint,
}

impl Failure {
    /// Keeps the failure until later ones push it out. Nothing is allocated.
    ///
    /// Context: any.
    pub fn record(&self) {
        let time = Instant::now();
        if let Some(ring) = &mut *RING.lock() {
            ring.add(self, time);
        }
    }

    /// Records a request that was turned away, and logs it within the network stack's rate limit.
    ///
    /// Context: any.
    pub fn record_and_log(&self) {
        self.record();
        if os::net::may_log() {
            let Self {
                cause,
                local,
                remote,
                ..
            } = *self;
            pr_notice!("request from {} to {}: {}\n", remote, local, cause);
        }
    }

    /// The port of the end that connects differs from try to try.
    fn is_like(&self, other: &Self) -> bool {
        (self.cause, self.local.0, self.remote.0) == (other.cause, other.local.0, other.remote.0)
            && (self.local == other.local || self.remote == other.remote)
            && self.owner.is_like(&other.owner)
    }
}

#[derive(Clone, Copy)]
struct Entry {
    latest: Failure,
    time: Instant<BootTime>,
    count: u64,
}

struct Ring {
    /// Grows within its capacity during the first round.
    entries: KVVec<Entry>,
    /// The number of the next entry.
    end: u64,
}

impl Ring {
    fn start(&self) -> u64 {
        self.end.saturating_sub(CAPACITY)
    }

    fn get(&mut self, number: u64) -> Option<&mut Entry> {
        let kept = (self.start()..self.end).contains(&number);
        self.entries
            .get_mut((number % CAPACITY) as usize)
            .filter(|_| kept)
    }

    fn add(&mut self, failure: &Failure, time: Instant<BootTime>) {
        let mut new = Entry {
            latest: *failure,
            time,
            count: 1,
        };
        for number in self.end.saturating_sub(LOOK_BACK)..self.end {
            if let Some(entry) = self.get(number).filter(|it| it.latest.is_like(failure)) {
                new.count += entry.count;
                *entry = new;
                return;
            }
        }
        self.end += 1;
        match self.get(self.end - 1) {
            Some(entry) => *entry = new,
            None => _ = self.entries.push_within_capacity(new),
        }
    }
}

impl proc::Table for Ring {
    fn first_from(from: u64) -> Option<u64> {
        let ring = RING.lock();
        let ring = ring.as_ref()?;
        (from.max(ring.start())..ring.end).next()
    }

    fn show(key: u64, file: &LocalFile, out: &SeqFile) {
        let entry = (*RING.lock())
            .as_mut()
            .and_then(|ring| ring.get(key).copied());
        let Some(Entry {
            latest,
            time,
            count,
        }) = entry
        else {
            return;
        };
        if let Some(row) = latest.owner.row(file, out) {
            row.number("age_ms", time.elapsed().as_millis().unsigned_abs());
            row.number("count", count);
            row.text("local", latest.local);
            row.text("remote", latest.remote);
            row.text("cause", latest.cause);
        }
    }
}

/// The directory, in which the drivers put their own files, and the file of the failures.
pub(crate) struct Files {
    _failures: proc::Entry,
    _directory: proc::Entry,
}

impl Files {
    pub(crate) fn new() -> Result<Self> {
        let entries = KVVec::with_capacity(CAPACITY as usize, GFP_KERNEL)?;
        let directory = proc::Entry::directory(DIRECTORY)?;
        let files = Self {
            _failures: listing::<Ring>("failures")?,
            _directory: directory,
        };
        *RING.lock() = Some(Ring { entries, end: 0 });
        Ok(files)
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        // Freed after the lock is released, since that may sleep.
        let _ring = RING.lock().take();
    }
}

/// Creates a file in `/proc/driver/rdma_cm` that everyone may read.
///
/// Context: may sleep.
pub fn listing<T: proc::Table>(name: &str) -> Result<proc::Entry> {
    let path = CString::try_from_fmt(fmt!("{DIRECTORY}/{name}"))?;
    // SAFETY: No directory is ever made within ours, so this is right in it or fails. Ours stays
    // until the library is unloaded, which is after every module that can call this.
    unsafe { proc::Entry::table::<T>(&path) }
}
