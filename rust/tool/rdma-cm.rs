// SPDX-License-Identifier: GPL-2.0

//! Shows, watches, checks and ends RDMA connections, and says why the latest have failed.

#![forbid(unsafe_code)]

mod check;
mod cli;
mod filter;
mod json;
mod kill;
mod listing;
mod netlink;
mod place;
mod row;
mod stack;
mod stats;
mod text;
mod watch;

use anyhow::Result;
use clap::{
    CommandFactory,
    Parser, //
};
use cli::{
    Action,
    Cli, //
};
use std::{
    io::{
        self,
        BufWriter,
        ErrorKind,
        Write, //
    },
    process::ExitCode, //
};

fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == ErrorKind::BrokenPipe
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    // For `check`, 1 is a finding.
    let trouble = if let Some(Action::Check { .. }) = cli.action {
        2
    } else {
        1
    };
    run(cli).unwrap_or_else(|error| {
        if error.downcast_ref().is_some_and(is_closed_pipe) {
            return ExitCode::SUCCESS;
        }
        let _nobody_may_read = writeln!(io::stderr(), "rdma-cm: {error:#}");
        ExitCode::from(trouble)
    })
}

fn run(cli: Cli) -> Result<ExitCode> {
    let (out, as_json) = (&mut BufWriter::new(io::stdout().lock()), cli.json > 0);
    if cli.action.is_some() && !cli.listing.is_empty() {
        cli::refuse("filters and sections go after the command");
    }
    let mut status = ExitCode::SUCCESS;
    match cli.action {
        None => listing::run(out, as_json, cli.listing)?,
        Some(Action::Watch(filter)) => watch::run(out, as_json, &filter.without_sections())?,
        Some(Action::Check { address }) => status = check::run(out, as_json, address)?,
        Some(Action::Stats { prometheus: true }) if as_json => {
            cli::refuse("--json and --prometheus exclude each other")
        }
        Some(Action::Stats { prometheus }) => stats::run(out, as_json, prometheus)?,
        Some(Action::Kill(filter)) => status = kill::run(out, as_json, &filter.without_sections())?,
        Some(Action::Completion) => {
            // The generator would panic at a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(
                clap_complete::Shell::Bash,
                &mut Cli::command(),
                "rdma-cm",
                &mut script,
            );
            out.write_all(&script)?;
        }
    }
    match out.flush() {
        Err(error) if !is_closed_pipe(&error) => Err(error.into()),
        _ => Ok(status),
    }
}
