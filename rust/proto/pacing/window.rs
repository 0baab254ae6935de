// SPDX-License-Identifier: GPL-2.0

//! The window of unanswered requests to one peer.

use crate::wire::ServiceId;

/// How many requests may be unanswered at one peer.
///
/// A Linux peer has 512 receive buffers and silently loses what does not fit. Each REQ is followed
/// by an RTU, which the window does not see, so this fills at most half of them.
pub const WINDOW_SIZE: usize = 128;

/// How many datagrams for one peer may be in the adapter's send queue, which has room for 128.
pub const MAX_POSTED: usize = 32;

/// How many services of a peer are queued for apart. Any further ones join the last.
const SERVICE_LANES: usize = 4;

/// One more than that, for the DREQs of destroyed ids.
pub const LANES: usize = SERVICE_LANES + 1;

/// How many requests a lane may have unanswered even if others fill the window, so that a paused
/// listener does not hold up the one beside it.
pub const LANE_SHARE: usize = 16;

/// What a request is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errand {
    /// A consumer waits for the answer of this service.
    Service(ServiceId),
    /// The end of a destroyed id. These have a window to themselves, so that no listener can hold
    /// them up, nor they any request.
    Farewell,
}

/// The requests for one [`Errand`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lane(u8);

impl Lane {
    /// Returns a number below [`LANES`].
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// When a request may be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// It has a slot.
    Now,
    /// After those that wait in its lane; the caller keeps that queue.
    Later,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Traffic {
    service: ServiceId,
    in_flight: u32,
    waiting: u32,
}

impl Traffic {
    fn is_idle(&self) -> bool {
        (self.in_flight | self.waiting) == 0
    }
}

/// Counts the requests (REQ, DREQ, SIDR_REQ) in flight to one peer, and those that wait.
///
/// Answers are never held back: two nodes whose windows are full of requests to each other must
/// still be able to empty them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Window([Traffic; LANES]);

impl Window {
    fn has_room(&self, index: usize) -> bool {
        let [own, farewells] = [index, SERVICE_LANES].map(|it| self.0[it].in_flight as usize);
        match index {
            SERVICE_LANES => own < WINDOW_SIZE,
            _ => self.in_flight() - farewells < WINDOW_SIZE || own < LANE_SHARE,
        }
    }

    /// Returns how many requests have a slot.
    pub fn in_flight(&self) -> usize {
        self.0.iter().map(|lane| lane.in_flight as usize).sum()
    }

    /// Returns how many wait for one.
    pub fn waiting(&self) -> usize {
        self.0.iter().map(|lane| lane.waiting as usize).sum()
    }

    /// Returns whether the DREQ of a destroyed id has a slot, or waits for one.
    pub fn has_farewells(&self) -> bool {
        !self.0[SERVICE_LANES].is_idle()
    }

    /// Returns the lane of `service`, and gives it one if it has none.
    fn lane_of(&mut self, service: ServiceId) -> usize {
        let lanes = &mut self.0[..SERVICE_LANES];
        let own = |lane: &Traffic| lane.service == service && !lane.is_idle();
        let index = (lanes.iter().position(own))
            .or_else(|| lanes.iter().position(Traffic::is_idle))
            .unwrap_or(SERVICE_LANES - 1);
        if lanes[index].is_idle() {
            lanes[index].service = service;
        }
        index
    }

    /// Takes a slot for a request, or a place in the queue for one.
    ///
    /// A request keeps its slot for one interval, and then enters anew. So when there are too many,
    /// they take turns, and only the time in a slot counts against their patience.
    pub fn enter(&mut self, errand: Errand) -> (Lane, Turn) {
        let index = match errand {
            Errand::Service(service) => self.lane_of(service),
            Errand::Farewell => SERVICE_LANES,
        };
        let has_room = self.has_room(index);
        let lane = &mut self.0[index];
        let (count, turn) = match has_room {
            true => (&mut lane.in_flight, Turn::Now),
            false => (&mut lane.waiting, Turn::Later),
        };
        *count += 1;
        (Lane(index as u8), turn)
    }

    /// Gives up a place in the queue.
    pub fn withdraw(&mut self, lane: Lane) {
        let lane = &mut self.0[lane.index()];
        lane.waiting = lane.waiting.saturating_sub(1);
    }

    /// Gives a slot back. Returns the lane whose first waiting request has it now, if one does.
    pub fn release(&mut self, lane: Lane) -> Option<Lane> {
        let lane = &mut self.0[lane.index()];
        lane.in_flight = lane.in_flight.saturating_sub(1);
        let index = (0..LANES)
            .filter(|&index| self.0[index].waiting > 0 && self.has_room(index))
            .min_by_key(|&index| self.0[index].in_flight)?;
        self.0[index].waiting -= 1;
        self.0[index].in_flight += 1;
        Some(Lane(index as u8))
    }

    /// Returns whether no request is in flight or waiting.
    pub fn is_idle(&self) -> bool {
        self.0.iter().all(Traffic::is_idle)
    }
}
