// SPDX-License-Identifier: GPL-2.0

//! A host's tables, and the step of an id: plan, claim, pace, send, commit and settle.

use crate::{
    Address,
    Datagram,
    Id,
    Waiters,
    Way, //
};
use rdma_proto::{
    ib::*,
    pacing::{
        Flight,
        PeerWindow,
        Place, //
    },
    time::Instant,
    wire::*, //
};
use std::{
    collections::{
        BTreeMap,
        VecDeque, //
    },
    sync::Arc, //
};

/// What a host does not decide itself.
pub trait Surroundings<N> {
    /// Returns the time at which `input` comes to an id.
    fn now(&self, id: &Id<N>, input: &Input<'_>) -> Instant;

    /// Takes a datagram for the network, and returns whether that worked. An answer may have no id.
    fn send(&mut self, id: Option<&Id<N>>, to: Address, datagram: Datagram) -> bool;

    /// Returns whether a datagram of the id has yet to leave.
    fn is_sending(&self, _id: &Id<N>) -> bool {
        false
    }

    /// May have a step's message resent early; see [`Paces::time`](crate::Paces::time).
    fn time(&mut self, _id: &Id<N>, _step: &mut Step, _now: Instant) {}

    /// Returns whether an early resend that is due is made.
    fn resends_early(&mut self, _id: &Id<N>, _flight: Flight, _now: Instant) -> bool {
        true
    }

    /// Returns whether there is room for one more request.
    fn admits(&self) -> bool {
        true
    }

    /// Commits a step, and may look at the id before and after.
    fn commit(&mut self, id: &mut Id<N>, step: &Step, _input: &Input<'_>) {
        id.machine.commit(step);
    }

    /// Hears that an id has refused an input.
    fn refused(&mut self, _input: &Input<'_>, _refusal: Refusal) {}

    /// Hears that the id has a slot now, so that [`Host::alarm`] is due.
    fn has_turn(&mut self, _id: CommId) {}
}

/// Why an input did not take effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The protocol does not allow it.
    Refused(Refusal),
    /// Its send failed, and so nothing has changed.
    Unsent,
}

/// A host with one port. A copy shares the ids that neither has changed.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Host<N = ()> {
    /// Where its peers find it.
    pub address: Address,
    /// The requests that are over, with the answer for a copy.
    pub history: BTreeMap<Fingerprint, Option<Datagram>>,
    /// Those of the peers that have a request unanswered.
    pub windows: BTreeMap<Address, PeerWindow<Waiters>>,
    /// The requests that the listener has yet to announce.
    pub unannounced: VecDeque<CommId>,
    ids: BTreeMap<CommId, Arc<Id<N>>>,
    pub(crate) claims: BTreeMap<Claim<()>, CommId>,
    next_id: CommId,
}

impl<N: Clone + Default> Host<N> {
    /// Returns a host with no ids, which will number them from `first_id`.
    pub fn new(address: Address, first_id: CommId) -> Self {
        Self {
            address,
            history: BTreeMap::new(),
            windows: BTreeMap::new(),
            unannounced: VecDeque::new(),
            ids: BTreeMap::new(),
            claims: BTreeMap::new(),
            next_id: first_id,
        }
    }

    /// Forgets everything, without a word to the peers. As in `ib_cm`, new ids have new numbers.
    pub fn restart(&mut self) {
        *self = Self::new(self.address, self.next_id);
    }

    /// Returns what its messages say of its adapter.
    pub fn adapter(&self) -> Adapter {
        Adapter {
            guid: Guid(0xa0 + self.address as u64),
            tid_prefix: 1 + self.address as u32,
            ..Adapter::default()
        }
    }

