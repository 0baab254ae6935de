// SPDX-License-Identifier: GPL-2.0

//! The documentation's state diagrams, as input for graphviz. Every arrow comes from the real code.

use crate::{
    every,
    explore::{
        explore,
        System, //
    },
    ib,
    iw, //
};
use rdma_proto::{
    cma,
    ib::State, //
};
use std::{
    collections::{
        BTreeMap,
        BTreeSet, //
    },
    fmt::Debug,
};

/// The labels of the arrows between each two states.
#[derive(Default)]
struct Diagram(BTreeMap<(String, String), BTreeSet<String>>);

impl Diagram {
    fn arrow<S: Debug + PartialEq>(&mut self, from: S, label: String, to: S) {
        if from != to {
            let ends = (format!("{from:?}"), format!("{to:?}"));
            self.0.entry(ends).or_default().insert(label);
        }
    }

    fn dot(self, start: &str) -> String {
        let mut dot = format!(
            "digraph states {{\nnodesep=0.2 ranksep=0.3\n\
             node [shape=box style=rounded fontname=Helvetica fontsize=11 height=0.3]\n\
             edge [fontname=Helvetica fontsize=9 color=gray40 arrowsize=0.7]\n\
             {{ rank=source {start} [penwidth=2] }}\n"
        );
        for ((from, to), labels) in self.0 {
            let label = Vec::from_iter(labels).join("\\l ");
            dot += &format!("{from} -> {to} [label=\" {label}\\l\"]\n");
        }
        dot + "}"
    }
}

/// Returns what the named searches see.
fn sights<S: System>(all: Vec<S>, names: &[&str]) -> Result<Vec<S::Sight>, String> {
    let mut sights = Vec::new();
    for system in all.iter().filter(|it| names.contains(&it.name())) {
        sights.extend(explore(system)?.sights);
    }
    Ok(sights)
}

fn from_table(sidr: bool) -> String {
    let mut diagram = Diagram::default();
    let is_sidr = |state| matches!(state, State::SidrReqSent | State::SidrReqRcvd);
    for (from, trigger, to) in ib::coverage::table() {
        if sidr == (is_sidr(from) || is_sidr(to)) {
            diagram.arrow(from, format!("{trigger:?}"), to);
        }
    }
    diagram.dot("Idle")
}

fn lap() -> Result<String, String> {
    let mut diagram = Diagram::default();
    for sight in sights(ib::bounds::all(false), &["lap", "failover"])? {
        if let ib::Sight::Lap(from, cause, to) = sight {
            let label = match cause {
                ib::Cause::Call(call) => format!("{call:?}"),
                ib::Cause::Got(kind) => format!("Recv{kind:?}"),
                ib::Cause::Timer => "Timeout".into(),
                cause => format!("{cause:?}"),
            };
            diagram.arrow(from, label, to);
        }
    }
    Ok(diagram.dot("Uninit"))
}

fn iwarp() -> Result<String, String> {
    let mut diagram = Diagram::default();
    for (from, cause, to) in sights(iw::all(false), &["active", "passive"])? {
        let label = match cause {
            iw::Cause::Call(call) => format!("{call:?}"),
            iw::Cause::Upcall(upcall) => format!("({upcall:?})"),
            cause => format!("{cause:?}"),
        };
        diagram.arrow(from, label, to);
    }
    Ok(diagram.dot("Idle"))
}

/// Leaves out removal, destruction and the undoing of a call, which can happen nearly anywhere.
fn rdma_cm() -> String {
    use cma::Happening::*;

    let calls = every!(cma::Call: Bind ResolveAddr ResolveService ResolveRoute SetPath Listen
        Connect TakeRequest);
    let ends = [AddrQueryEnded, ServiceQueryEnded, RouteQueryEnded];
    let happenings = (ends.iter().flat_map(|end| [end(true), end(false)])).chain([
        Progress,
        Ended,
        Disconnected,
        TimewaitExit,
        PeerMoved,
        Notice,
    ]);
    let (mut diagram, mut known) = (Diagram::default(), vec![cma::Machine::default()]);
    let mut visited = 0;
    while let Some(&from) = known.get(visited) {
        visited += 1;
        let mut try_out = |label, change: &dyn Fn(&mut cma::Machine)| {
            let mut to = from;
            change(&mut to);
            diagram.arrow(from.state(), label, to.state());
            if !known.contains(&to) {
                known.push(to);
            }
        };
        for call in calls {
            try_out(format!("{call:?}"), &|it| _ = it.begin(call));
        }
        for happening in happenings.clone() {
            try_out(format!("({happening:?})"), &|it| _ = it.admit(happening));
        }
    }
    diagram.dot("Idle")
}

pub(crate) fn draw(name: &str) -> Result<String, String> {
    match name {
        "connection" => Ok(from_table(false)),
        "sidr" => Ok(from_table(true)),
        "lap" => lap(),
        "iwarp" => iwarp(),
        "rdma_cm" => Ok(rdma_cm()),
        _ => Err(format!("there is no diagram '{name}'")),
    }
}
