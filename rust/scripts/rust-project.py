#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Writes rust-project.json: the kernel's crates, as its own target describes them, and ours on top."""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

TOP = Path(__file__).resolve().parents[2]
# What Kbuild gives every crate, beside core.
KERNEL_CRATES = ["kernel", "pin_init", "zerocopy", "zerocopy_derive"]

type Crate = dict[str, Any]


def ours(build: Path, cfg: list[str]) -> list[Crate]:
    """Returns the crates of this tree, each after those that it uses. `deps` has names for now."""
    roots = {
        "rust/bindings/lib.rs": ("rdma_bindings", []),
        "rust/proto/lib.rs": ("rdma_proto", []),
        "rust/rdma/lib.rs": ("rdma", ["rdma_bindings", "rdma_proto"]),
        "selftests/modules/hca/soft_hca.rs": ("soft_hca", []),
    }
    users = [it / f"{it.name}.rs" for it in TOP.glob("rust/drivers/*/")]
    users += [*TOP.glob("samples/**/rust_*.rs"), *TOP.glob("selftests/modules/ulp/*_probe.rs")]
    roots |= {str(it): (it.stem, ["rdma"]) for it in sorted(users)}
    environment = {
        "RUST_MODFILE": "rust-analyzer",
        "RDMA_BINDINGS": str(build / "rust/bindings"),
        "HCA_BINDINGS": str(build / "selftests/modules/hca/generated.rs"),
    }
    # Without this, it would not follow a #[path] or an include! out of a crate's directory.
    source = {"include_dirs": [str(it) for it in (TOP / "rust", TOP / "samples", TOP / "selftests", build)]}
    return [
        {
            "display_name": name,
            "root_module": str(TOP / root),
            "deps": KERNEL_CRATES + uses,
            "cfg": [*cfg, "MODULE"],
            "edition": "2021",
            "env": environment,
            "is_workspace_member": True,
            "source": source | {"exclude_dirs": []},
        }
        for root, (name, uses) in roots.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kdir", help="a built kernel")
    parser.add_argument("build", type=Path, help="where our modules have been built for it")
    parser.add_argument("--map", nargs=2, action="append", default=[], help="a directory, and the editor's name for it")
    parser.add_argument("--sysroot", help="where the editor finds rustc and the server for macros")
    arguments = parser.parse_args()

    build = arguments.build.resolve()
    # The kernel would add what it takes for crates below M, and there is none below this.
    subprocess.run(
        ["make", "-s", "-C", arguments.kdir, f"M={TOP}/include", f"MO={build}/ra", "rust-analyzer"], check=True
    )
    project = json.loads((build / "ra/rust-project.json").read_text())
    project["sysroot"] = arguments.sysroot or project["sysroot"]
    crates: list[Crate] = project["crates"]
    index = {it["display_name"]: number for number, it in enumerate(crates)}
    # rust-analyzer finds the methods of bool and the like only in a standard library that it has loaded itself.
    library = Path(crates[index["core"]]["root_module"]).parents[2]
    project["sysroot_src"] = str(library)
    project["sysroot_project"] = {"crates": [it.copy() for it in crates if (library / it["display_name"]).exists()]}
    for crate in crates:
        crate["is_workspace_member"] = False
        crate["deps"] = [it for it in crate["deps"] if not (library / it["name"]).exists()]
    for crate in ours(build, crates[index["kernel"]]["cfg"]):
        crate["deps"] = [{"crate": index[name], "name": name} for name in crate["deps"]]
        index[crate["display_name"]] = len(crates)
        crates.append(crate)

    text = json.dumps(project, indent=1)
    for old, new in arguments.map:
        for end in '/"':
            text = text.replace(f'"{old}{end}', f'"\0{json.dumps(new)[1:-1]}{end}')
    # The mark has kept a new name from being taken for an old one.
    (TOP / "rust-project.json").write_text(text.replace("\0", "") + "\n")


if __name__ == "__main__":
    main()
