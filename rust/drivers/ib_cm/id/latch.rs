// SPDX-License-Identifier: GPL-2.0

//! `ib_cm_notify` on `PREEMPT_RT`, where an id's lock sleeps and an interrupt cannot take it.
//!
//! One word shows what each notification would get. Such a call is answered from that, and leaves a
//! debt in it. Whoever has the lock next pays the debt before doing anything else, and a step
//! shows its outcome before it has any effect. So calls and steps fall into one order, as they do
//! under the lock. On other kernels there is no such word, and nothing here does anything.

use super::{
    Id,
    Inner,
    DISPATCH, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Full,
            Relaxed, //
        },
        Arc, //
    },
};
use rdma::proto::ib::{
    Connection,
    State, //
};

const IS_USED: bool = cfg!(CONFIG_PREEMPT_RT);

const AWAITS_RTU: u32 = 1 << 0;
const ESTABLISHED: u32 = 1 << 1;
const MAY_MIGRATE: u32 = 1 << 2;
const DEVICE_GONE: u32 = 1 << 3;
const OWES_ESTABLISHMENT: u32 = 1 << 4;
const OWES_MIGRATION: u32 = 1 << 5;
const DEBTS: u32 = OWES_ESTABLISHMENT | OWES_MIGRATION;

pub(super) struct Latch([Atomic<u32>; IS_USED as usize]);

fn outlook(connection: &Connection) -> u32 {
    match connection.state() {
        State::RepSent | State::MraRepRcvd if connection.has_alternate() => {
            AWAITS_RTU | MAY_MIGRATE
        }
        State::RepSent | State::MraRepRcvd => AWAITS_RTU,
        State::Established if connection.can_migrate() => ESTABLISHED | MAY_MIGRATE,
        State::Established => ESTABLISHED,
        _ => 0,
    }
}

impl Inner {
    fn outlook(&self) -> u32 {
        let mut bits = outlook(self.machine.connection());
        if self.machine.mailbox.is_closed() {
            bits = 0;
        } else if self.migrated_unasked {
            bits |= MAY_MIGRATE;
        } else if self.alternate().is_none() {
            bits &= !MAY_MIGRATE;
        }
        bits | if self.device_gone { DEVICE_GONE } else { 0 }
    }

    /// Returns the debts that can be paid now. A REP that was foretold may have had to wait.
    fn due(&self, word: u32) -> u32 {
        match self.machine.connection().state() {
            State::ReqRcvd | State::MraReqSent => word & OWES_MIGRATION,
            _ => word & DEBTS,
        }
    }
}

/// Context: any.
impl Latch {
    pub(super) fn new() -> Self {
        Self(core::array::from_fn(|_| Atomic::new(0)))
    }

    /// Returns the word as it was before the change.
    #[inline]
    fn update(&self, change: impl Fn(u32) -> Result<u32>) -> Result<u32> {
        let word = self.0.first().ok_or(EOPNOTSUPP)?;
        let mut old = word.load(Relaxed);
        // Even a refusal is exchanged, so that it is not given from a stale word.
        loop {
            let new = change(old);
            match word.cmpxchg(old, new.unwrap_or(old), Full) {
                Ok(_) => return new.map(|_| old),
                Err(now) => old = now,
            }
        }
    }

    /// Shows the id as it is, and strikes out the debts that have been `paid`.
    #[inline]
    pub(super) fn show(&self, inner: &Inner, paid: u32) {
        let _unused_here = self.update(|it| Ok(it & DEBTS & !paid | inner.outlook()));
    }

    /// Shows where a step leads. Returns false if a notification has come first.
    #[inline]
    pub(super) fn foretell(&self, inner: &Inner, next: &Connection) -> bool {
        // A new alternate path shows only once it has its route.
        let kept = DEBTS
            | DEVICE_GONE
            | if inner.migrated_unasked {
                MAY_MIGRATE
            } else {
                0
            };
        let bits = |old: u32| outlook(next) & (old | !MAY_MIGRATE) | old & kept;
        !self
            .update(|it| Ok(bits(it)))
            .is_ok_and(|it| inner.due(it) != 0)
    }
}

/// Context: any.
impl Id {
    pub(super) fn owe_establishment(self: &Arc<Self>) -> Result {
        self.owe(|word| match word {
            _ if word & DEVICE_GONE != 0 => Err(ENODEV),
            _ if word & (ESTABLISHED | OWES_ESTABLISHMENT) != 0 => Err(EISCONN),
            _ if word & AWAITS_RTU == 0 => Err(EINVAL),
            _ => Ok(word | OWES_ESTABLISHMENT),
        })
    }

    pub(super) fn owe_migration(self: &Arc<Self>) -> Result {
        self.owe(|word| match word & (MAY_MIGRATE | OWES_MIGRATION) {
            _ if word & (AWAITS_RTU | OWES_ESTABLISHMENT) == AWAITS_RTU => Err(EINVAL),
            MAY_MIGRATE => Ok(word | OWES_MIGRATION),
            _ => Err(EINVAL),
        })
    }

    fn owe(self: &Arc<Self>, change: impl Fn(u32) -> Result<u32>) -> Result {
        self.latch.update(change)?;
        self.wake();
        Ok(())
    }

    /// Has the id's work run.
    pub(crate) fn wake(self: &Arc<Self>) {
        self.manager.events.enqueue::<_, DISPATCH>(self);
    }

    /// Does what notifications have been promised, and shows the id as it is then.
    #[inline]
    pub(super) fn catch_up(self: &Arc<Self>, inner: &mut Inner) {
        let Some(word) = self.latch.0.first() else {
            return;
        };
        let due = inner.due(word.load(Relaxed));
        // Only an id that has lost its port since can refuse, and that reports nothing more.
        if due & OWES_ESTABLISHMENT != 0 {
            let _ = self.establish_locked(inner);
        }
        if due & OWES_MIGRATION != 0 {
            let _ = self.migrate_locked(inner);
        }
        self.latch.show(inner, due);
    }
}
