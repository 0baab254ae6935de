# SPDX-License-Identifier: GPL-2.0
"""Runs the rdma-cm tool."""

import json

from .channel import Fields
from .system import sh, wait_until


def report(arguments: str = "", prefix: str = "") -> Fields:
    return dict(json.loads(sh(f"{prefix} rdma-cm --json {arguments}")))


def rows(section: str, prefix: str = "", **fields: object) -> list[Fields]:
    """Returns the rows that have these fields."""
    return [row for row in report(section, prefix)[section] if fields.items() <= row.items()]


def row(section: str, **fields: object) -> Fields:
    """Waits for a row with these fields, and returns the last."""
    try:
        return wait_until(lambda: rows(section, "", **fields), f"{fields} in {section}")[-1]
    except TimeoutError as error:
        error.add_note(sh(f"rdma-cm {section}"))
        raise
