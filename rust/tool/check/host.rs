// SPDX-License-Identifier: GPL-2.0

//! What can be told without a peer.

use super::{
    Finding,
    Level, //
};
use crate::{
    netlink::{
        self,
        Kernel, //
    },
    row::Row,
    stack::{
        self,
        Stack, //
    }, //
};
use anyhow::Result;
use rdma_proto::report::{
    Attr,
    Command, //
};
use std::collections::{
    BTreeMap,
    BTreeSet, //
};

/// For how long a failure is taken to be going on.
const RECENT_MS: u64 = 60_000;

/// The most peers that are named.
const MAX_PEERS: usize = 10;

/// What every adapter can do with the usual Ethernet.
const USUAL_MTU: u64 = 1024;

pub(super) fn check(kernel: Option<&mut Kernel>) -> Result<Vec<Finding>> {
    let stack = Stack::find();
    let mut findings = vec![Finding::ok(stack.to_string()), after_reboot(&stack)];
    match (stack.kind_of("rdma_cm"), kernel) {
        ("rust", Some(kernel)) => {
            let ports: Vec<_> = kernel.dump(Command::PortGet, &[])?.collect::<Result<_>>()?;
            check_ports(&ports, &mut findings);
            check_failures(kernel, &mut findings)?;
            check_silence(kernel, &mut findings)?;
        }
        ("not loaded", _) => findings.push(Finding::new(
            Level::Fail,
            "rdma_cm is not loaded",
            "modprobe rdma_ucm",
        )),
        _ => findings.push(Finding::new(
            Level::Unknown,
            "the C rdma_cm says nothing of its ports",
            "try 'rdma link' and 'rdma resource show qp'",
        )),
    }
    Ok(findings)
}

fn after_reboot(stack: &Stack) -> Finding {
    let (release, kind) = stack::next_boot();
    let text = format!("after a reboot into Linux {release}: rdma_cm {kind}");
    match stack.unbuilt.iter().find(|it| it.0 == release) {
        _ if kind == "rust" => Finding::ok(text),
        Some((_, reason)) => Finding::new(Level::Note, text, reason),
        None => Finding::new(
            Level::Note,
            text,
            "to have ours there, install rust-rdma-cm-auto",
        ),
    }
}

/// Returns what is wrong with a port, the remedy, and whether the port may just be a spare.
fn fault_of(port: &Row) -> Option<(String, String, bool)> {
    let (device, link) = (port.show("device"), port.show("link"));
    let is_spare = !port.has("link_ipv4") && port.number("gids").unwrap_or(0) == 0;
    Some(if port.has("link") && !port.has("link_up") {
        (
            format!("our link {link} is down"),
            format!("ip link set {link} up"),
            is_spare,
        )
    } else if port.has("link") && !port.has("link_carrier") {
        let remedy = "look at the cable, and at the port at its other end";
        (
            format!("our link {link} has no carrier"),
            remedy.into(),
            is_spare,
        )
    } else if !port.has("active") {
        let remedy = "look at the cable, and see that a subnet manager runs";
        ("the port is not active".into(), remedy.into(), is_spare)
    } else if port.has("qp1_failed") {
        let remedy =
            format!("reload the driver of {device}, or delete and add it with 'rdma link'");
        ("our QP1 is in error".into(), remedy, false)
    } else if port.number("gids") == Some(0) {
        let remedy = format!("give {link} an IP address, or set it down if it is not used");
        (
            format!("no GID on {link} has more than a link-local address"),
            remedy,
            false,
        )
    } else {
        return None;
    })
}

fn check_ports(ports: &[Row], findings: &mut Vec<Finding>) {
    if ports.is_empty() {
        let text = "no RDMA device has a link or a GID in this network namespace";
        findings.push(Finding::new(
            Level::Fail,
            text,
            "load the adapter's driver, and see 'rdma link'",
        ));
    }
    let is_any_fit = ports.iter().any(|it| fault_of(it).is_none());
    for port in ports {
        let name = format!("{}/{}", port.show("device"), port.show("port"));
        let (link, mtu) = (port.get("link"), port.show("mtu"));
        let Some((fault, remedy, is_spare)) = fault_of(port) else {
            let mut facts = vec![
                port.show("transport"),
                "active".into(),
                format!("MTU {mtu}"),
            ];
            facts.extend(
                link.as_ref()
                    .map(|it| format!("link {it} with MTU {}", port.show("link_mtu"))),
            );
            facts.extend(port.get("gids").map(|it| format!("GIDs {it}")));
            facts.extend((port.show("transport") != "iwarp").then(|| "QP1 not in error".into()));
            findings.push(Finding::ok(format!("{name}: {}", facts.join(", "))));
            if let Some(link) = link.filter(|_| port.number("mtu").is_some_and(|it| it < USUAL_MTU))
            {
                let text = format!("{name}: its MTU of {mtu} is below what most peers send");
                findings.push(Finding::new(
                    Level::Note,
                    text,
                    format!("ip link set {link} mtu 1500"),
                ));
            }
            continue;
        };
        let level = if is_spare && is_any_fit {
            Level::Note
        } else {
            Level::Fail
        };
        findings.push(Finding::new(level, format!("{name}: {fault}"), remedy));
    }
}

fn check_failures(kernel: &mut Kernel, findings: &mut Vec<Finding>) -> Result<()> {
    let mut recent = BTreeMap::new();
    for row in kernel.dump(Command::FailureGet, &[])? {
        let row = row?;
        let remedy = match row.show("kind").as_str() {
            _ if row.number("age_ms") > Some(RECENT_MS) => continue,
            "backlog_full" => "have the server accept faster, or raise its backlog",
            "mtu_mismatch" => "give the links of both ends the same MTU",
            _ => continue,
        };
        recent.insert(
            format!(
                "{}: {} within the last minute",
                row.show("local"),
                row.show("cause")
            ),
            remedy,
        );
    }
    if recent.is_empty() {
        findings.push(Finding::ok(
            "no full backlog or MTU mismatch within the last minute".into(),
        ));
    }
    findings.extend(
        recent
            .into_iter()
            .map(|(text, remedy)| Finding::new(Level::Fail, text, remedy)),
    );
    Ok(())
}

/// Only root sees the peers, so the connections are asked.
fn check_silence(kernel: &mut Kernel, findings: &mut Vec<Finding>) -> Result<()> {
    let mut peers = BTreeSet::new();
    for row in kernel.dump(Command::ConnectionGet, &[netlink::bytes(Attr::Brief, &[])])? {
        let row = row?;
        let peer = row
            .get("path")
            .and_then(|it| Some(it.rsplit_once(' ')?.1.to_owned()));
        peers.extend(peer.filter(|_| row.has("silent_ms") && peers.len() < MAX_PEERS));
    }
    if peers.is_empty() {
        findings.push(Finding::ok("no connection has a silent peer".into()));
    }
    for peer in peers {
        let remedy =
            format!("see that it is up; 'rdma-cm connections --peer {peer}' lists what it had");
        findings.push(Finding::new(
            Level::Fail,
            format!("the peer {peer} is silent"),
            remedy,
        ));
    }
    Ok(())
}
