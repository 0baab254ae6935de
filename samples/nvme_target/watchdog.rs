// SPDX-License-Identifier: GPL-2.0

//! Closing the queue of a host that has gone quiet.

use crate::queue::Queue;
use kernel::{
    impl_has_hr_timer,
    prelude::*,
    sync::{
        Arc,
        ArcBorrow,
        SetOnce, //
    },
    time::{
        hrtimer::{
            ArcHrTimerHandle,
            HrTimer,
            HrTimerCallback,
            HrTimerCallbackContext,
            HrTimerPointer,
            HrTimerRestart,
            RelativeSoftMode, //
        },
        Delta,
        Monotonic, //
    },
};
use rdma::cm::Link;

#[pin_data]
pub(crate) struct Alarm {
    #[pin]
    timer: HrTimer<Self>,
    /// Set once the request has been accepted.
    pub(crate) link: SetOnce<Link<Queue>>,
}

impl_has_hr_timer! {
    impl HasHrTimer<Self> for Alarm {
        mode: RelativeSoftMode<Monotonic>, field: self.timer
    }
}

impl HrTimerCallback for Alarm {
    type Pointer<'a> = Arc<Self>;

    fn run(
        this: ArcBorrow<'_, Self>,
        mut timer: HrTimerCallbackContext<'_, Self>,
    ) -> HrTimerRestart {
        let Some(link) = this.link.as_ref() else {
            timer.forward_now(Delta::from_secs(1));
            return HrTimerRestart::Restart;
        };
        link.close();
        HrTimerRestart::NoRestart
    }
}

pub(crate) struct Watchdog {
    pub(crate) alarm: Arc<Alarm>,
    running: Option<ArcHrTimerHandle<Alarm>>,
}

impl Watchdog {
    pub(crate) fn new() -> Result<Self> {
        let alarm = pin_init!(Alarm {
            timer <- HrTimer::new(),
            link: SetOnce::new(),
        });
        Ok(Self {
            alarm: Arc::pin_init(alarm, GFP_KERNEL)?,
            running: None,
        })
    }

    /// Has the queue closed after so many milliseconds from now, or with zero never.
    pub(crate) fn set(&mut self, milliseconds: u32) {
        // First, since dropping a handle cancels the timer.
        self.running = None;
        let time = Delta::from_millis(milliseconds.into());
        self.running = (milliseconds != 0).then(|| self.alarm.clone().start(time));
    }
}
