# SPDX-License-Identifier: GPL-2.0
"""Runs the test functions of a suite and reports in KTAP."""

import sys
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from .system import SOAK, loaded_managers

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
    tests = (name for name, it in suite.items() if name.startswith("test_") and (SOAK or it not in _SOAK_ONLY))
    return sys.argv[1:] or [name.removeprefix("test_") for name in tests]


def main(suite: Mapping[str, Any], fixture: Fixture = lambda: nullcontext(()), cm: str | None = "rust") -> None:
    """Runs each test_* function, or those named on the command line.

    A test's arguments come from a fresh `fixture`. It fails unless every loaded manager is `cm`.
    """
    names = selected(suite)
    print(f"KTAP version 1\n1..{len(names)}", flush=True)
    failed = False
    for number, name in enumerate(names, 1):
        test = suite[f"test_{name}"]
        started = time.monotonic()
        verdict = "ok"
        try:
            if cm:
                equal(set(loaded_managers().values()), {cm})
            with fixture() as arguments:
                test(*arguments)
        except Exception:
            failed, verdict = True, "not ok"
            for line in traceback.format_exc().splitlines():
                print(f"# {line}")
        print(f"{verdict} {number} {name} # time={time.monotonic() - started:.1f}s", flush=True)
    sys.exit(failed)
