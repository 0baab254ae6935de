# SPDX-License-Identifier: GPL-2.0
"""Runs the same scenes on the C rdma_cm and on ours, and compares all that a consumer can see."""

import os
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

from . import ktap
from .channel import Fields
from .rdma import AF_IB, Event, RdmaProbe, port_of, port_offset
from .system import stock

EPHEMERAL = 32768
ADDRESSES = ("src", "dst", "iw_src", "iw_dst")

type Step = tuple[str, Fields]
type Stage = Callable[..., AbstractContextManager["Play"]]


class Play(RdmaProbe):
    """Writes down each result and event. A call returns only once the guest is idle again."""

    patience = 10.0

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.told: defaultdict[int, list[Fields]] = defaultdict(list)
        self.aliases: dict[tuple[str, int], str] = {}
        # The ids whose routes are not there when the call returns.
        self.slow_routes: set[int] = set()
        self.psns: dict[int, str] = {}

    def attempt(self, command: str, **args: Any) -> Fields:
        result = super().attempt(command, settle=1, **args)
        self.steps.append((f"{command} on id {args.get('id')}", result))
        if command == "create_qp" and not result["ret"]:
            self.aliases["qp", result["qp_num"]] = "a real QP"
        if command == "resolve_addr" and args["dst"][0] == AF_IB:
            self.slow_routes.add(args["id"])
        if command in ("resolve_route", "set_ib_path") and not result["ret"] and args["id"] not in self.slow_routes:
            self.attempt("show", id=args["id"])
        return result

    def file(self, kind: str, fields: Fields) -> None:
        super().file(kind, fields)
        if kind == "event":
            self.told[fields["id"]].append(fields)

    def note(self, what: str, value: object) -> None:
        self.steps.append((what, {"value": value}))

    def settle(self) -> None:
        super().attempt("nothing", settle=1)

    def transcript(self) -> list[Step]:
        """Events are in order for each id, but not among ids."""
        self.settle()
        for _, fields in self.steps:
            if fields.get("dst"):
                hashed = (port_of(fields["src"]) * 31 + port_of(fields["dst"])) & 0xFFFFF
                self.aliases["flow", hashed] = "hash of the ports"
        events = [step for index in sorted(self.told) for step in self._events_of(index)]
        return [(what, self._anonymous(fields)) for what, fields in self.steps + events]

    def _events_of(self, index: int) -> Iterator[Step]:
        first = self.told[index][0]
        # Only the IB protocol tells a passive end of a QP number.
        passive_on_ib = first["type"] == Event.CONNECT_REQUEST and first["qp_num"]
        for event in self.told[index]:
            if passive_on_ib and event["type"] == Event.ESTABLISHED:
                # A deliberate difference: the C module has zeros here.
                event = event | {"initiator_depth": None, "responder_resources": None}
            yield f"{Event(event['type']).name} on id {index}", event

    def _anonymous(self, fields: Fields) -> Fields:
        """Names the numbers that the kernel picks at random."""
        result = dict(fields)
        if "hoplimit" in fields and not any(fields["dst_dev_addr"]):
            # In the C module, a query that is still under way shows here.
            del result["hoplimit"]
        for key, value in fields.items():
            if key in ADDRESSES and port_of(value) >= EPHEMERAL:
                at = port_offset(value)
                result[key] = f"{value[:at].hex()} ephemeral {value[at + 2 :].hex()}"
            elif key.endswith(("qp_num", "qpn")):
                result[key] = self.aliases.get(("qp", value), value)
            elif key.endswith("flow_label"):
                result[key] = self.aliases.get(("flow", value), value)
            elif key.endswith("psn") and value:
                result[key] = self.psns.setdefault(value, f"PSN {len(self.psns)}")
        return result


def _record(test: Callable[[Stage], None]) -> dict[str, list[Step]]:
    scenes: dict[str, list[Step]] = {}

    @contextmanager
    def stage(*name: object) -> Iterator[Play]:
        title = ", ".join(map(str, name))
        assert title not in scenes, title
        with Play() as play:
            try:
                play.settle()
                yield play
            except Exception:
                play.note("failure", traceback.format_exc())
            scenes[title] = play.transcript()

    test(stage)
    return scenes


def _compare(test: Callable[[Stage], None], theirs: dict[str, list[Step]]) -> None:
    ours = _record(test)
    for module, scenes in (("C", theirs), ("ours", ours)):
        for title, steps in scenes.items():
            for what, fields in steps:
                assert what != "failure", f"{title}, on {module}:\n{fields['value']}"
    differing = [title for title in theirs if title in ours and ours[title] != theirs[title]]
    for title in differing[:12]:
        nothing: Step = ("nothing", {})
        pairs = enumerate(zip_longest(ours[title], theirs[title], fillvalue=nothing))
        for number, (mine, stock_step) in [(number, pair) for number, pair in pairs if pair[0] != pair[1]][:2]:
            print(f"# {title}, step {number}:")
            for module, (what, fields), (_, other) in (("ours", mine, stock_step), ("C", stock_step, mine)):
                own = {key: value for key, value in fields.items() if other.get(key) != value}
                print(f"#   {module:4} {what}: {own}"[:400])
    assert not differing, f"{len(differing)} scenes differ"
    ktap.equal(list(ours), list(theirs))
    print(f"# {len(ours)} scenes, {sum(map(len, ours.values()))} steps")


def main(suite: Mapping[str, Any]) -> None:
    """Each test takes a `stage`, and plays each scene in a block of `with stage(name) as play`."""
    # With one CPU the probe can tell when all is done. With this priority no handler runs in the
    # middle of a call, which the C rdma_resolve_route does not survive if that destroys the id.
    Path("/sys/devices/system/cpu/cpu1/online").write_text("0")
    os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
    tests = {f"test_{name}": suite[f"test_{name}"] for name in ktap.selected(suite)}
    with stock("rdma_cm", users="rdma_probe"):
        reference = {name: _record(test) for name, test in tests.items()}
    ktap.main({name: partial(_compare, test, reference[name]) for name, test in tests.items()})
