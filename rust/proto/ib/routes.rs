// SPDX-License-Identifier: GPL-2.0

//! Which route of a connection serves for what.

use super::Step;

/// The routes of one connection. `R` is the way along one path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Routes<R> {
    /// The one in use.
    pub primary: R,
    /// The one to migrate to.
    pub alternate: Option<R>,
    /// That of a LAP which has not been answered yet.
    pub proposed: Option<R>,
}

impl<R> Routes<R> {
    /// Returns those of a request.
    pub fn new(primary: R, alternate: Option<R>) -> Self {
        Self {
            primary,
            alternate,
            proposed: None,
        }
    }

    /// Returns all that there are.
    pub fn iter(&self) -> impl Iterator<Item = &R> {
        let others = [&self.alternate, &self.proposed].into_iter().flatten();
        [&self.primary].into_iter().chain(others)
    }

    /// Follows a step that is committed. `offered` is the route of the LAP behind it, if any.
    pub fn follow(&mut self, step: &Step, offered: &mut Option<R>) {
        let offered = offered.take_if(|_| step.refusal().is_none());
        let proposed = offered.or(self.proposed.take());
        if step.adopts_proposal {
            self.alternate = proposed;
        } else if step.next.lap_state.is_under_way() {
            self.proposed = proposed;
        }
    }

    /// Makes the alternate route the one in use, if there is one.
    pub fn migrate(&mut self) -> Option<()> {
        self.primary = self.alternate.take()?;
        Some(())
    }

    /// Returns whether the QPs have migrated, going by a LAP that would make `step`.
    ///
    /// Not every consumer says so, and the APR must not take the dead path.
    pub fn are_left_by(&self, step: &Step, lap_came_by: impl Fn(&R) -> bool) -> bool {
        step.next.lap_state == super::LapState::Rcvd
            && !lap_came_by(&self.primary)
            && self.alternate.as_ref().is_some_and(lap_came_by)
    }
}
