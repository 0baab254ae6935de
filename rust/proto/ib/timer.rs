// SPDX-License-Identifier: GPL-2.0

//! What happens when a wait ends.

use super::{
    connection::Wait,
    step::Report,
    Connection,
    Notice,
    Purpose,
    Refusal,
    State,
    Step,
    Trigger, //
};
use crate::{
    time::Instant,
    wire::Mad, //
};

impl Connection {
    pub(super) fn plan_timer(&self, last_sent: &Mad, now: Instant) -> Result<Step, Refusal> {
        if self.deadline().is_none_or(|deadline| now < deadline) {
            return Err(Refusal::WrongState);
        }
        if let Wait::Answer(schedule) = self.wait {
            let waiting = |schedule| {
                let wait = Wait::Answer(schedule);
                Step::to(Self { wait, ..*self })
            };
            if let Some(schedule) = schedule.aged(now) {
                return Ok(waiting(schedule));
            }
            if let Some(schedule) = schedule.expired(now) {
                return Ok(waiting(schedule).sending_mad(*last_sent, Purpose::Resend));
            }
        }
        if self.lap_state.awaits_apr() {
            return Ok(self.on_lap_timeout());
        }
        let notice = timeout_notice(self.state).ok_or(Refusal::WrongState)?;
        Ok(Step::to(self.after(Trigger::Timeout, now)?).reporting(Report::Notice(notice)))
    }

    pub(super) fn plan_slot(&self, last_sent: &Mad, now: Instant) -> Result<Step, Refusal> {
        if self.wait != Wait::Slot {
            return Err(Refusal::WrongState);
        }
        Ok(Step::to(*self)
            .sending_mad(*last_sent, Purpose::First)
            .awaiting_answer(now))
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
