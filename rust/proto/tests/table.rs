// SPDX-License-Identifier: GPL-2.0

//! The transition table, against its snapshot and against the room reserved for events.

use rdma_proto::ib::{
    State::{
        self,
        *, //
    },
    Trigger as T,
};

#[rustfmt::skip]
const STATES: [State; 16] = [
    Idle, Listen, ReqSent, ReqRcvd, MraReqSent, MraReqRcvd, RepSent, RepRcvd, MraRepSent,
    MraRepRcvd, Established, DreqSent, DreqRcvd, Timewait, SidrReqSent, SidrReqRcvd,
];

#[rustfmt::skip]
const SILENT: [T; 12] = [
    T::Listen, T::SendReq, T::SendRep, T::SendRtu, T::SendRej, T::SendDreq, T::SendDrep,
    T::SendSidrReq, T::SendSidrRep, T::PrepareMra,
    // The listener keeps these events, not the new id.
    T::RecvReq, T::RecvSidrReq,
];

#[rustfmt::skip]
const REPORTED: [T; 11] = [
    T::Establish, T::RecvMraOfReq, T::RecvMraOfRep, T::RecvRej, T::RecvStaleRej, T::RecvRep,
    T::RecvRtu, T::RecvDreq, T::RecvDrep, T::RecvSidrRep, T::Timeout,
];

fn moves(state: State) -> impl Iterator<Item = (T, State)> {
    let triggers = SILENT.into_iter().chain(REPORTED);
    triggers.filter_map(move |trigger| Some((trigger, state.after(trigger)?)))
}

#[test]
fn table_matches_its_snapshot() {
    let mut table = String::new();
    for state in STATES {
        table += &format!("{state:?}\n");
        for (trigger, next) in moves(state) {
            table += &format!("    {trigger:?} -> {next:?}\n");
        }
    }
    assert!(
        table == include_str!("table.txt"),
        "the table is now:\n{table}"
    );
}

#[test]
fn reserved_room_is_exactly_the_longest_way_to_idle() {
    for state in STATES.into_iter().filter(|&state| state != Idle) {
        let needs = moves(state)
            .map(|(trigger, next)| usize::from(REPORTED.contains(&trigger)) + next.events_ahead());
        assert_eq!(state.events_ahead(), needs.max().unwrap_or(0), "{state:?}");
    }
}
