# SPDX-License-Identifier: GPL-2.0
"""The device file of a scriptable consumer: commands go in, results and events come out."""

import os
import select
from collections import defaultdict, deque
from enum import IntEnum
from typing import Any, Self

from .system import PATIENCE

type Fields = dict[str, Any]


def _parse(words: list[str]) -> Fields:
    fields: Fields = {}
    for key, value in (word.split("=") for word in words):
        fields[key] = bytes.fromhex(value[1:]) if value[0] == "x" else int(value)
    if "data" in fields:
        fields["data"] = fields["data"].rstrip(b"\0")
    return fields


class Channel:
    """Closing it destroys its ids."""

    patience = PATIENCE

    def __init__(self, module: str) -> None:
        self.fd = os.open(f"/dev/{module}", os.O_RDWR)
        self.partial = ""
        self.result: Fields | None = None
        # A request is filed under its listener; under 0 if that is a shared one.
        self.events: defaultdict[int, deque[Fields]] = defaultdict(deque)
        self.others: defaultdict[str, list[Fields]] = defaultdict(list)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)

    def read(self, timeout: float) -> bool:
        if not select.select([self.fd], [], [], timeout)[0]:
            return False
        *lines, self.partial = (self.partial + os.read(self.fd, 1 << 16).decode()).split("\n")
        for kind, *words in map(str.split, lines):
            self.file(kind, _parse(words))
        return True

    def file(self, kind: str, fields: Fields) -> None:
        if kind == "result":
            self.result = fields
        elif kind == "event":
            self.events[fields.get("listener", fields["id"])].append(fields)
        else:
            self.others[kind].append(fields)

    def attempt(self, command: str, **args: Any) -> Fields:
        """Returns the result of a command, with its return value as "ret"."""
        words = [f"{key}={'x' + value.hex() if isinstance(value, bytes) else value}" for key, value in args.items()]
        self.result = None
        os.write(self.fd, " ".join([command, *words]).encode())
        while self.result is None:
            self.read(self.patience)
        return self.result

    def call(self, command: str, **args: Any) -> Fields:
        result = self.attempt(command, **args)
        assert result["ret"] == 0, f"{command}: {os.strerror(-result['ret'])}"
        return result


class Handle[C: Channel]:
    """One id of a consumer."""

    kinds: type[IntEnum]

    def __init__(self, probe: C, index: int) -> None:
        self.probe = probe
        self.index = index

    def call(self, command: str, **args: Any) -> Fields:
        return self.probe.call(command, id=self.index, **args)

    def errno(self, command: str, **args: Any) -> int:
        return -int(self.probe.attempt(command, id=self.index, **args)["ret"])

    def next_event(self) -> Fields:
        queue = self.probe.events[self.index]
        while not queue:
            if not self.probe.read(self.probe.patience):
                raise TimeoutError("no event came")
        return queue.popleft()

    def expect(self, kind: IntEnum) -> Fields:
        """Returns the next event, which must be of this kind."""
        event = self.next_event()
        assert event["type"] == kind, f"expected {kind.name}, got {self.kinds(event['type']).name}: {event}"
        return event

    def pending(self, wait: float = 0.2) -> list[IntEnum]:
        """Returns the events that have come, or do so shortly, and were not expected yet."""
        while self.probe.read(wait):
            pass
        return [self.kinds(event["type"]) for event in self.probe.events[self.index]]
