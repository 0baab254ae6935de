// SPDX-License-Identifier: GPL-2.0

//! The listener, and the end that it accepts.

use crate::{
    options,
    text,
    Log,
    Scene,
    Slot, //
};
use kernel::{
    impl_has_hr_timer,
    prelude::*,
    sync::{
        Arc,
        ArcBorrow, //
    },
    time::{
        delay::fsleep,
        hrtimer::{
            ArcHrTimerHandle,
            HrTimer,
            HrTimerCallback,
            HrTimerCallbackContext,
            HrTimerPointer,
            HrTimerRestart,
            RelativeMode, //
        },
        Delta,
        Monotonic, //
    },
};
use rdma::cm::{
    Connection,
    ConnectionEvent,
    ConnectionHandler,
    Link,
    Listener,
    ListenerEvent,
    ListenerHandler,
    Notifier,
    Request, //
};

pub(crate) struct Acceptor {
    scene: Scene,
    own: Slot<Listener<Self>>,
    log: Log,
}

impl Acceptor {
    pub(crate) fn new(scene: Scene, own: Slot<Listener<Self>>) -> Self {
        Self {
            scene,
            own,
            log: Log("listener"),
        }
    }

    fn answer(&self, request: Request<Server>) -> Result {
        match self.scene {
            Scene::Reject => return request.reject(b"busy"),
            Scene::DropRequest => return Ok(()),
            Scene::DropInHandler => *self.own.lock() = None,
            _ => (),
        }
        let server = Server {
            scene: self.scene,
            log: Log("server"),
            established: false,
            early: None,
        };
        request
            .accept(&options(), b"welcome", server)
            .map(Connection::detach)
    }
}

impl ListenerHandler for Acceptor {
    type Connection = Server;

    fn event(&mut self, event: ListenerEvent<Server>) {
        match event {
            ListenerEvent::Request(request) => {
                self.log.say(fmt!("Request({})", text(request.data())));
                if let Err(error) = self.answer(request) {
                    self.log.say(fmt!("failed with {error:?}"));
                }
            }
            ListenerEvent::DeviceRemoved => self.log.say(fmt!("DeviceRemoved")),
            _ => self.log.say(fmt!("something else")),
        }
    }
}

pub(crate) struct Server {
    scene: Scene,
    log: Log,
    established: bool,
    /// The messages that came before the establishment, and the timer that brings that about.
    early: Option<(KVec<KVec<u8>>, ArcHrTimerHandle<Alarm>)>,
}

impl Server {
    fn act(&mut self, link: &Link<Self>, event: ConnectionEvent<'_>) -> Result {
        match event {
            ConnectionEvent::Received(message) if self.established => {
                link.send(message)?;
                if self.scene == Scene::Dawdle {
                    fsleep(Delta::from_millis(50));
                }
                Ok(())
            }
            ConnectionEvent::Received(message) => {
                if self.scene == Scene::Interrupt {
                    self.log.say(fmt!("early, {:?}", link.send(message)));
                }
                let (kept, _) = match &mut self.early {
                    Some(early) => early,
                    none => none.insert((KVec::new(), Alarm::start(link.notifier())?)),
                };
                let mut copy = KVec::new();
                copy.extend_from_slice(message, GFP_KERNEL)?;
                Ok(kept.push(copy, GFP_KERNEL)?)
            }
            ConnectionEvent::Established(_) => {
                self.established = true;
                let mut kept = self.early.iter().flat_map(|(kept, _)| kept);
                kept.try_for_each(|message| link.send(message))
            }
            _ => Ok(()),
        }
    }
}

impl ConnectionHandler for Server {
    fn event(&mut self, link: &Link<Self>, event: ConnectionEvent<'_>) {
        self.log.event(&event);
        if let Err(error) = self.act(link, event) {
            self.log.say(fmt!("failed with {error:?}"));
        }
    }
}

#[pin_data]
struct Alarm {
    #[pin]
    timer: HrTimer<Self>,
    notifier: Notifier<Server>,
}

impl_has_hr_timer! {
    impl HasHrTimer<Self> for Alarm {
        mode: RelativeMode<Monotonic>, field: self.timer
    }
}

impl Alarm {
    fn start(notifier: Notifier<Server>) -> Result<ArcHrTimerHandle<Self>> {
        let alarm = Arc::pin_init(
            pin_init!(Self { timer <- HrTimer::new(), notifier }),
            GFP_KERNEL,
        )?;
        Ok(alarm.start(Delta::from_millis(1)))
    }
}

impl HrTimerCallback for Alarm {
    type Pointer<'a> = Arc<Self>;

    fn run(
        this: ArcBorrow<'_, Self>,
        _context: HrTimerCallbackContext<'_, Self>,
    ) -> HrTimerRestart {
        let (first, second) = (this.notifier.establish(), this.notifier.clone().establish());
        pr_info!("interrupt {first:?} {second:?}\n");
        HrTimerRestart::NoRestart
    }
}
