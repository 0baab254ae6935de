// SPDX-License-Identifier: GPL-2.0

//! Reading what the modules show. `rust/rdma/diagnosis/row.rs` has the format.

use std::{
    cmp::Reverse,
    fs,
    io::{
        self,
        ErrorKind, //
    }, //
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Section {
    Listeners,
    Connections,
    Peers,
    Failures,
}

impl Section {
    pub(crate) const ALL: [Self; 4] = [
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
        Self::ALL
            .into_iter()
            .find(|it| !start.is_empty() && it.name().starts_with(start))
    }
}

pub(crate) enum Value<'a> {
    Number(&'a str),
    /// Printable ASCII.
    Text(&'a str),
}

pub(crate) struct Row(pub(crate) String);

impl Row {
    pub(crate) fn fields(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        let pairs = self.0.split('\t').filter_map(|field| field.split_once('='));
        pairs.map(|(key, value)| {
            match value.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
                Some(text) => (key, Value::Text(text)),
                None => (key, Value::Number(value)),
            }
        })
    }

    pub(crate) fn get(&self, wanted: &str) -> Option<&str> {
        let (_, Value::Number(value) | Value::Text(value)) =
            self.fields().find(|(key, _)| *key == wanted)?;
        Some(value)
    }

    pub(crate) fn age_ms(&self) -> u64 {
        self.get("age_ms")
            .and_then(|it| it.parse().ok())
            .unwrap_or(0)
    }
}

pub(crate) type Table = (Section, Vec<Row>);

/// Reads a file, and puts `prefix` before each row. A module that is not ours has none.
fn rows(file: &str, prefix: &str) -> io::Result<Vec<Row>> {
    let path = format!("/proc/driver/rdma_cm/{file}");
    match fs::read_to_string(&path) {
        Ok(text) => Ok(text
            .lines()
            .map(|line| Row(format!("{prefix}{line}")))
            .collect()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(io::Error::new(error.kind(), format!("{path}: {error}"))),
    }
}

pub(crate) fn read(sections: &[Section]) -> io::Result<Vec<Table>> {
    let mut ids = Vec::new();
    if sections.contains(&Section::Listeners) || sections.contains(&Section::Connections) {
        ids = rows("ids", "layer=\"rdma_cm\"\t")?;
        ids.extend(rows("ib_ids", "layer=\"ib_cm\"\t")?);
    }
    let (mut listeners, mut connections): (Vec<_>, Vec<_>) = ids
        .into_iter()
        .partition(|row| row.get("state") == Some("LISTEN"));
    let table = |&section: &Section| {
        let rows = match section {
            Section::Listeners => listeners.split_off(0),
            Section::Connections => connections.split_off(0),
            Section::Peers => rows("ib_peers", "")?,
            Section::Failures => {
                let mut failures = rows("failures", "")?;
                failures.sort_by_key(|row| Reverse(row.age_ms()));
                failures
            }
        };
        Ok((section, rows))
    };
    sections.iter().map(table).collect()
}
