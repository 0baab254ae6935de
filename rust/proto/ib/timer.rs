// SPDX-License-Identifier: GPL-2.0

//! What happens when a wait ends.

use super::{
    connection::Wait,
    step::Plan, //
    Connection,
    Input,
    Notice,
    Purpose,
    Refusal,
    State,
    Step,
    Trigger,
};
use crate::{
    pacing::Flight,
    time::{
        Instant,
        Millis, //
    }, //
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

    /// Returns whether its DREQ has had no answer for a whole timeout.
    pub fn is_dreq_overdue(&self, now: Instant) -> bool {
        self.state == State::DreqSent && self.schedule().is_some_and(|it| it.is_overdue(now))
    }

    /// Returns whether the message that awaits its answer is one that the window counts.
    fn is_requesting(&self) -> bool {
        use State::*;

        matches!(self.state, ReqSent | MraReqRcvd | DreqSent | SidrReqSent)
    }
}

impl Step {
    #[inline(never)]
    pub(super) fn plan_timer(&mut self, now: Instant) -> Plan {
        let next = &mut self.next;
        if next.deadline().is_none_or(|deadline| now < deadline) {
            return Err(Refusal::WrongState);
        }
        if let Some(schedule) = next.schedule() {
            if let Some(aged) = schedule.aged(now) {
                next.wait = Wait::Answer(aged);
                return Ok(());
            }
            if let Some(expired) = schedule.expired(now) {
                next.wait = Wait::Answer(expired);
                self.renews_slot = next.is_requesting() && schedule.is_regular(now);
                self.repeat(Purpose::Resend);
                return Ok(());
            }
        }
        if next.lap_state.awaits_apr() {
            self.on_lap_timeout();
            return Ok(());
        }
        let notice = timeout_notice(next.state).ok_or(Refusal::WrongState)?;
        self.notice(notice);
        self.next.advance(Trigger::Timeout, now)
    }

    #[inline(never)]
    pub(super) fn plan_postponement(&mut self, now: Instant) -> Plan {
        let schedule = self.next.schedule().and_then(|it| it.postponed(now));
        self.next.wait = Wait::Answer(schedule.ok_or(Refusal::WrongState)?);
        Ok(())
    }

    pub(super) fn plan_slot(&mut self, now: Instant) -> Plan {
        match &mut self.next.wait {
            Wait::Slot => {
                self.repeat(Purpose::First);
                self.await_answer(now);
            }
            Wait::Answer(schedule) if schedule.is_queued() => {
                *schedule = schedule.resumed(now);
                self.repeat(Purpose::Resend);
            }
            Wait::Answer(_) | Wait::Nothing | Wait::Drain(_) => return Err(Refusal::WrongState),
        }
        Ok(())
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
