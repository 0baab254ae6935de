// SPDX-License-Identifier: GPL-2.0

//! The output for programs.

use crate::listing::{
    Row,
    Stack,
    Table,
    Value, //
};
use std::io::{
    self,
    Write, //
};

pub(crate) fn write(out: &mut impl Write, stack: &Stack, tables: &[Table]) -> io::Result<()> {
    let stack = stack
        .0
        .map(|(module, kind)| format!("\"{module}\": \"{kind}\""));
    write!(out, "{{\"stack\": {{{}}}", stack.join(", "))?;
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
