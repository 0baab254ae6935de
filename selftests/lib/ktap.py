# SPDX-License-Identifier: GPL-2.0
"""Runs the test functions of a suite and reports in KTAP."""

import io
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from .system import SOAK, loaded_managers

sys.path.append("/src/.build/kselftest")
import ksft  # type: ignore[import-not-found]

type Fixture = Callable[[], AbstractContextManager[tuple[Any, ...]]]


def equal(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"\n     got: {actual!r}\nexpected: {expected!r}")


def includes(actual: Mapping[str, object], **expected: object) -> None:
    equal({key: actual.get(key) for key in expected}, expected)


_SOAK_ONLY: set[object] = set()


def soak_only[T](test: T) -> T:
    """Marks a test that runs only in a soak, or when it is named."""
    _SOAK_ONLY.add(test)
    return test


def selected(suite: Mapping[str, Any]) -> list[str]:
    """Returns the cases that the command line names, or else all."""
    cases = {name.removeprefix("test_"): it for name, it in suite.items() if name.startswith("test_")}
    for name in sys.argv[1:]:
        if name not in cases:
            sys.exit(f"error: there is no case '{name}'; there are: {' '.join(cases)}")
    return sys.argv[1:] or [name for name, it in cases.items() if SOAK or it not in _SOAK_ONLY]


def plan(count: int) -> None:
    # What a guest has printed must get out though its kernel hangs.
    assert isinstance(sys.stdout, io.TextIOWrapper)
    sys.stdout.reconfigure(line_buffering=True)
    ksft.print_header()
    ksft.set_plan(count)


def main(suite: Mapping[str, Any], fixture: Fixture = lambda: nullcontext(()), cm: str | None = "rust") -> None:
    """Runs each test_* function, or those named on the command line.

    A test's arguments come from a fresh `fixture`. It fails unless every loaded manager is `cm`.
    """
    names = selected(suite)
    plan(len(names))
    for name in names:
        started, passed = time.monotonic(), True
        try:
            if cm:
                equal(set(loaded_managers().values()), {cm})
            with fixture() as arguments:
                suite[f"test_{name}"](*arguments)
        except Exception:
            passed = False
            for line in traceback.format_exc().splitlines():
                ksft.print_msg(line)
        ksft.test_result(passed, f"{name} # time={time.monotonic() - started:.1f}s")
    ksft.finished()
