// SPDX-License-Identifier: GPL-2.0

//! Following events and failures.

use crate::{
    json,
    netlink::{
        Attrs,
        Kernel,
        News, //
    },
    row::Row, //
};
use anyhow::{
    bail,
    Result, //
};
use nix::{
    errno::Errno,
    poll::{
        poll,
        PollFd,
        PollFlags,
        PollTimeout, //
    },
    sys::socket::{
        setsockopt,
        sockopt::RcvBuf, //
    }, //
};
use rdma_proto::report::Command;
use std::{
    io::{
        self,
        ErrorKind,
        Write, //
    },
    os::fd::AsFd,
    time::SystemTime, //
};

/// The kernel grants no more than `net.core.rmem_max`.
const ROOM: usize = 1 << 20;

/// How often it asks whether anything was lost without a sign.
const AUDIT_MS: u16 = 1000;

fn print(out: &mut impl Write, as_json: bool, mut row: Row) -> Result<()> {
    let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    if as_json {
        row.fields.insert("time".into(), time.into());
        return json::write(out, &row.fields);
    }
    let (what, detail) = match (row.get("missed"), row.get("cause"), row.show("status")) {
        (Some(count), ..) => return Ok(writeln!(out, "{time}  missed {count}")?),
        (_, Some(cause), _) => ("failure".into(), format!("  {cause}")),
        (.., status) if status == "0" => (row.show("event"), String::new()),
        (.., status) => (row.show("event"), format!("  status {status}")),
    };
    Ok(writeln!(
        out,
        "{time}  {what:16}  {}{detail}",
        row.summary()
    )?)
}

/// Returns whether something has come, and fails once nobody reads our output.
fn wait(kernel: &Kernel) -> Result<bool> {
    let stdout = io::stdout();
    let mut files = [
        PollFd::new(kernel.socket.as_fd(), PollFlags::POLLIN),
        PollFd::new(stdout.as_fd(), PollFlags::empty()),
    ];
    match poll(&mut files, PollTimeout::from(AUDIT_MS)) {
        Err(Errno::EINTR) => Ok(true),
        _ if files[1].any() == Some(true) => Err(io::Error::from(ErrorKind::BrokenPipe))?,
        ready => Ok(ready? > 0),
    }
}

pub(crate) fn run(out: &mut impl Write, as_json: bool, filter: &Attrs) -> Result<()> {
    let mut kernel = Kernel::needed()?;
    setsockopt(&kernel.socket, RcvBuf, &ROOM)?;
    // In this order nothing comes unfiltered, and what falls between the two counts as missed.
    kernel.call(Command::Watch, filter)?;
    kernel.subscribe()?;
    kernel.socket.set_non_blocking(true)?;
    let (mut accounted, mut is_behind) = (0, false);
    loop {
        let error = match kernel.next() {
            Ok(News::Row(command, row)) if command == Command::EventNtf as u8 => {
                accounted += 1;
                print(out, as_json, row)?;
                continue;
            }
            Ok(News::Row(_, reply)) => {
                let missed = reply.number("count").unwrap_or(0).saturating_sub(accounted);
                accounted += missed;
                if missed > 0 {
                    let fields = [("missed".into(), missed.into())].into_iter().collect();
                    print(
                        out,
                        as_json,
                        Row {
                            fields,
                            cookie: None,
                        },
                    )?;
                }
                continue;
            }
            Ok(News::Done) => continue,
            Ok(News::Gone) => bail!("the Rust connection managers have been unloaded"),
            Err(error) => error.downcast::<io::Error>()?,
        };
        match error.raw_os_error().map(Errno::from_raw) {
            Some(Errno::ENOBUFS) => is_behind = true,
            // Only now is there room for the reply.
            Some(Errno::EAGAIN) => {
                out.flush()?;
                if std::mem::take(&mut is_behind) || !wait(&kernel)? {
                    kernel.send(Command::OfferedGet, &[])?;
                }
            }
            _ => Err(error)?,
        }
    }
}
