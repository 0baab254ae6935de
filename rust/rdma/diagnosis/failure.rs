// SPDX-License-Identifier: GPL-2.0

//! Something that an operator may want to know the reason for.

use super::{
    accounts,
    watch,
    Attr,
    Cause,
    Message,
    Subject, //
};
use crate::os;
use kernel::prelude::*;

/// A failure, as it is kept.
#[derive(Clone, Copy)]
pub struct Failure {
    /// What has failed.
    pub subject: Subject,
    /// Why, or what was seen when its owner gave up.
    pub cause: Cause,
    /// After how many milliseconds its owner gave up, if it did.
    pub given_up: Option<u32>,
}

impl Failure {
    /// Returns one that nobody has given up on.
    ///
    /// Context: any.
    pub fn new(subject: Subject, cause: Cause) -> Self {
        Self {
            subject,
            cause,
            given_up: None,
        }
    }

    /// Keeps it in its owner's history, and tells those who watch.
    ///
    /// Context: any.
    pub fn record(&self) {
        if !self.cause.answers_check() {
            accounts::keep(self);
            watch::announce_failure(self);
        }
    }

    /// Records a request that was turned away, and logs it within the network stack's rate limit.
    ///
    /// Context: may sleep, but not for memory.
    pub fn record_and_log(&self) {
        self.record();
        if os::net::may_log() {
            let Subject { local, remote, .. } = &self.subject;
            pr_notice!(
                "request {}: {}\n",
                format_args!("from {remote} to {local}"),
                self.cause
            );
        }
    }

    /// The port of the end that connects differs from try to try.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let (this, that) = (&self.subject, &other.subject);
        (this.remote.0, this.local.0) == (that.remote.0, that.local.0)
            && (this.local == that.local || this.remote == that.remote)
            && self.cause.is_like(&other.cause)
            && self.given_up.is_some() == other.given_up.is_some()
            && this.owner.is_like(&that.owner)
    }

    pub(super) fn write_cause(&self, message: &Message) {
        let cause = &self.cause;
        message.text(Attr::Kind, &Cause::KINDS[cause.kind()]);
        match self.given_up.map(|it| (it / 1000, it % 1000)) {
            None => message.text(Attr::Cause, cause),
            Some((0, ms)) => message.text(Attr::Cause, &fmt!("gave up after {ms} ms: {cause}")),
            Some((s, ms)) => message.text(
                Attr::Cause,
                &fmt!("gave up after {s}.{} s: {cause}", ms / 100),
            ),
        }
    }
}
