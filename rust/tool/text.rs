// SPDX-License-Identifier: GPL-2.0

//! The output for people.

use crate::{
    listing::{
        Row,
        Section,
        Table, //
    },
    stack::Stack,
};
use std::io::{
    self,
    Write, //
};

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
        "age" => age(row.age_ms()),
        "silent" => age(row.get("silent_ms")?.parse().ok()?),
        "depths" => format!(
            "{}/{}",
            row.get("initiator_depth")?,
            row.get("responder_resources")?
        ),
        "owner" => match (row.get("module"), row.get("pid")) {
            (Some(module), _) => format!("[{module}]"),
            (None, Some(pid)) => format!("{}({pid})", row.get("process")?),
            (None, None) => row.get("process")?.to_owned(),
        },
        "paths" => match row.get("alternate_path") {
            Some(alternate) => format!("{}, else {alternate}", row.get("path")?),
            None => row.get("path")?.to_owned(),
        },
        _ => row.get(field)?.to_owned(),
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

pub(crate) fn write(out: &mut impl Write, stack: &Stack, tables: &[Table]) -> io::Result<()> {
    let managers = stack
        .modules
        .map(|(module, kind)| format!("{module} {kind}"));
    writeln!(out, "stack: {}", managers.join(", "))?;
    for reason in stack.unbuilt.iter().filter_map(|it| it.get("reason")) {
        writeln!(out, "{reason}")?;
    }
    if stack.modules.iter().any(|&(_, kind)| kind == "c") {
        writeln!(
            out,
            "The C modules show nothing here; try 'rdma resource show cm_id'."
        )?;
    }
    for (section, rows) in tables {
        if rows.is_empty() {
            writeln!(out, "\nno {}", section.name())?;
        } else {
            writeln!(out, "\n{}:", section.name())?;
            write_table(out, columns(*section), rows)?;
        }
    }
    Ok(())
}

fn write_table(out: &mut impl Write, columns: &[Column], rows: &[Row]) -> io::Result<()> {
    let mut lines: Vec<Vec<String>> = vec![columns.iter().map(|column| column.0.into()).collect()];
    lines.extend(rows.iter().map(|row| {
        let cells = columns.iter().map(|(_, field)| cell(row, field));
        cells.map(|it| it.unwrap_or_else(|| "-".into())).collect()
    }));
    let widest = |column: usize| {
        lines
            .iter()
            .map(|line| line[column].len())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..columns.len()).map(widest).collect();
    for line in &lines {
        let cells = line
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}  "));
        writeln!(out, "{}", cells.collect::<String>().trim_end())?;
    }
    Ok(())
}
