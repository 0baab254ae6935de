// SPDX-License-Identifier: GPL-2.0

//! The output for programs.

use crate::{
    listing::{
        Row,
        Table,
        Value, //
    },
    stack::Stack,
};
use std::io::{
    self,
    Write, //
};

pub(crate) fn write(out: &mut impl Write, stack: &Stack, tables: &[Table]) -> io::Result<()> {
    let unbuilt: Vec<_> = stack.unbuilt.iter().map(object).collect();
    let stack = stack
        .modules
        .map(|(module, kind)| format!("\"{module}\": \"{kind}\""));
    write!(out, "{{\"stack\": {{{}}}", stack.join(", "))?;
    if !unbuilt.is_empty() {
        write!(out, ",\n \"unbuilt\": [{}]", unbuilt.join(", "))?;
    }
    for (section, rows) in tables {
        write!(out, ",\n \"{}\": [", section.name())?;
        for (index, row) in rows.iter().enumerate() {
            write!(
                out,
                "{}\n  {}",
                if index == 0 { "" } else { "," },
                object(row)
            )?;
        }
        write!(out, "]")?;
    }
    writeln!(out, "}}")
}

fn object(row: &Row) -> String {
    let members = row.fields().map(|(key, value)| match value {
        Value::Number(number) => format!("\"{key}\": {number}"),
        Value::Text(text) => format!(
            "\"{key}\": \"{}\"",
            text.replace('\\', "\\\\").replace('"', "\\\"")
        ),
    });
    format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
}
