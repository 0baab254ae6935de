// SPDX-License-Identifier: GPL-2.0

//! What happens when a wait ends.

use super::{
    connection::Wait,
    step::Report,
    Connection,
    Input,
    Notice,
    Purpose,
    Refusal,
    State,
    Step,
    Trigger, //
};
use crate::{
    pacing::{
        Flight,
        Schedule, //
    },
    time::{
        Instant,
        Millis, //
    },
    wire::Mad, //
};

/// How long a timeout waits for the last copy of its message to leave. Then that counts as lost.
const SEND_GRACE: Millis = Millis(1000);

/// What to do when an id's timer has run.
#[derive(Clone, Copy, Debug)]
pub enum Alarm {
    /// The deadline, if there is one, has not come.
    Early,
    /// Look again after this time.
    Snooze(Millis),
    /// Give this to the id.
    Feed(Input<'static>),
}

impl Connection {
    /// Returns what the time calls for. While `sending`, a datagram of the id has yet to leave.
    pub fn alarm(
        &self,
        now: Instant,
        sending: bool,
        resends_early: impl FnOnce(Flight) -> bool,
    ) -> Alarm {
        let Some(deadline) = self.deadline().filter(|&it| it <= now) else {
            return Alarm::Early;
        };
        let late = deadline.until(now);
        if self
            .early_resend(now)
            .is_some_and(|flight| sending || !resends_early(flight))
        {
            Alarm::Feed(Input::Postpone)
        } else if sending && late < SEND_GRACE {
            // As in the MAD layer, a short timeout does not run out before its send is done.
            Alarm::Snooze(Millis(late.0 / 2 + 1))
        } else {
            Alarm::Feed(Input::Timer)
        }
    }

    pub(super) fn plan_timer(&self, last_sent: &Mad, now: Instant) -> Result<Step, Refusal> {
        if self.deadline().is_none_or(|deadline| now < deadline) {
            return Err(Refusal::WrongState);
        }
        if let Some(schedule) = self.schedule() {
            if let Some(schedule) = schedule.aged(now) {
                return Ok(self.keeping_to(schedule));
            }
            if let Some(next) = schedule.expired(now) {
                let mut step = self.keeping_to(next);
                step.renews_slot = self.is_requesting() && schedule.is_regular(now);
                return Ok(step.sending_mad(*last_sent, Purpose::Resend));
            }
        }
        if self.lap_state.awaits_apr() {
            return Ok(self.on_lap_timeout());
        }
        let notice = timeout_notice(self.state).ok_or(Refusal::WrongState)?;
        Ok(Step::to(self.after(Trigger::Timeout, now)?).reporting(Report::Notice(notice)))
    }

    pub(super) fn plan_postponement(&self, now: Instant) -> Result<Step, Refusal> {
        let schedule = self.schedule().and_then(|it| it.postponed(now));
        Ok(self.keeping_to(schedule.ok_or(Refusal::WrongState)?))
    }

    pub(super) fn keeping_to(&self, schedule: Schedule) -> Step {
        let wait = Wait::Answer(schedule);
        Step::to(Self { wait, ..*self })
    }

    pub(super) fn plan_slot(&self, last_sent: &Mad, now: Instant) -> Result<Step, Refusal> {
        match self.wait {
            Wait::Slot => Ok(Step::to(*self)
                .sending_mad(*last_sent, Purpose::First)
                .awaiting_answer(now)),
            Wait::Answer(schedule) if schedule.is_queued() => Ok(self
                .keeping_to(schedule.resumed(now))
                .sending_mad(*last_sent, Purpose::Resend)),
            Wait::Answer(_) | Wait::Nothing | Wait::Drain(_) => Err(Refusal::WrongState),
        }
    }

    /// Returns whether the message that awaits its answer is one that the window counts.
    fn is_requesting(&self) -> bool {
        use State::*;

        matches!(self.state, ReqSent | MraReqRcvd | DreqSent | SidrReqSent)
    }
}

fn timeout_notice(state: State) -> Option<Notice> {
    use State::*;

    match state {
        ReqSent | MraReqRcvd => Some(Notice::ReqTimedOut),
        RepSent | MraRepRcvd => Some(Notice::RepTimedOut),
        DreqSent => Some(Notice::DreqTimedOut),
        SidrReqSent => Some(Notice::SidrReqTimedOut),
        Timewait => Some(Notice::TimewaitExit),
        Idle | Listen | ReqRcvd | MraReqSent | RepRcvd | MraRepSent | Established | DreqRcvd
        | SidrReqRcvd => None,
    }
}
