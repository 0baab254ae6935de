# SPDX-License-Identifier: GPL-2.0
"""Reads the sizes of stack frames from the code of an x86-64 module."""

import lzma
import re
import subprocess
from pathlib import Path
from tempfile import NamedTemporaryFile

WORD = 8


def _disassemble(module: Path) -> str:
    with NamedTemporaryFile() as plain:
        plain.write(lzma.decompress(module.read_bytes()) if module.suffix == ".xz" else module.read_bytes())
        plain.flush()
        return subprocess.check_output(["objdump", "-dC", "--no-show-raw-insn", plain.name], text=True)


def _size(code: str) -> int:
    """Counts the return address, the saved registers and the locals."""
    saved = set(re.findall(r"\tpush +%(rbx|rbp|r1[2-5])$", code, re.MULTILINE))
    reserved = [int(it, 16) for it in re.findall(r"\tsub +\$(0x\w{1,8}),%rsp", code)]
    # Adding -128 takes fewer bytes than subtracting 128.
    if "$0xffffffffffffff80,%rsp" in code:
        reserved.append(128)
    return WORD * (1 + len(saved)) + max(reserved, default=0)


def of_module(module: Path) -> list[tuple[int, str]]:
    """Returns the bytes and the name of each function."""
    pieces = re.split(r"^[0-9a-f]+ <(.*)>:$", _disassemble(module), flags=re.MULTILINE)
    return [(_size(code), name) for name, code in zip(pieces[1::2], pieces[2::2], strict=True)]
