// SPDX-License-Identifier: GPL-2.0

//! Ending the established connections that a filter matches.

use crate::{
    cli,
    json,
    netlink::{
        self,
        Attrs,
        Kernel, //
    },
    row::Row, //
};
use anyhow::{
    Context,
    Result, //
};
use rdma_proto::report::{
    Attr,
    Command,
    LAYERS, //
};
use std::{
    io::{
        self,
        ErrorKind,
        Write, //
    },
    process::ExitCode, //
};

fn kind_of(error: &anyhow::Error) -> Option<ErrorKind> {
    error.downcast_ref::<io::Error>().map(io::Error::kind)
}

/// Returns why the row is skipped, if it is.
fn kill(kernel: &mut Kernel, row: &Row) -> Result<Option<String>> {
    match row.show("state").as_str() {
        "ESTABLISHED" => (),
        "LISTEN" => return Ok(Some("it is a listener".into())),
        state => return Ok(Some(format!("it is in state {state}"))),
    }
    let layer = LAYERS.iter().position(|&it| row.show("layer") == it);
    let (layer, cookie) = layer
        .zip(row.cookie)
        .context("the kernel does not name its ids")?;
    let id = [
        netlink::number(Attr::Layer, layer as u32),
        netlink::bytes(Attr::Cookie, &cookie.to_ne_bytes()),
    ];
    match kernel.call(Command::Kill, &id) {
        Err(error)
            if matches!(
                kind_of(&error),
                Some(ErrorKind::NotFound | ErrorKind::NotConnected)
            ) =>
        {
            Ok(Some("it is no longer established".into()))
        }
        outcome => outcome.map(|()| None),
    }
}

/// Succeeds if it has ended any.
pub(crate) fn run(out: &mut impl Write, as_json: bool, filter: &Attrs) -> Result<ExitCode> {
    if filter.is_empty() {
        cli::refuse("kill needs a filter that is not empty, such as --peer 10.0.0.2");
    }
    let (mut lister, mut killer) = (Kernel::needed()?, Kernel::needed()?);
    // A request that names no id tells whether we may, also if nothing matches.
    if killer
        .call(Command::Kill, &[])
        .is_err_and(|it| kind_of(&it) == Some(ErrorKind::PermissionDenied))
    {
        anyhow::bail!("kill needs CAP_NET_ADMIN over this network namespace");
    }
    let (brief, mut counts) = (
        [&filter[..], &[netlink::bytes(Attr::Brief, &[])]].concat(),
        [0u64; 2],
    );
    for command in [Command::ListenerGet, Command::ConnectionGet] {
        for row in lister.dump(command, &brief)? {
            let mut row = row?;
            let skipped = kill(&mut killer, &row)?;
            counts[usize::from(skipped.is_some())] += 1;
            if as_json {
                row.fields.insert("killed".into(), skipped.is_none().into());
                row.fields
                    .extend(skipped.map(|it| ("skipped".into(), it.into())));
                json::write(out, &row.fields)?;
            } else if let Some(reason) = skipped {
                writeln!(out, "skipped  {}  {reason}", row.summary())?;
            } else {
                writeln!(out, "killed   {}", row.summary())?;
            }
        }
    }
    if !as_json {
        writeln!(out, "{} killed, {} skipped", counts[0], counts[1])?;
    }
    Ok(u8::from(counts[0] == 0).into())
}
