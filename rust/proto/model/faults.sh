# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Deliberate faults, each of which a search must find. The model suite puts them into a copy of
# the core, where FAULT is true while the environment names that fault.
#
# fault NAME MACHINE SEARCH PROMISE FILE OLD NEW

fault rtu_after_notify ib xrc EstablishedOnce ib/state.rs \
	'T::SendDreq => Some(DreqSent),' \
	'T::SendDreq => Some(DreqSent), T::RecvRtu if FAULT => Some(Established),'

fault silent_notify ib xrc EstablishedFirst ib/command.rs \
	'if self.next.state == State::Established {' \
	'if FAULT { return self.next.advance(Trigger::Establish, now); } if self.next.state == State::Established {'

fault newest_event_first ib slow EstablishedFirst ib/mailbox.rs \
	'let [event, later @ ..] = self.events;' \
	'if FAULT && self.events[1].is_some() { self.events.swap(0, 1); } let [event, later @ ..] = self.events;'

fault silent_timeout ib xrc Reported ib/timer.rs \
	'let notice = timeout_notice' \
	'if FAULT { return next.advance(Trigger::Timeout, now); } let notice = timeout_notice'

fault no_room_kept_for_lap ib room Room ib/machine.rs \
	'+ step.next.lap_state.events_ahead();' \
	'+ if FAULT { 0 } else { step.next.lap_state.events_ahead() };'

fault gate_ignored ib slow OneHandler ib/mailbox.rs \
	'self.gate == Gate::Free &&' \
	'(self.gate == Gate::Free || FAULT) &&'

fault orphan_reports ib xrc NothingAfterDestroy ib/machine.rs \
	'if step.closes {' \
	'if step.closes { self.mailbox.close(); } if FAULT && self.is_finished() { self.mailbox.push(super::Event::Notice(super::Notice::TimewaitExit)); } else if step.closes {'

fault old_rep_taken ib reuse SamePsns ib/receive.rs \
	'asking && self.uses != 1' \
	'asking && !FAULT && self.uses != 1'

fault own_qpn_taken ib life SameQps ib/receive.rs \
	'qpn: next.transport.peer_qpn(rep),' \
	'qpn: if FAULT { next.qpn } else { next.transport.peer_qpn(rep) },'

fault own_psn_sent ib life SamePsns ib/receive.rs \
	'= (rep.starting_psn,' \
	'= (if FAULT { next.receive_psn } else { rep.starting_psn },'

fault depths_not_swapped ib life SameDepths ib/receive.rs \
	'responder_resources = rep.initiator_depth;' \
	'responder_resources = if FAULT { rep.responder_resources } else { rep.initiator_depth };'

fault crossed_lap_forgotten ib lap SamePaths ib/lap.rs \
	'self.refuses = Some(AprStatus::REJECT);' \
	'if FAULT { return Err(Refusal::Path(AprStatus::REJECT)); } self.refuses = Some(AprStatus::REJECT);'

fault mra_stops_the_timer ib early Released ib/receive.rs \
	'wait = Wait::Answer(extended.ok_or(Refusal::WrongState)?);' \
	'wait = if FAULT { Wait::Nothing } else { Wait::Answer(extended.ok_or(Refusal::WrongState)?) };'

fault retries_never_run_out ib early Released ib/timer.rs \
	'let notice = timeout_notice' \
	'if FAULT && next.state == State::DreqSent { self.await_answer(Instant(0)); return Ok(()); } let notice = timeout_notice'

fault slot_never_passed_on ib window Released pacing/window.rs \
	'let index = (0..LANES)' \
	'if FAULT { return None; } let index = (0..LANES)'

fault qp_not_claimed ib client_restart OneConnection ib/claim.rs \
	'Some(Self::PeerQp(peer.guid, peer.qpn, at().place)),' \
	'Some(Self::PeerQp(peer.guid, peer.qpn, at().place)).filter(|_| !FAULT),'

fault handshake_denied ib probes NoFalseAlarm ib/kinship.rs \
	'DreqRcvd => false,' \
	'DreqRcvd => false, RepSent if FAULT => false,'

fault early_establishment_denied ib probes NoFalseAlarm ib/kinship.rs \
	'ReqSent | MraReqRcvd => true,' \
	'ReqSent | MraReqRcvd => !FAULT,'

fault old_answer_taken ib probes_reuse NoFalseAlarm ib/kinship.rs \
	'it.peer.id != peer' \
	'it.peer.id != peer && !FAULT'

fault iw_second_establishment iw passive_unruly EstablishedOnce iw/machine.rs \
	'(Upcall::Request, Listening) =>' \
	'(Upcall::Established, Established) if FAULT && self.opening.is_none() => (Established, Some(upcall)), (Upcall::Request, Listening) =>'

fault iw_close_first iw active EstablishedFirst iw/machine.rs \
	'Some(_) => self.opening.take(),' \
	'Some(_) => self.closing.take_if(|_| FAULT).or_else(|| self.opening.take()),'

fault iw_close_for_a_reply iw active Reported iw/machine.rs \
	'(Closed, Some(Upcall::Failed)),' \
	'(Closed, Some(if FAULT { upcall } else { Upcall::Failed })),'

fault iw_one_slot iw active Room iw/machine.rs \
	'Some(Upcall::Close) =>' \
	'Some(kind) if FAULT => self.opening = Some(event(kind)), Some(Upcall::Close) =>'

fault iw_destroy_does_not_wait iw passive NothingAfterDestroy iw/machine.rs \
	'!core::mem::replace(&mut self.abandoned, true)' \
	'self.running.take_if(|_| FAULT); !core::mem::replace(&mut self.abandoned, true)'

fault iw_no_wait_for_a_call iw active ProviderInStep iw/machine.rs \
	'_ if self.calling.is_some() =>' \
	'_ if self.calling.is_some() && !FAULT =>'

fault iw_request_left_unanswered iw passive Released iw/machine.rs \
	'State::Requested => Ending::Reject,' \
	'State::Requested if FAULT => Ending::Nothing, State::Requested => Ending::Reject,'
