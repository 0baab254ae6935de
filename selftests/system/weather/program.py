# SPDX-License-Identifier: GPL-2.0
"""Which scenes are played. On the host, it prints how many guests those of the environment need, and their names."""

import os
import sys

from lib.system import SOAK

from . import cases, scenes
from .scenes import Scene

NAMED = {it.name: it for it in (cases.FULL if SOAK else cases.SHORT)}


def find(name: str) -> Scene | None:
    return scenes.drawn(choice) if (choice := scenes.parse(name)) else NAMED.get(name)


def select(words: list[str], seed: int) -> list[str]:
    """A word is a whole name, or values of factors, joined by "+", that pick from the usual scenes."""
    missing = scenes.every_pair().difference(*map(scenes.pairs, scenes.covering(seed)))
    assert not missing, f"no scene of the soak has {missing}"
    usual = [*NAMED, *map("-".join, scenes.covering(seed) if SOAK else scenes.sample(seed))]
    found = []
    for word in words:
        matches = [word] if find(word) else [it for it in usual if set(word.split("+")) <= set(it.split("-"))]
        if not matches:
            sys.exit(f"error: no scene matches '{word}'; there are:\n" + "\n".join(usual))
        found += matches
    return list(dict.fromkeys(found)) or usual


if __name__ == "__main__":
    names = select(os.environ.get("SCENES", "").split(), int(os.environ.get("SEED") or 1))
    print(2 if any(find(name).c_end for name in names) else 1, *names)