    /// Returns its ids, the oldest first.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = &Id<N>> {
        self.ids.values().map(|it| &**it)
    }

    /// Returns an id, unless it has been [freed](Host::free).
    pub fn get(&self, id: CommId) -> Option<&Id<N>> {
        self.ids.get(&id).map(|it| &**it)
    }

    /// Returns an id that exists.
    pub fn id(&self, id: CommId) -> &Id<N> {
        &self.ids[&id]
    }

    /// Returns an id that exists, to be changed.
    pub fn id_mut(&mut self, id: CommId) -> &mut Id<N> {
        Arc::make_mut(self.ids.get_mut(&id).expect("the id exists"))
    }

    /// Drops the ids that are finished, unless their handler still runs.
    pub fn free(&mut self) {
        (self.ids)
            .retain(|_, it| !it.machine.is_finished() || it.machine.mailbox.running().is_some());
    }

    /// Makes an idle id, for talking to `peer`.
    pub fn create(&mut self, peer: Address) -> CommId {
        self.publish(peer, Machine::new)
    }

    pub(crate) fn publish(
        &mut self,
        peer: Address,
        machine: impl FnOnce(CommId) -> Machine,
    ) -> CommId {
        let local_id = self.next_id;
        self.next_id.0 += 1;
        let id = Id {
            machine: machine(local_id),
            kept: None,
            peer,
            routes: Routes::default(),
            request: None,
            migrated_unasked: false,
            notes: N::default(),
            claims: [None; 2],
            place: None,
        };
        self.ids.insert(local_id, Arc::new(id));
        local_id
    }

    /// Makes a listener, which takes the requests for any service.
    pub fn listen(&mut self) {
        let id = self.create(self.address);
        let listen = Input::Command(Command::Listen(ServiceId::default()));
        let step = self
            .id(id)
            .machine
            .plan(listen, Instant(0))
            .expect("a new id can listen");
        self.claim(id, self.id(id).claims_for(&step));
        self.id_mut(id).machine.commit(&step);
    }

    /// Returns the listener.
    pub fn listener(&self) -> Option<CommId> {
        let (claim, &id) = self.claims.first_key_value()?;
        matches!(claim, Claim::Service(..)).then_some(id)
    }

    /// Returns the first of `wanted` that is taken, and its holder.
    pub(crate) fn conflict(&self, wanted: &Claims<()>) -> Option<(Refusal, CommId)> {
        (wanted.iter().flatten()).find_map(|it| Some((it.refusal(), *self.claims.get(it)?)))
    }

    pub(crate) fn claim(&mut self, id: CommId, wanted: Claims<()>) {
        if wanted != [None; 2] {
            self.claims
                .extend(wanted.into_iter().flatten().map(|it| (it, id)));
            self.id_mut(id).claims = wanted;
        }
    }

    /// Makes a consumer's call.
    pub fn call(
        &mut self,
        id: CommId,
        command: Command<'_>,
        around: &mut impl Surroundings<N>,
    ) -> Result<(), Failure> {
        let listens = self.listener() == Some(id);
        let it = self.id_mut(id);
        match command {
            Command::Migrate if std::mem::take(&mut it.migrated_unasked) => return Ok(()),
            Command::Destroy {
                drop_request: true, ..
            } if it.state() == State::ReqRcvd => it.request = None,
            _ => (),
        }
        self.feed(id, Input::Command(command), around)?;
        // A listener can only have been destroyed.
        if listens {
            for request in std::mem::take(&mut self.unannounced) {
                let destroy = Command::Destroy {
                    drop_request: false,
                    linger: true,
                };
                _ = self.feed(request, Input::Command(destroy), around);
            }
        }
        Ok(())
    }

    /// Returns whether the id has a slot that it has yet to use.
    pub fn has_its_turn(&self, id: CommId) -> bool {
        let it = self.id(id);
        it.connection().awaits_slot()
            && it
                .place
                .is_some_and(|place| self.windows[&it.peer].has_slot(place))
    }

    /// Runs the id's timer at `now`, and returns what that called for.
    pub fn alarm(&mut self, id: CommId, now: Instant, around: &mut impl Surroundings<N>) -> Alarm {
        let it = self.id(id);
        let alarm = match self.has_its_turn(id) {
            true => Alarm::Feed(Input::Slot),
            false => (it.connection()).alarm(now, around.is_sending(it), |flight| {
                around.resends_early(it, flight, now)
            }),
        };
        if let Alarm::Feed(input) = alarm {
            self.feed(id, input, around)
                .expect("an alarm calls for a step");
        }
        alarm
    }

    /// Gives an input to an id, whoever it is for.
    pub fn feed(
        &mut self,
        id: CommId,
        input: Input<'_>,
        around: &mut impl Surroundings<N>,
    ) -> Result<(), Failure> {
        let it = self.id(id);
        let now = around.now(it, &input);
        let planned = it
            .machine
            .plan(input, now)
            .inspect_err(|&it| around.refused(&input, it));
        let mut step = planned.map_err(Failure::Refused)?;
        let wanted = it.claims_for(&step);
        if let Some((refusal, _)) = self.conflict(&wanted) {
            return Err(Failure::Refused(refusal));
        }
        self.claim(id, wanted);
        self.take_place(id, &mut step, around);
        let result = self.perform(id, input, step, now, around);
        self.settle(id, around);
        result
    }

    fn take_place(&mut self, id: CommId, step: &mut Step, around: &mut impl Surroundings<N>) {
        let Some(errand) = step.errand() else { return };
        let peer = self.id(id).peer;
        if let Some(former) = self.id_mut(id).place.take() {
            self.leave(peer, former, around);
        }
        let window = self.windows.entry(peer).or_default();
        let place = window.enter(errand, || id).expect("there is memory");
        if place.ticket.is_some() {
            step.hold();
        }
        self.id_mut(id).place = Some(place);
    }

    fn perform(
        &mut self,
        id: CommId,
        input: Input<'_>,
        mut step: Step,
        now: Instant,
        around: &mut impl Surroundings<N>,
    ) -> Result<(), Failure> {
        let from = self.address;
        let it = self.id_mut(id);
        if around.is_sending(it) {
            step.skip_resend();
        }
        let compose = || it.compose(&step, &input, from, it.routes.primary.slid);
        let (kept, outgoing) = (
            step.keeps().then(compose),
            step.outgoing().map(|_| compose()),
        );
        let sent = outgoing.is_none_or(|datagram| around.send(Some(it), it.peer, datagram));
        if !sent && !step.go_on_unsent(now) {
            return Err(Failure::Unsent);
        }
        it.kept = kept.or(it.kept.take());
        around.time(it, &mut step, now);
        let mut proposal = it.proposal(&input);
        around.commit(it, &step, &input);
        match input {
            Input::Command(Command::SendReq(params, _)) => {
                it.routes = Way::routes(&params.primary, &params.alternate);
                it.migrated_unasked = false;
            }
            Input::Command(Command::Migrate) => _ = it.routes.migrate(),
            _ => (),
        }
        it.routes.follow(&step, &mut proposal);
        step.refusal().map(Failure::Refused).map_or(Ok(()), Err)
    }

    /// Makes the tables, the history and the window agree with the machine.
    fn settle(&mut self, id: CommId, around: &mut impl Surroundings<N>) {
        let it = Arc::make_mut(self.ids.get_mut(&id).expect("the id exists"));
        if !it.machine.holds_claims() {
            for claim in std::mem::take(&mut it.claims).iter().flatten() {
                self.claims.remove(claim);
            }
            if let Some(request) = it.request.take() {
                let kept = it.kept.as_ref().filter(|_| it.connection().is_replayed());
                let answer = kept.map(|kept| {
                    let mut mad = *kept.mad;
                    make_replay(&mut mad);
                    Datagram::new(&mad, self.address, 0)
                });
                self.history.entry(request).or_insert(answer);
            }
        }
        if !it.connection().needs_kept() {
            it.kept = None;
        }
        let (peer, needs_slot) = (it.peer, it.connection().needs_slot());
        if let Some(place) = it.place.take_if(|_| !needs_slot) {
            self.leave(peer, place, around);
        }
    }

    /// Gives up a place in the window of `peer`.
    pub fn leave(
        &mut self,
        peer: Address,
        place: Place<CommId>,
        around: &mut impl Surroundings<N>,
    ) {
        let window = self.windows.get_mut(&peer).expect("a place is in a window");
        if let Some(next) = window.leave(place) {
            around.has_turn(next);
        }
        if window.window().is_idle() {
            self.windows.remove(&peer);
        }
    }
}
