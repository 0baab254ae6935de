# SPDX-License-Identifier: GPL-2.0
"""Prints tables that are also reStructuredText."""

from collections.abc import Iterable, Sequence


def show(head: Sequence[str], body: Iterable[Sequence[str]]) -> None:
    rows = list(body)
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    rule = ["=" * width for width in widths]
    for row in (rule, head, rule, *rows, rule):
        print(" ".join(map(str.ljust, row, widths)).rstrip())
    print()
