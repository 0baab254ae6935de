// SPDX-License-Identifier: GPL-2.0

//! Whether this host is fit to connect.

mod host;
mod peer;
mod ucma;

use crate::{
    json,
    netlink::Kernel,
    place::Place, //
};
use anyhow::Result;
use serde_json::json;
use std::{
    io::Write,
    process::ExitCode, //
};

/// From the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Ok,
    /// Worth knowing, and no hindrance.
    Note,
    Unknown,
    Fail,
}

impl Level {
    fn name(self) -> &'static str {
        ["ok", "note", "unknown", "fail"][self as usize]
    }
}

struct Finding {
    level: Level,
    text: String,
    remedy: Option<String>,
}

impl Finding {
    fn ok(text: String) -> Self {
        Self {
            level: Level::Ok,
            text,
            remedy: None,
        }
    }

    fn new(level: Level, text: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            level,
            text: text.into(),
            remedy: Some(remedy.into()),
        }
    }
}

pub(crate) fn run(out: &mut impl Write, as_json: bool, peer: Option<Place>) -> Result<ExitCode> {
    let mut kernel = Kernel::open()?;
    let mut findings = host::check(kernel.as_mut())?;
    if let Some(peer) = peer {
        peer::check(kernel.as_mut(), peer, &mut findings)?;
    }
    let (verdict, status) = match findings.iter().map(|it| it.level).max() {
        Some(Level::Fail) => ("not fit to connect", 1),
        Some(Level::Unknown) => ("cannot tell", 2),
        _ => ("fit to connect", 0),
    };
    let mut write = || {
        if as_json {
            let row = |it: &Finding| match &it.remedy {
                Some(remedy) => {
                    json!({"level": it.level.name(), "finding": it.text, "remedy": remedy})
                }
                None => json!({"level": it.level.name(), "finding": it.text}),
            };
            return json::write(
                out,
                &json!({"verdict": verdict, "findings": Vec::from_iter(findings.iter().map(row))}),
            );
        }
        for it in &findings {
            writeln!(out, "{:8} {}", it.level.name(), it.text)?;
            it.remedy
                .iter()
                .try_for_each(|it| writeln!(out, "{:8} remedy: {it}", ""))?;
        }
        Ok(writeln!(out, "{verdict}")?)
    };
    // The status counts, whether or not anyone reads on.
    let _pipe_may_be_closed = write();
    Ok(status.into())
}
