// SPDX-License-Identifier: GPL-2.0

//! Going the way to a peer as a program would, up to its manager.
//!
//! That is asked for the service at port 0, on which nothing can listen. So it answers by itself.

use super::{
    ucma::{
        Id,
        DEVICE, //
    },
    Finding,
    Level, //
};
use crate::{
    netlink::Kernel,
    place::Place, //
};
use anyhow::Result;
use rdma_proto::{
    cma::Address,
    report::{
        Command,
        Endpoint,
        Host, //
    },
    uapi::Plain,
};
use std::{
    io::{
        self,
        ErrorKind, //
    },
    net::{
        IpAddr,
        SocketAddr,
        SocketAddrV6,
        TcpStream, //
    },
    time::{
        Duration,
        Instant, //
    }, //
};

/// For each step.
const PATIENCE_MS: u16 = 3000;

const FIREWALL: &str = "a firewall may drop UDP port 4791, at either end or between; \
                        or the peer has no RDMA device or no ib_cm, which 'rdma-cm check' there tells";

enum Step {
    Address,
    Path,
    Manager,
}

fn since(start: Instant) -> String {
    format!("{:.1} ms", start.elapsed().as_secs_f64() * 1e3)
}

/// A positive status is the peer's answer.
fn outcome(id: &Id, patience_ms: u16) -> io::Result<()> {
    match id.status(patience_ms)? {
        None => Err(ErrorKind::TimedOut.into()),
        Some(errno @ ..0) => Err(io::Error::from_raw_os_error(-errno)),
        Some(_) => Ok(()),
    }
}

fn go(id: &Id, peer: SocketAddr, findings: &mut Vec<Finding>) -> Result<(), (Step, io::Error)> {
    let address = match peer {
        SocketAddr::V4(it) => Address::V4(it),
        SocketAddr::V6(it) => Address::V6(it),
    };
    let (ip, start) = (peer.ip(), Instant::now());
    let resolved = id
        .resolve_addr(&address, PATIENCE_MS)
        .and_then(|()| outcome(id, 2 * PATIENCE_MS));
    resolved.map_err(|it| (Step::Address, it))?;
    let took = since(start);
    let routed = id
        .resolve_route(PATIENCE_MS)
        .and_then(|()| outcome(id, 2 * PATIENCE_MS));
    let route = routed
        .and_then(|()| id.route())
        .map_err(|it| (Step::Path, it))?;
    let source = Endpoint::from(Address::decode(&Plain::get(&route.src_addr))).0;
    findings.push(Finding::ok(format!(
        "there is a route from {source} to {ip}, and its next hop was known in {took}"
    )));

    let start = Instant::now();
    if route.num_paths == 0 {
        // iWARP has no paths, and no manager on the wire.
        return match TcpStream::connect_timeout(&peer, Duration::from_millis(PATIENCE_MS.into())) {
            Err(error) if error.kind() != ErrorKind::ConnectionRefused => {
                let remedy = "see that it is up, and that no firewall drops TCP";
                findings.push(Finding::new(
                    Level::Unknown,
                    format!("TCP port 0 of {ip} gives no reset: {error}"),
                    remedy,
                ));
                Ok(())
            }
            _ => {
                let text = format!(
                    "iWARP has no manager to ask, but the TCP of {ip} answers in {}",
                    since(start)
                );
                findings.push(Finding::ok(text));
                Ok(())
            }
        };
    }
    (id.connect().and_then(|()| outcome(id, PATIENCE_MS))).map_err(|it| (Step::Manager, it))?;
    let mtu = 128u32 << route.ib_route[0].mtu.min(5);
    findings.push(Finding::ok(format!(
        "a manager at {ip} answers in {}; our path has MTU {mtu}",
        since(start)
    )));
    Ok(())
}

/// Returns the kind and the cause of the latest failure towards `ip`, if that is since `start`.
fn recorded(kernel: &mut Kernel, ip: IpAddr, start: Instant) -> Result<Option<(String, String)>> {
    let rows: Vec<_> = kernel
        .dump(Command::FailureGet, &[])?
        .collect::<Result<_>>()?;
    let most = Some(start.elapsed().as_millis() as u64);
    let own = rows
        .iter()
        .filter(|it| it.has("process") && it.show("remote") == ip.to_string());
    let latest = own
        .filter(|it| it.number("age_ms") <= most)
        .min_by_key(|it| it.number("age_ms"));
    Ok(latest.map(|it| (it.show("kind"), it.show("cause"))))
}

pub(super) fn check(
    kernel: Option<&mut Kernel>,
    place: Place,
    findings: &mut Vec<Finding>,
) -> Result<()> {
    let peer = match place.end.0 {
        Host::Ip(IpAddr::V6(ip)) => SocketAddrV6::new(ip, 0, 0, place.scope.unwrap_or(0)).into(),
        Host::Ip(ip) => SocketAddr::new(ip, 0),
        _ => anyhow::bail!("a peer is an IP address"),
    };
    if let Some(port) = place.end.1 {
        let text = format!("{port} is not tried, since its application would notice");
        findings.push(Finding::new(
            Level::Note,
            text,
            "run 'rdma-cm listeners' on the peer",
        ));
    }
    let id = match Id::create() {
        Ok(id) => id,
        Err(error) => {
            let remedy = "modprobe rdma_ucm, and let this user or container have the device";
            findings.push(Finding::new(
                Level::Unknown,
                format!("cannot use {DEVICE}: {error}"),
                remedy,
            ));
            return Ok(());
        }
    };
    let (ip, start) = (peer.ip(), Instant::now());
    let Err((step, error)) = go(&id, peer, findings) else {
        return Ok(());
    };
    // Giving up leaves a record too.
    drop(id);
    let record = kernel
        .map(|it| recorded(it, ip, start))
        .transpose()?
        .flatten();
    let (kind, cause) = record.unwrap_or_else(|| (String::new(), error.to_string()));
    let remedy = match (kind.as_str(), &step) {
        ("peer_silent" | "", Step::Manager) => FIREWALL.into(),
        ("no_route", _) => format!("mend the routes; see 'ip route get {ip}'"),
        ("no_neighbour", _) => format!("see that the peer is up, and 'ping {ip}'"),
        ("no_gid", _) => format!("route {ip} through a link that 'rdma link' lists"),
        ("loopback", _) => "use an address of a link that 'rdma link' lists".into(),
        ("sa_silent", _) => "see that a subnet manager runs".into(),
        ("link_down" | "no_carrier" | "port_inactive" | "qp1_error", _) => {
            "mend our port first".into()
        }
        _ => format!("see whether 'ping {ip}' works"),
    };
    let what = match step {
        Step::Address => "no way to",
        Step::Path => "no path to",
        Step::Manager => "no manager answers at",
    };
    findings.push(Finding::new(
        Level::Fail,
        format!("{what} {ip}: {cause}"),
        remedy,
    ));
    Ok(())
}
