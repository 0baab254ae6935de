// SPDX-License-Identifier: GPL-2.0

//! The sections, which are printed as they come from the kernel.

use crate::{
    filter::Filter,
    json,
    netlink::{
        Attrs,
        Kernel, //
    },
    row::Row,
    stack::Stack,
    text, //
};
use anyhow::Result;
use rdma_proto::report::Command;
use std::{
    cmp::Reverse,
    io::Write,
    iter, //
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Section {
    Listeners,
    Connections,
    Peers,
    Failures,
}

impl Section {
    const ALL: [Self; 4] = [
        Self::Listeners,
        Self::Connections,
        Self::Peers,
        Self::Failures,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Listeners => "listeners",
            Self::Connections => "connections",
            Self::Peers => "peers",
            Self::Failures => "failures",
        }
    }

    pub(crate) fn named(start: &str) -> Option<Self> {
        let start = start.to_lowercase();
        (Self::ALL.into_iter()).find(|it| !start.is_empty() && it.name().starts_with(&start))
    }
}

pub(crate) type Rows<'a> = Box<dyn Iterator<Item = Result<Row>> + 'a>;

/// Where the rows come from. The C modules have none.
pub(crate) struct Source(Option<Kernel>, Attrs);

impl Source {
    pub(crate) fn rows(&mut self, section: Section) -> Result<Rows<'_>> {
        let Self(Some(kernel), filter) = self else {
            return Ok(Box::new(iter::empty()));
        };
        let command = match section {
            Section::Listeners => Command::ListenerGet,
            Section::Connections => Command::ConnectionGet,
            Section::Peers => Command::PeerGet,
            Section::Failures => {
                // The kernel bounds their number.
                let mut rows: Vec<_> = kernel
                    .dump(Command::FailureGet, filter)?
                    .collect::<Result<_>>()?;
                rows.sort_by_key(|row| Reverse(row.number("age_ms")));
                return Ok(Box::new(rows.into_iter().map(Ok)));
            }
        };
        Ok(Box::new(kernel.dump(command, filter)?))
    }
}

pub(crate) fn run(out: &mut impl Write, as_json: bool, filter: Filter) -> Result<()> {
    let sections = Some(filter.sections())
        .filter(|it| !it.is_empty())
        .unwrap_or(Section::ALL.into());
    let attrs = filter.attrs();
    let (stack, source) = (Stack::find(), Source(Kernel::open()?, attrs));
    match as_json {
        true => json::write_listing(out, &stack, &sections, source),
        false => text::write_listing(out, &stack, &sections, source),
    }
}
