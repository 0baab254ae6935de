# SPDX-License-Identifier: GPL-2.0
"""The ucm structures and numbers of selftests/ucm/abi.txt. As a program, it restates them in C."""

import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

type Fields = dict[str, Any]


class Field(NamedTuple):
    offset: int
    size: int
    kind: str
    order: Literal["big", "little"]


SIZES: dict[str, int] = {}
LAYOUTS: dict[str, dict[str, Field]] = {}
CONSTANTS: dict[str, int] = {}


def _field(offset: str, kind: str) -> Field:
    if kind in SIZES:
        return Field(int(offset), SIZES[kind], kind, "little")
    if kind.startswith("u8["):
        return Field(int(offset), int(kind[3:-1]), "bytes", "little")
    return Field(int(offset), int(kind.lstrip("ube")) // 8, "int", "big" if kind[0] == "b" else "little")


def _load() -> None:
    text = (Path(__file__).parent.parent / "ucm/abi.txt").read_text()
    CONSTANTS.update((name, int(value, 0)) for name, value in re.findall(r"^(\w+) = (\w+)$", text, re.M))
    for name, size, body in re.findall(r"^struct (\w+) (\d+)\n((?:\t.*\n)+)", text, re.M):
        words = (word.split(":") for word in body.split())
        LAYOUTS[name] = {field: _field(offset, kind) for offset, field, kind in words}
        SIZES[name] = int(size)


_load()


def pack(struct: str, fields: Fields) -> bytes:
    """Fields that are not given are zero, and an array takes as much as fits."""
    whole = bytearray(SIZES[struct])
    for name, value in fields.items():
        offset, size, _, order = field = LAYOUTS[struct][name]
        if isinstance(value, int):
            value = value.to_bytes(size, order)
        elif isinstance(value, dict):
            value = pack(field.kind, value)
        whole[offset : offset + min(size, len(value))] = value[:size]
    return bytes(whole)


def unpack(struct: str, whole: bytes) -> Fields:
    """Returns the fields that are not zero, so that comparing them covers every byte."""
    fields: Fields = {}
    for name, (offset, size, kind, order) in LAYOUTS[struct].items():
        raw = whole[offset : offset + size]
        if any(raw):
            fields[name] = (
                int.from_bytes(raw, order) if kind == "int" else raw if kind == "bytes" else unpack(kind, raw)
            )
    return fields


def c_facts() -> list[str]:
    facts = [f"{name} == {value}ULL" for name, value in CONSTANTS.items()]
    for struct, fields in LAYOUTS.items():
        assert sum(field.size for field in fields.values()) == SIZES[struct], f"{struct} has padding"
        facts.append(f"sizeof(struct {struct}) == {SIZES[struct]}")
        for name, field in fields.items():
            facts.append(f"__builtin_offsetof(struct {struct}, {name}) == {field.offset}")
            facts.append(f"sizeof(((struct {struct} *)0)->{name}) == {field.size}")
    for member in ("req", "rep", "rej", "mra", "lap", "apr", "sidr_req", "sidr_rep"):
        size = SIZES[f"ib_ucm_{member}_event_resp"]
        facts.append(f"sizeof(((struct ib_ucm_event_resp *)0)->u.{member}_resp) == {size}")
    return [*facts, "sizeof(((struct ib_ucm_event_resp *)0)->u.send_status) == 4"]


if __name__ == "__main__":
    print("#include <rdma/ib_user_cm.h>\n#include <rdma/ib_user_cm_ioctl.h>")
    for fact in c_facts():
        print(f'static_assert({fact}, "");')
