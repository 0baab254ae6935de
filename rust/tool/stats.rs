// SPDX-License-Identifier: GPL-2.0

//! The counters: those of the family, and those of the ports in sysfs.

use crate::{
    json,
    netlink::{
        self,
        Kernel, //
    },
    row::printable,
    text, //
};
use anyhow::Result;
use rdma_proto::report::{
    Attr,
    Command,
    STATES, //
};
use serde_json::{
    json,
    Value, //
};
use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    path::{
        Path,
        PathBuf, //
    }, //
};

/// Counts by the value of one label.
type Counts = BTreeMap<String, u64>;

#[derive(Default)]
struct Stats {
    connections: Counts,
    connects: u64,
    accepts: u64,
    failures: Counts,
    unkept: u64,
    resends: Counts,
    drops: Counts,
    /// How many connects took no more than so many seconds.
    buckets: Vec<(f64, u64)>,
    seconds: f64,
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.path())
}

/// Sums a group of counters over all ports, which keeps the labels few.
fn add_group(counts: &mut Counts, group: &str, prefix: &str) {
    let ports =
        entries(Path::new("/sys/class/infiniband")).flat_map(|it| entries(&it.join("ports")));
    for file in ports.flat_map(|it| entries(&it.join(group))) {
        let name = printable(file.file_name().unwrap_or_default().as_encoded_bytes());
        let count = fs::read_to_string(&file)
            .ok()
            .and_then(|it| it.trim().parse().ok());
        *counts.entry(format!("{prefix}{name}")).or_default() += count.unwrap_or(0);
    }
}

impl Stats {
    fn read() -> Result<Self> {
        let (mut kernel, mut it) = (Kernel::needed()?, Self::default());
        it.connections.extend(STATES.map(|state| (state.into(), 0)));
        for command in [Command::ListenerGet, Command::ConnectionGet] {
            for row in kernel.dump(command, &[netlink::bytes(Attr::Brief, &[])])? {
                *it.connections.entry(row?.show("state")).or_default() += 1;
            }
        }
        for row in kernel.dump(Command::StatsGet, &[])? {
            let row = row?;
            let number = |name| row.number(name).unwrap_or(0);
            if let Some(kind) = row.get("kind") {
                it.failures.insert(kind, number("count"));
            } else if let Some(limit) = row.number("limit_us") {
                let below = it.buckets.last().map_or(0, |it| it.1);
                it.buckets
                    .push((limit as f64 / 1e6, below + number("count")));
            } else {
                (it.connects, it.accepts) = (number("connects"), number("accepts"));
                (it.unkept, it.seconds) = (number("unkept"), number("connect_us") as f64 / 1e6);
            }
        }
        add_group(&mut it.resends, "cm_tx_retries", "");
        add_group(&mut it.drops, "cm_rx_dropped", "rx_");
        add_group(&mut it.drops, "cm_tx_dropped", "tx_");
        Ok(it)
    }

    fn to_json(&self) -> Value {
        let buckets = self
            .buckets
            .iter()
            .map(|(le, count)| json!({"le": le, "count": count}));
        json!({
            "connections": self.connections,
            "connects": self.connects,
            "accepts": self.accepts,
            "failures": self.failures,
            "unkept": self.unkept,
            "resends": self.resends,
            "drops": self.drops,
            "connect_seconds": {"sum": self.seconds, "count": self.connects, "buckets": Vec::from_iter(buckets)},
        })
    }

    fn write_text(&self, out: &mut impl Write) -> Result<()> {
        writeln!(
            out,
            "connects: {}\naccepts: {}",
            self.connects, self.accepts
        )?;
        if self.unkept > 0 {
            writeln!(
                out,
                "failures that no history had room for: {}",
                self.unkept
            )?;
        }
        let groups = [
            ("connections", &self.connections),
            ("failures", &self.failures),
            ("resends", &self.resends),
            ("drops", &self.drops),
        ];
        for (title, counts) in groups {
            let lines = counts.iter().filter(|it| *it.1 > 0);
            text::write_table(
                out,
                title,
                None,
                lines.map(|(name, count)| Ok(format!("{name}\t{count}"))),
            )?;
        }
        let limits = self
            .buckets
            .iter()
            .map(|&(le, count)| (format!("up to {} ms", le * 1e3), count));
        let mut below = 0;
        let lines =
            limits
                .chain([("longer".into(), self.connects)])
                .filter_map(|(limit, count)| {
                    let within = count.saturating_sub(std::mem::replace(&mut below, count));
                    (within > 0).then(|| Ok(format!("{limit}\t{within}")))
                });
        text::write_table(out, "times to connect", None, lines)
    }

    fn write_metrics(&self, out: &mut impl Write) -> Result<()> {
        let mut metric = |name: &str, kind: &str, help: &str, samples: Vec<String>| {
            writeln!(
                out,
                "# HELP rdma_cm_{name} {help}\n# TYPE rdma_cm_{name} {kind}"
            )?;
            samples
                .iter()
                .try_for_each(|it| writeln!(out, "rdma_cm_{name}{it}"))
        };
        // For printable ASCII, a label is quoted as JSON is.
        let by = |label: &str, counts: &Counts| {
            Vec::from_iter(
                counts
                    .iter()
                    .map(|(name, count)| format!("{{{label}={}}} {count}", json!(name))),
            )
        };
        let one = |count: u64| vec![format!(" {count}")];
        let buckets = self
            .buckets
            .iter()
            .map(|(le, count)| format!("_bucket{{le=\"{le}\"}} {count}"));
        let totals = [
            format!("_bucket{{le=\"+Inf\"}} {}", self.connects),
            format!("_sum {}", self.seconds),
            format!("_count {}", self.connects),
        ];
        metric(
            "connections",
            "gauge",
            "Ids, listeners too.",
            by("state", &self.connections),
        )?;
        metric(
            "connects_total",
            "counter",
            "Connections made as a client.",
            one(self.connects),
        )?;
        metric(
            "accepts_total",
            "counter",
            "Connections made as a server.",
            one(self.accepts),
        )?;
        metric(
            "failures_total",
            "counter",
            "Failures.",
            by("cause", &self.failures),
        )?;
        metric(
            "unkept_total",
            "counter",
            "Failures in no history.",
            one(self.unkept),
        )?;
        metric(
            "resends_total",
            "counter",
            "Messages sent again.",
            by("message", &self.resends),
        )?;
        metric(
            "drops_total",
            "counter",
            "Messages dropped.",
            by("reason", &self.drops),
        )?;
        let help = "Time from a request to its acceptance.";
        Ok(metric(
            "connect_seconds",
            "histogram",
            help,
            buckets.chain(totals).collect(),
        )?)
    }
}

pub(crate) fn run(out: &mut impl Write, as_json: bool, as_metrics: bool) -> Result<()> {
    let stats = Stats::read()?;
    match (as_json, as_metrics) {
        (true, _) => json::write(out, &stats.to_json()),
        (_, true) => stats.write_metrics(out),
        _ => stats.write_text(out),
    }
}
