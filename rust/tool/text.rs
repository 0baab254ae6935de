// SPDX-License-Identifier: GPL-2.0

//! The output for people.

use crate::{
    listing::{
        Section,
        Source, //
    },
    row::Row,
    stack::Stack,
};
use anyhow::Result;
use std::io::Write;
use tabwriter::TabWriter;

/// How many lines are aligned with each other. No more are kept in memory.
const PAGE: usize = 1000;

/// A heading, and the field below it.
type Column = (&'static str, &'static str);

fn columns(section: Section) -> &'static [Column] {
    match section {
        Section::Listeners => &[
            ("Local", "local"),
            ("Device", "device"),
            ("Backlog", "backlog"),
            ("Age", "age"),
            ("Owner", "owner"),
        ],
        Section::Connections => &[
            ("State", "state"),
            ("Local", "local"),
            ("Peer", "remote"),
            ("Device", "device"),
            ("Age", "age"),
            ("Resends", "resends"),
            ("ORD/IRD", "depths"),
            ("Owner", "owner"),
            ("Paths", "paths"),
            ("Silent", "silent"),
            ("Cause", "cause"),
        ],
        Section::Peers => &[
            ("Peer", "peer"),
            ("Device", "device"),
            ("Port", "port"),
            ("RTT/ms", "round_trip_ms"),
            ("Timeout/ms", "timeout_ms"),
            ("Window", "window"),
            ("In flight", "in_flight"),
            ("Waiting", "waiting"),
            ("Silent", "silent"),
        ],
        Section::Failures => &[
            ("Ago", "age"),
            ("Count", "count"),
            ("Local", "local"),
            ("Peer", "remote"),
            ("Owner", "owner"),
            ("Cause", "cause"),
        ],
    }
}

fn cell(row: &Row, field: &str) -> Option<String> {
    Some(match field {
        "age" => age(row.number("age_ms")?),
        "silent" => age(row.number("silent_ms")?),
        "depths" => format!(
            "{}/{}",
            row.get("initiator_depth")?,
            row.get("responder_resources")?
        ),
        "owner" => row.owner()?,
        "paths" => match row.get("alternate_path") {
            Some(alternate) => format!("{}, else {alternate}", row.get("path")?),
            None => row.get("path")?,
        },
        _ => row.get(field)?,
    })
}

fn age(millis: u64) -> String {
    match millis / 1000 {
        seconds @ ..100 => format!("{seconds}.{}s", millis / 100 % 10),
        seconds @ ..6000 => format!("{}m", seconds / 60),
        seconds @ ..360_000 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub(crate) fn write_listing(
    out: &mut impl Write,
    stack: &Stack,
    sections: &[Section],
    mut source: Source,
) -> Result<()> {
    writeln!(out, "{stack}")?;
    for (_, reason) in &stack.unbuilt {
        writeln!(out, "{reason}")?;
    }
    if stack.modules.iter().any(|&(_, kind)| kind == "c") {
        writeln!(
            out,
            "The C modules show nothing here; try 'rdma resource show cm_id'."
        )?;
    }
    for &section in sections {
        let columns = columns(section).iter();
        let line = |row: Row| {
            let cells = columns
                .clone()
                .map(|it| cell(&row, it.1).unwrap_or("-".into()));
            Vec::from_iter(cells).join("\t")
        };
        let heading = Vec::from_iter(columns.clone().map(|it| it.0)).join("\t");
        write_table(
            out,
            section.name(),
            Some(heading),
            source.rows(section)?.map(|it| it.map(line)),
        )?;
    }
    Ok(())
}

/// Writes lines that have tabs between their cells.
pub(crate) fn write_table(
    out: &mut impl Write,
    title: &str,
    heading: Option<String>,
    lines: impl Iterator<Item = Result<String>>,
) -> Result<()> {
    let mut lines = lines.peekable();
    match lines.peek() {
        None => return Ok(writeln!(out, "\nno {title}")?),
        Some(Ok(_)) => writeln!(out, "\n{title}:")?,
        Some(Err(_)) => (),
    }
    let mut table = TabWriter::new(out).minwidth(0);
    for (number, line) in heading.map(Ok).into_iter().chain(lines).enumerate() {
        writeln!(table, "{}", line?)?;
        if number % PAGE == PAGE - 1 {
            table.flush()?;
        }
    }
    Ok(table.flush()?)
}
