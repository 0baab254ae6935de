// SPDX-License-Identifier: GPL-2.0

//! Which managers are running, and which kernels of this machine do without ours.

use crate::row::printable;
use serde_json::Value;
use std::{
    fmt,
    fs,
    path::Path, //
};

/// Where rust-rdma-cm-auto has a folder for each kernel.
const BUILDS: &str = "/var/lib/rust-rdma-cm";

pub(crate) struct Stack {
    /// Each module that has a C twin, and whether it is `rust`, `c` or `not loaded`.
    pub(crate) modules: [(&'static str, &'static str); 4],
    /// The release of each kernel that ours could not be built for, and the reason.
    pub(crate) unbuilt: Vec<(String, String)>,
}

impl Stack {
    pub(crate) fn find() -> Self {
        let built_in = index(&running_release(), "modules.builtin");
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

    pub(crate) fn kind_of(&self, module: &str) -> &'static str {
        self.modules
            .iter()
            .find(|it| it.0 == module)
            .map_or("not loaded", |it| it.1)
    }

    pub(crate) fn to_json(&self) -> Value {
        self.modules.into_iter().collect()
    }
}

impl fmt::Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let managers = self
            .modules
            .map(|(module, kind)| format!("{module} {kind}"));
        write!(f, "stack: {}", managers.join(", "))
    }
}

fn running_release() -> String {
    fs::read_to_string("/proc/sys/kernel/osrelease")
        .unwrap_or_default()
        .trim()
        .into()
}

fn index(release: &str, file: &str) -> String {
    fs::read_to_string(format!("/lib/modules/{release}/{file}")).unwrap_or_default()
}

/// Returns the newest kernel in `/boot`, as boot loaders choose by default, or else the running
/// one; and whose `rdma_cm` that has.
pub(crate) fn next_boot() -> (String, &'static str) {
    let images = fs::read_dir("/boot").into_iter().flatten().flatten();
    let releases = images.filter_map(|it| {
        Some(
            it.file_name()
                .to_str()?
                .strip_prefix("vmlinuz-")?
                .to_owned(),
        )
    });
    let numbers = |it: &String| -> Vec<u64> {
        it.split(|it: char| !it.is_ascii_digit())
            .filter_map(|it| it.parse().ok())
            .collect()
    };
    let release = releases.max_by_key(numbers).unwrap_or_else(running_release);
    let modules = index(&release, "modules.dep") + &index(&release, "modules.builtin");
    let is_manager = |it: &&str| {
        it.split(':')
            .next()
            .is_some_and(|it| it.contains("/rdma_cm.ko"))
    };
    let kind = match modules.lines().find(is_manager) {
        Some(line) if line.contains("/rust_rdma.ko") || line.contains("infiniband/rust/") => "rust",
        Some(_) => "c",
        None => "not found",
    };
    (printable(release.as_bytes()), kind)
}

fn unbuilt() -> Vec<(String, String)> {
    let folders = fs::read_dir(BUILDS).into_iter().flatten().flatten();
    let row = |folder: fs::DirEntry| {
        let reason = fs::read(folder.path().join("reason")).ok()?;
        Some((
            printable(folder.file_name().as_encoded_bytes()),
            printable(reason.trim_ascii()),
        ))
    };
    let mut rows: Vec<_> = folders.filter_map(row).collect();
    rows.sort();
    rows
}
