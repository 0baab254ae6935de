// SPDX-License-Identifier: GPL-2.0

//! Explores every run of the real protocol core, within bounds; see `Documentation/states.rst`.
//!
//! `model ib|iw [SEARCH]` runs one search or all, at full size if `SOAK` is set.
//! `model draw DIAGRAM` prints a state diagram for graphviz.

mod diagram;
mod explore;
mod ib;
mod iw;

use explore::System;
use std::{
    env,
    process::ExitCode, //
};

/// Lists the variants of an enum, and does not compile if one is missing.
macro_rules! every {
    ($type:ty: $($variant:ident)*) => {{
        type Enum = $type;
        let _exhaustive = |($(Enum::$variant)|*): Enum| ();
        [$(Enum::$variant),*]
    }};
}
pub(crate) use every;

/// Runs the searches in turn, and returns all that they saw.
fn check<S: System>(mut all: Vec<S>, only: Option<&str>) -> Result<Vec<S::Sight>, String> {
    all.retain(|it| only.is_none_or(|name| name == it.name()));
    if all.is_empty() {
        return Err("there is no such search".into());
    }
    let (mut sights, mut total) = (Vec::new(), 0);
    for system in &all {
        let found = explore::explore(system)?;
        let (name, states, steps, depth) = (system.name(), found.states, found.steps, found.depth);
        println!("# {name}: {states} states, {steps} steps, depth {depth}");
        println!("#     {}", system.describe());
        sights.extend(found.sights);
        total += states;
    }
    println!("# {total} states in all");
    Ok(sights)
}

fn run(arguments: &[&str]) -> Result<(), String> {
    let full = env::var_os("SOAK").is_some_and(|it| !it.is_empty());
    match *arguments {
        ["ib"] => match &ib::coverage::gaps(&check(ib::bounds::all(full), None)?)[..] {
            [] => Ok(()),
            gaps => Err(format!("no search has seen:\n{}", gaps.join("\n"))),
        },
        ["ib", search] => check(ib::bounds::all(full), Some(search)).map(drop),
        ["iw"] => check(iw::all(full), None).map(drop),
        ["iw", search] => check(iw::all(full), Some(search)).map(drop),
        ["draw", name] => diagram::draw(name).map(|dot| println!("{dot}")),
        _ => Err("usage: model ib|iw [SEARCH], or model draw DIAGRAM".into()),
    }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match run(&Vec::from_iter(arguments.iter().map(String::as_str))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("{message}");
            ExitCode::FAILURE
        }
    }
}
