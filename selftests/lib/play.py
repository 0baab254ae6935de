# SPDX-License-Identifier: GPL-2.0
"""Plays the same scenes on the C managers and on ours, and compares all that they write down.

A test takes a `stage`, and plays each scene in a block of `with stage(name) as play`.
"""

import os
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from . import exports, ktap
from .differences import Allowance, Judge, Step, because
from .system import loaded_managers, stock

# The ports from here on are picked at random.
EPHEMERAL = 32768
MOST_SHOWN = 20

type Test = Callable[[Callable[..., AbstractContextManager[Any]]], None]


class Recorder:
    """Writes down one scene. Only numbers that the kernel picks at random may be left out."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.cases: set[exports.Case] = set()

    def note(self, what: str, value: object) -> None:
        self.steps.append((what, {"value": value}))

    def transcript(self) -> list[Step]:
        """Is called once, at the end of the scene."""
        return self.steps


@cache
def _load_average() -> int:
    return os.open("/proc/loadavg", os.O_RDONLY)


def idle() -> None:
    """Returns once no other task can run, and so a call has had all its immediate effects."""
    while b" 1/" not in os.pread(_load_average(), 64, 0):
        time.sleep(0.001)


def over_our(module: str, label: str) -> Callable[[Test], Test]:
    """Keeps one of our managers in a test's reference, because of a difference that its twin has."""

    def mark(test: Test) -> Test:
        vars(test)["kept"] = because(label, module)
        return test

    return mark


@dataclass
class Comparison:
    """What one suite compares."""

    # What the labels of its differences start with.
    prefix: str
    # The modules on top of the managers, in the order of unloading.
    users: str
    # Is given the keywords that `stage` is.
    recorder: Callable[..., AbstractContextManager[Recorder]]
    allowances: Sequence[Allowance]
    # Checks that the scenes have made all the calls that there are.
    require_covered: Callable[[set[exports.Case]], None]
    # The modules that stay ours in the reference.
    kept: Sequence[str] = ()
    cases: set[exports.Case] = field(default_factory=set)

    def record(self, test: Test) -> dict[str, list[Step]]:
        scenes: dict[str, list[Step]] = {}

        @contextmanager
        def stage(*name: object, **options: Any) -> Iterator[Recorder]:
            title = ", ".join(map(str, (*options.values(), *name)))
            assert title not in scenes, (title, scenes[title][-1:])
            with self.recorder(**options) as play:
                failure = []
                try:
                    yield play
                except Exception:
                    failure = [("failure", {"trace": traceback.format_exc()})]
                scenes[title] = play.transcript() + failure
                self.cases |= play.cases

        test(stage)
        return scenes

    def record_reference(self, tests: Mapping[str, Test]) -> dict[str, dict[str, list[Step]]]:
        groups: defaultdict[str | None, list[str]] = defaultdict(list)
        for name, test in tests.items():
            groups[vars(test).get("kept")].append(name)
        reference: dict[str, dict[str, list[Step]]] = {}
        for kept, names in groups.items():
            with stock(*loaded_managers().keys() - {kept, *self.kept}, users=self.users):
                reference |= {name: self.record(tests[name]) for name in names}
        return reference

    def compare(self, judge: Judge, name: str, test: Test, theirs: dict[str, list[Step]]) -> None:
        ours = self.record(test)
        # Many scenes share their first steps, and so their differences.
        complaints: defaultdict[str, list[str]] = defaultdict(list)
        for side, scenes in (("C", theirs), ("ours", ours)):
            for title, steps in scenes.items():
                if steps and steps[-1][0] == "failure":
                    complaints[f"failed on {side}:\n{steps[-1][1]['trace']}"].append(title)
        for title in ours | theirs:
            if title not in ours or title not in theirs:
                complaints[f"played only on {'ours' if title in ours else 'C'}"].append(title)
                continue
            for complaint in judge.unexplained(f"{name}: {title}", ours[title], theirs[title]):
                complaints[complaint].append(title)
        for complaint, titles in list(complaints.items())[:MOST_SHOWN]:
            for line in f"[{titles[0]}] and {len(titles) - 1} more: {complaint}".splitlines():
                print(f"# {line}"[:600])
        assert not complaints, f"{len(complaints)} differences"
        print(f"# {len(ours)} scenes, {sum(map(len, ours.values()))} steps")

    def main(self, suite: Mapping[str, Any], further: Mapping[str, Callable[[], None]] | None = None) -> None:
        """Runs the tests; if all of them, then also checks what they have covered.

        The `further` tests compare nothing.
        """
        # With one CPU it can be told when all is done. With this priority no handler runs in the
        # middle of a call, which the C rdma_resolve_route does not survive if that destroys the id.
        Path("/sys/devices/system/cpu/cpu1/online").write_text("0")
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
        names = ktap.selected({**suite, **(further or {})})
        tests = {name: suite[f"test_{name}"] for name in names if f"test_{name}" in suite}
        started = time.monotonic()
        reference = self.record_reference(tests)
        print(f"# the C modules took {time.monotonic() - started:.0f}s")
        judge = Judge(self.allowances)
        checks = {name: partial(self.compare, judge, name, test, reference[name]) for name, test in tests.items()}
        checks["documented_differences_show"] = partial(judge.require_all_shown, self.prefix)
        checks["exports_are_covered"] = partial(self.require_covered, self.cases)
        ktap.main({f"test_{name}": check for name, check in checks.items()} | dict(further or {}))
