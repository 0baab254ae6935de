# SPDX-License-Identifier: GPL-2.0
"""Compares two transcripts, allowing only for what Documentation/differences.rst lists."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

from .channel import Fields

PAGE = Path(__file__).parents[2] / "Documentation/differences.rst"

type Step = tuple[str, Fields]


@cache
def documented() -> dict[str, bool]:
    """Returns each label of the page, and whether it is marked as showing in the comparison."""
    entries = re.findall(r"^\S.* : ((?:ib|rdma|iw|ucma?)-\S+)( : parity)?$", PAGE.read_text(), re.MULTILINE)
    labels = {label: bool(mark) for label, mark in entries}
    assert len(labels) == len(entries), "a label is used twice"
    return labels


def because[T](label: str, value: T) -> T:
    """Marks something that the scenes avoid on account of a difference."""
    assert label in documented(), f"{PAGE.name} has no entry {label}"
    return value


def _fits(fields: Fields | None, wanted: Fields | None) -> bool:
    if fields is None or wanted is None:
        return fields is wanted
    return all(key in fields and (it(fields[key]) if callable(it) else it == fields[key]) for key, it in wanted.items())


@dataclass(frozen=True, eq=False)
class Allowance:
    """Lets the named fields of a step differ, if they have these values or pass these tests.

    `scene` is searched for in "test: title", and `step` must match the whole of the step's name.
    None stands for a step that does not happen on that side.
    """

    label: str
    scene: str
    step: str
    ours: Fields | None
    c: Fields | None

    def __post_init__(self) -> None:
        assert documented().get(self.label), f"{PAGE.name} has no entry {self.label} that is marked parity"

    def explains(self, scene: str, step: str, ours: Fields | None, c: Fields | None) -> set[str]:
        """Returns the keys that may differ."""
        if not (re.search(self.scene, scene) and re.fullmatch(self.step, step)):
            return set()
        if not (_fits(ours, self.ours) and _fits(c, self.c)):
            return set()
        named = {*(self.ours or ()), *(self.c or ())}
        # A call that fails has no other results, and a mask says which there are.
        one_sided = (ours or {}).keys() ^ (c or {}).keys()
        return named | one_sided if named & {"ret", "mask"} or ours is None or c is None else named


def _aligned(ours: list[Step], c: list[Step]) -> Iterator[tuple[str, Fields | None, Fields | None]]:
    names = [what for what, _ in ours], [what for what, _ in c]
    whole = [("equal", 0, len(ours), 0, len(c))]
    for verdict, i, j, k, m in whole if names[0] == names[1] else SequenceMatcher(None, *names, False).get_opcodes():
        if verdict == "equal":
            yield from ((what, mine, stock) for (what, mine), (_, stock) in zip(ours[i:j], c[k:m], strict=True))
        else:
            yield from ((what, mine, None) for what, mine in ours[i:j])
            yield from ((what, None, stock) for what, stock in c[k:m])


class Judge:
    def __init__(self, allowances: Sequence[Allowance]) -> None:
        self.allowances = allowances
        self.used: set[Allowance] = set()

    def unexplained(self, scene: str, ours: list[Step], c: list[Step]) -> Iterator[str]:
        """Describes each step that differs by more than is allowed."""
        for step, mine, stock in _aligned(ours, c) if ours != c else ():
            sides = mine or {}, stock or {}
            keys = {key for key in sides[0] | sides[1] if sides[0].get(key, ...) != sides[1].get(key, ...)}
            for allowance in self.allowances if keys else ():
                if explained := keys & allowance.explains(scene, step, mine, stock):
                    keys -= explained
                    self.used.add(allowance)
            if keys:
                shown = [it and {key: it[key] for key in it if key in keys} for it in (mine, stock)]
                yield f"{step}\n    ours: {shown[0]}\n    C:    {shown[1]}"

    def require_all_shown(self, prefix: str) -> None:
        stale = [it for it in self.allowances if it not in self.used]
        assert not stale, "no longer needed:\n" + "\n".join(map(str, stale))
        promised = {label for label, shows in documented().items() if shows and label.startswith(prefix)}
        unseen = promised - {it.label for it in self.used}
        assert not unseen, f"marked parity, but not seen: {sorted(unseen)}"
        print(f"# {len(promised)} documented differences have shown")
