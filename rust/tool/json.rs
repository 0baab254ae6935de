// SPDX-License-Identifier: GPL-2.0

//! The output for programs.

use crate::{
    listing::{
        Section,
        Source, //
    },
    stack::Stack,
};
use anyhow::Result;
use serde::ser::{
    Error,
    Serialize,
    SerializeMap,
    SerializeSeq,
    Serializer, //
};
use serde_json::ser::Formatter;
use std::{
    cell::RefCell,
    io::{
        self,
        Write, //
    }, //
};

/// Gives each row a line, for grep.
struct RowPerLine;

impl Formatter for RowPerLine {
    fn begin_array_value<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        out.write_all(if first { b"\n  " } else { b",\n  " })
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}

/// Writes a value, and ends the line.
pub(crate) fn write(out: &mut impl Write, value: &impl Serialize) -> Result<()> {
    match value.serialize(&mut serde_json::Serializer::with_formatter(
        &mut *out, RowPerLine,
    )) {
        Err(error) if error.is_io() => Err(io::Error::from(error))?,
        outcome => outcome?,
    }
    Ok(writeln!(out)?)
}

struct Listing<'a> {
    stack: &'a Stack,
    sections: &'a [Section],
    source: RefCell<Source>,
}

/// A section that is read while it is written.
struct Stream<'a>(&'a RefCell<Source>, Section);

impl Serialize for Stream<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let explain = |error: anyhow::Error| S::Error::custom(format!("{error:#}"));
        let mut array = serializer.serialize_seq(None)?;
        for row in self.0.borrow_mut().rows(self.1).map_err(explain)? {
            array.serialize_element(&row.map_err(explain)?.fields)?;
        }
        array.end()
    }
}

impl Serialize for Listing<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("stack", &self.stack.to_json())?;
        if !self.stack.unbuilt.is_empty() {
            let row = |(release, reason): &(String, String)| serde_json::json!({"release": release, "reason": reason});
            object.serialize_entry(
                "unbuilt",
                &Vec::from_iter(self.stack.unbuilt.iter().map(row)),
            )?;
        }
        for &section in self.sections {
            object.serialize_entry(section.name(), &Stream(&self.source, section))?;
        }
        object.end()
    }
}

pub(crate) fn write_listing(
    out: &mut impl Write,
    stack: &Stack,
    sections: &[Section],
    source: Source,
) -> Result<()> {
    write(
        out,
        &Listing {
            stack,
            sections,
            source: source.into(),
        },
    )
}
