#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Writes this tree as the series of patches that series.toml describes."""

import argparse
import os
import re
import subprocess
import tempfile
import tomllib
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parents[3]
SERIES = tomllib.loads(Path(__file__).with_name("series.toml").read_text())
# Whoever sends the series takes it over, and signs it off.
AUTHOR = {"NAME": "rust-rdma-cm", "EMAIL": "root@localhost"}
MODULE = re.compile(r'(?:#\[path = "(.*)"\]\n)?(?:pub )?mod (\w+);\n')
UNFINISHED = (
    "// The modules that are yet to come use the rest.\n#![allow(dead_code, unused_imports, unused_macros)]\n\n"
)


def matching(patterns: list[str]) -> set[Path]:
    """Returns the project's files that the patterns name, with all that is in a named folder."""
    files: set[Path] = set()
    for pattern in patterns:
        found = {file for it in PROJECT.glob(pattern) for file in (it, *it.rglob("*")) if file.is_file()}
        files |= {it.relative_to(PROJECT) for it in found}
    return files


def place_of(file: Path) -> Path:
    folder = next(it for it in file.parents if str(it) in SERIES["places"])
    return Path(SERIES["places"][str(folder)], file.relative_to(folder))


def with_modules_among(root: Path, added: set[Path]) -> str:
    """Returns the root of a crate, without the modules that later patches add, or its fields of their types."""

    def if_added(module: re.Match[str]) -> str:
        names = [module[1]] if module[1] else [f"{module[2]}.rs", f"{module[2]}/mod.rs"]
        return module[0] if any(Path(os.path.normpath(root.parent / it)) in added for it in names) else ""

    whole = (PROJECT / root).read_text()
    text = MODULE.sub(if_added, whole)
    for name in {it[2] for it in MODULE.finditer(whole) if not if_added(it)}:
        text = re.sub(rf"(?m)^ +\w+: {name}::.*\n", "", text)
    first = MODULE.search(text)
    return text if text == whole or not first else text[: first.start()] + UNFINISHED + text[first.start() :]


def with_pages_among(page: Path, added: set[Path]) -> str:
    """Returns a page of the manual, without its links to those that stay behind."""
    missing = "|".join(it.stem for it in matching(["Documentation/*.rst"]) - added)
    text = re.sub(rf"(?m)^   ({missing})\n", "", (PROJECT / page).read_text())
    text = re.sub(r"(?m)^\.\. toctree::\n(   :.*\n)*\n(?!   )\n?", "", text)
    return re.sub(rf":doc:`(?:[^`<]*<)?({missing})>?`", r"rust-rdma-cm's ``\1.rst``", text)


class Tree:
    """A repository with only those files of the kernel that the series touches."""

    def __init__(self, top: Path, linux: Path) -> None:
        self.top = top
        self.added: set[Path] = set()
        self.git("init", "-q")
        for name in {edit["file"] for patch in SERIES["patch"] for edit in patch.get("edit", [])}:
            if (linux / name).exists():
                self.write(Path(name), (linux / name).read_text())
        self.commit("Linux")

    def git(self, *arguments: str | Path) -> None:
        names = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in AUTHOR.items()}
        subprocess.run(["git", *arguments], cwd=self.top, env=os.environ | names, check=True)

    def write(self, name: Path, text: str) -> None:
        (self.top / name).parent.mkdir(parents=True, exist_ok=True)
        (self.top / name).write_text(text)

    def commit(self, message: str) -> None:
        self.git("add", "-f", ".")
        self.git("commit", "-q", "-m", message)

    def edit(self, file: str, add: str = "", after: str | None = None, old: str | None = None) -> None:
        """Puts `add` behind the text `after`, in place of the text `old`, or else at the end."""
        text = (self.top / file).read_text() if (self.top / file).exists() else ""
        anchor = after or old
        if anchor and text.count(anchor) != 1:
            raise SystemExit(f"error: {file} has {anchor!r} {text.count(anchor)} times, and not once")
        self.write(Path(file), text.replace(anchor, (after or "") + add) if anchor else text + add)

    def apply(self, patch: dict[str, Any]) -> None:
        self.added |= matching(patch["files"])
        for file in self.added:
            amend = with_modules_among if file.name == "lib.rs" else with_pages_among if file.suffix == ".rst" else None
            self.write(place_of(file), amend(file, self.added) if amend else (PROJECT / file).read_text())
        for edit in patch.get("edit", []):
            self.edit(**edit)
        self.commit(f"{patch['subject']}\n\n{patch['message']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("linux", type=Path, help="the kernel's source")
    parser.add_argument("out", type=Path, help="the folder to write to")
    arguments = parser.parse_args()
    taken = matching([pattern for patch in SERIES["patch"] for pattern in patch["files"]])
    if forgotten := matching(list(SERIES["places"])) - taken - matching(SERIES["stays"]):
        raise SystemExit(f"error: series.toml has no place for {' '.join(sorted(map(str, forgotten)))}")
    with tempfile.TemporaryDirectory() as scratch:
        tree = Tree(Path(scratch), arguments.linux)
        for patch in SERIES["patch"]:
            tree.apply(patch)
        cover = Path(scratch, "cover")
        cover.write_text(SERIES["cover"])
        for old in arguments.out.glob("*.patch"):
            old.unlink()
        options = ["--cover-letter", "--cover-from-description=subject", f"--description-file={cover}"]
        options += ["--zero-commit", "--no-signature", "--no-renames", "-q"]
        tree.git("format-patch", *options, "-o", arguments.out.resolve(), f"-{len(SERIES['patch'])}")


if __name__ == "__main__":
    main()
