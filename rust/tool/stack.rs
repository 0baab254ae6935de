// SPDX-License-Identifier: GPL-2.0

//! Which managers are running, and which kernels of this machine do without ours.

use crate::listing::Row;
use std::{
    fs,
    path::Path, //
};

/// Where rust-rdma-cm-auto has a folder for each kernel.
const BUILDS: &str = "/var/lib/rust-rdma-cm";

pub(crate) struct Stack {
    /// Each module that has a C twin, and whether it is `rust`, `c` or `not loaded`.
    pub(crate) modules: [(&'static str, &'static str); 4],
    /// The `release` of each kernel that ours could not be built for, and the `reason`.
    pub(crate) unbuilt: Vec<Row>,
}

impl Stack {
    pub(crate) fn find() -> Self {
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let list = format!("/lib/modules/{}/modules.builtin", release.trim());
        let built_in = fs::read_to_string(list).unwrap_or_default();
        let kind = |module| {
            let is_in = |folder: &str| Path::new(folder).join(module).exists();
            let is_built_in = |it| built_in.contains(&format!("infiniband/{it}/{module}.ko"));
            // A module holds the library only if that is a module too.
            let has_our_library = built_in.contains("infiniband/rust/ib_cm.ko");
            if is_in("/sys/module/rust_rdma/holders")
                || is_built_in("rust")
                || has_our_library && is_in("/sys/module")
            {
                "rust"
            } else if is_in("/sys/module") || is_built_in("core") {
                "c"
            } else {
                "not loaded"
            }
        };
        Self {
            modules: ["ib_cm", "iw_cm", "rdma_cm", "rdma_ucm"].map(|it| (it, kind(it))),
            unbuilt: unbuilt(),
        }
    }
}

fn unbuilt() -> Vec<Row> {
    let printable = |text: &str| text.replace(|it: char| !it.is_ascii_graphic(), " ");
    let folders = fs::read_dir(BUILDS).into_iter().flatten().flatten();
    let mut rows: Vec<_> = folders
        .filter_map(|folder| {
            let reason = printable(
                fs::read_to_string(folder.path().join("reason"))
                    .ok()?
                    .trim(),
            );
            let release = printable(&folder.file_name().to_string_lossy());
            Some(Row(format!("release=\"{release}\"\treason=\"{reason}\"")))
        })
        .collect();
    rows.sort_by(|one, other| one.0.cmp(&other.0));
    rows
}
