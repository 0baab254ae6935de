# SPDX-License-Identifier: GPL-2.0
"""What a scene is, and those that are drawn from the factors."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations, product

from .blows import BLOWS, HOST_SURVIVES, SPELLS

ENDS = ("client", "server")
# The name of a method of Stage, and its arguments.
type Step = tuple[str, *tuple[object, ...]]


@dataclass(frozen=True)
class Scene:
    name: str
    script: tuple[Step, ...]
    ids: int = 1
    ipv6: bool = False
    qps: bool = False
    backlog: int = 1024
    # The end that stays on the C stack when ours is tried.
    c_end: str | None = None
    # Whether it comes to its end on the C stack without a timeout.
    prompt: bool = False
    # Whether it needs all the CPU, or would starve every other scene on the C stack.
    alone: bool = False
    # Whether some requests wait for the window at the blow, and only those that were resent have had an MRA.
    partly_acknowledged: bool = False
    # Whether the bystander calls and is called.
    watched: bool = True
    # What ours must do, whatever C does: the ends at which every id ends well, ...
    unharmed: tuple[str, ...] = ()
    # ... and the most that it may resend of a kind of message, in so many seconds from the first blow.
    most_resends: Mapping[str, int] = field(default_factory=dict)
    seconds: float = 1

    @property
    def blows(self) -> set[tuple[object, object]]:
        """Each end that is struck, and by what."""
        return {step[1:3] for step in self.script if step[0] == "strike"}

    @property
    def surviving(self) -> list[str]:
        """The ends whose hosts must serve the bystander throughout."""
        ends = ENDS if self.watched else ()
        return [end for end in ends if all(blow in HOST_SURVIVES for struck, blow in self.blows if struck == end)]


FACTORS = {
    "state": ("resolving", "connecting", "accepted", "established", "disconnecting", "destroyed"),
    "ids": ("1", "200"),
    "end": ENDS,
    "blow": tuple(BLOWS),
    "length": ("passing", "lasting", "once"),
    "family": ("ipv4", "ipv6"),
    "stacks": ("ours", "c_client", "c_server"),
}
# A value of each factor, in that order.
type Choice = tuple[str, ...]


def choices(**fixed: str) -> Iterator[Choice]:
    """Yields all that make sense: only a spell has a length."""
    for choice in product(*([fixed[name]] if name in fixed else values for name, values in FACTORS.items())):
        if (BLOWS[choice[3]] in SPELLS) != (choice[4] == "once"):
            yield choice


def drawn(choice: Choice) -> Scene:
    state, ids, end, blow, length, family, stacks = choice
    script: list[Step] = [("reach", state), ("strike", end, blow), ("carry_on",)]
    script += [("spell", length)] * (length != "once") + [("clear",)]
    script += [("aftermath",) if length == "lasting" else ("settle",)]
    harmless = blow == "slow" or (length == "passing" and blow in ("stopped", "silent"))
    return Scene(
        "-".join(choice),
        tuple(script),
        ids=int(ids),
        ipv6=family == "ipv6",
        c_end=None if stacks == "ours" else stacks.removeprefix("c_"),
        prompt=blow in ("slow", "killed") or (blow, length) == ("stopped", "passing"),
        partly_acknowledged=state == "connecting" and ids != "1",
        unharmed=ENDS if harmless else (),
    )


def parse(name: str) -> Choice | None:
    choice = tuple(name.split("-"))
    known = len(choice) == len(FACTORS) and all(
        it in values for it, values in zip(choice, FACTORS.values(), strict=True)
    )
    return choice if known and any(choices(**dict(zip(FACTORS, choice, strict=True)))) else None


def pairs(choice: Choice) -> set[tuple[str, str]]:
    """No two factors have a value in common, so the values say which they are."""
    return set(combinations(choice, 2))


def every_pair() -> set[tuple[str, str]]:
    """All that some scene can have."""
    found = {pair for two in combinations(FACTORS.values(), 2) for pair in product(*two)}
    for blow, length in product(BLOWS, FACTORS["length"]):
        if not any(choices(blow=blow, length=length)):
            found.remove((blow, length))
    return found


@cache
def covering(seed: int) -> list[Choice]:
    """Returns choices that have every pair: the best for each state and blow, and then for each pair that is left."""
    dice, missing, chosen = random.Random(seed), every_pair(), []
    factor_of = {value: name for name, values in FACTORS.items() for value in values}
    largest = list(product(FACTORS["state"], FACTORS["blow"]))
    dice.shuffle(largest)
    for pair in largest + sorted(missing):
        if pair in missing:
            candidates = list(choices(**{factor_of[value]: value for value in pair}))
            dice.shuffle(candidates)
            chosen.append(max(candidates, key=lambda it: len(pairs(it) & missing)))
            missing -= pairs(chosen[-1])
    return chosen


def sample(seed: int) -> list[Choice]:
    """Returns one of those choices for each blow. An end on C, whose timeouts are fixed, must wait for none."""
    fit = [it for it in covering(seed) if drawn(it).prompt or not drawn(it).c_end]
    return list({choice[3]: choice for choice in fit}.values())
