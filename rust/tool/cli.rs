// SPDX-License-Identifier: GPL-2.0

//! The command line.

use crate::{
    filter::Filter,
    place::Place, //
};
use clap::{
    error::ErrorKind,
    ArgAction,
    CommandFactory,
    Parser,
    Subcommand, //
};

/// Shows RDMA listeners, connections and peers, and why the latest connections have failed.
///
/// Only root sees the peers, and what belongs to others. See rdma-cm(8).
#[derive(Parser)]
#[command(
    name = "rdma-cm",
    version,
    help_template = "usage: {usage}\n\n{about}\n\n{all-args}",
    override_usage = "rdma-cm [--json] [listeners] [connections] [peers] [failures] [FILTER]\n       \
                      rdma-cm [--json] watch|check|stats|kill ..."
)]
pub(crate) struct Cli {
    /// Print JSON
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub(crate) json: u8,
    #[command(subcommand)]
    pub(crate) action: Option<Action>,
    #[command(flatten)]
    pub(crate) listing: Filter,
}

#[derive(Subcommand)]
pub(crate) enum Action {
    /// Print events and failures as they happen
    Watch(Filter),
    /// Say whether this host is fit to connect; exit with 0 if so, 1 if not, 2 if it cannot tell
    Check {
        /// Also try the route, the neighbour and the manager of this peer
        #[arg(value_parser = Place::parse_peer)]
        address: Option<Place>,
    },
    /// Print counters
    Stats {
        /// Print them for Prometheus
        #[arg(long)]
        prometheus: bool,
    },
    /// End the established connections that match a filter
    Kill(Filter),
    /// Print the completion for bash
    Completion,
}

/// Exits as for any other wrong argument.
pub(crate) fn refuse(reason: &str) -> ! {
    Cli::command().error(ErrorKind::InvalidValue, reason).exit()
}
