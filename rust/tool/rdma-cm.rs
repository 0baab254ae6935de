// SPDX-License-Identifier: GPL-2.0

//! Shows RDMA connections, listeners and peers, and why the latest connections failed.

#![forbid(unsafe_code)]

mod json;
mod listing;
mod stack;
mod text;

use listing::Section;
use stack::Stack;
use std::{
    env,
    io::{
        self,
        BufWriter,
        ErrorKind,
        Write, //
    },
    process::ExitCode, //
};

const USAGE: &str = "\
usage: rdma-cm [--json] [listeners] [connections] [peers] [failures]

Says which RDMA connection managers are loaded, and shows the named sections, or all.
A name may be shortened. Only root sees the peers, and what belongs to others.

  -j, --json  print one JSON object
  -h, --help  print this";

fn main() -> ExitCode {
    let (mut as_json, mut sections) = (false, Vec::new());
    for argument in env::args_os().skip(1) {
        let argument = argument.to_string_lossy();
        match (&*argument, Section::named(&argument)) {
            ("-j" | "--json", _) => as_json = true,
            ("-h" | "--help", _) => return conclude(writeln!(io::stdout(), "{USAGE}")),
            (_, Some(section)) if sections.contains(&section) => (),
            (_, Some(section)) => sections.push(section),
            (_, None) => {
                eprintln!("rdma-cm: unknown argument {argument:?}\n{USAGE}");
                return ExitCode::from(2);
            }
        }
    }
    if sections.is_empty() {
        sections.extend(Section::ALL);
    }
    conclude(show(as_json, &sections))
}

fn show(as_json: bool, sections: &[Section]) -> io::Result<()> {
    let (stack, tables) = (Stack::find(), listing::read(sections)?);
    let mut out = BufWriter::new(io::stdout().lock());
    if as_json {
        json::write(&mut out, &stack, &tables)?;
    } else {
        text::write(&mut out, &stack, &tables)?;
    }
    out.flush()
}

fn conclude(outcome: io::Result<()>) -> ExitCode {
    match outcome {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            eprintln!("rdma-cm: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
