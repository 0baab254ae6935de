# SPDX-License-Identifier: GPL-2.0
"""weather alone|rust|c: plays those of SCENES in the only guest, or is the guest of a pair that has this stack.

Ours directs the hosts of both.
"""

import os
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path

from lib import pair, remote
from lib.ktap import equal, ksft, plan
from lib.system import SOAK, TWINS, loaded_managers, stock

from . import judge, machines, program
from .scenes import ENDS, Scene
from .stage import DEFAULT_TIMEOUTS, SHORT_RESPONSE_TIMEOUT, SHORT_TIMEOUTS, Maker, Outcome, Stage

# Most of a scene is waiting. But each id and each actor costs more with every device that a guest has.
SIDE_BY_SIDE = int(os.environ.get("AT_ONCE") or 24)
# Whether the C stack is left out, so that only what a scene demands by itself is judged.
OURS_ONLY = bool(os.environ.get("OURS_ONLY"))
PACE = DEFAULT_TIMEOUTS if SOAK else SHORT_TIMEOUTS

# The plays of each scene, by its name and by "c" or "ours".
type Plays = dict[tuple[str, str], Future[Outcome]]


def here(kind: type, *arguments: object) -> object:
    return kind(*arguments)


def play(scene: Scene, stack: str, on_c: Maker) -> Outcome:
    makers = {role: on_c if stack == "c" or role == scene.c_end else here for role in (*ENDS, "bystander")}
    return Stage(scene, makers, PACE).play()


def stacks_of(scene: Scene) -> list[str]:
    return ["c"] * (not OURS_ONLY and (SOAK or scene.prompt)) + ["ours"]


def play_all(chosen: list[Scene], stacks: Iterable[str], on_c: Maker, plays: Plays) -> Iterator[Scene]:
    """Yields each scene once it has been played on those stacks."""
    for alone in (False, True):
        batch = [scene for scene in chosen if scene.alone == alone]
        with ThreadPoolExecutor(1 if alone else SIDE_BY_SIDE) as pool:
            under_way = {}
            for scene in batch:
                for stack in set(stacks_of(scene)).intersection(stacks):
                    plays[scene.name, stack] = future = pool.submit(play, scene, stack, on_c)
                    under_way[future] = scene
            for future in as_completed(list(under_way)):
                if (scene := under_way.pop(future)) not in under_way.values():
                    yield scene


def show(tallies: Mapping[str, Mapping[str, int]]) -> str:
    parts = ((name, " ".join(f"{key}={n}" for key, n in sorted(it.items()) if n)) for name, it in tallies.items())
    return "; ".join(f"{name}: {text}" for name, text in parts if text)


def review(scene: Scene, plays: Plays) -> bool:
    """Prints the tallies and the faults. Returns whether the scene has passed."""
    outcomes, faults = {}, []
    for stack in stacks_of(scene):
        try:
            outcomes[stack] = it = plays[scene.name, stack].result()
        except Exception:
            faults += [f"it could not be played on {stack}:", *traceback.format_exc().splitlines()]
            continue
        tallies = it.ids | {f"bystander at {end}": calls for end, calls in it.bystander.items()}
        tallies |= {"afterwards": it.afterwards} | {f"{end} resent": kinds for end, kinds in it.resends.items()}
        print(f"# {stack:4} {show(tallies)}")
        for end, kinds in it.causes.items() if stack == "ours" else ():
            print(f"# {stack:4} causes at the {end}:", "; ".join(kinds.values()) or "none")
        if it.spans:
            print(f"# {stack:4} seconds for both connections:", *(f"{span:.2f}" for span in it.spans))
    if "ours" in outcomes:
        faults += judge.faults(scene, outcomes["ours"], outcomes.get("c"))
    for line in faults:
        print(f"# {line}")
    return not faults


def direct(on_c: Maker) -> bool:
    """If `on_c` is this guest, the stacks take turns in it."""
    chosen, plays, passed = [program.find(name) for name in os.environ["SCENES"].split()], {}, 0
    # Named scenes and lasting spells first, so that the last to end is a short one.
    chosen.sort(key=lambda it: it.name not in program.NAMED and ("spell", "lasting") not in it.script)
    plan(len(chosen))
    if on_c is here and any("c" in stacks_of(scene) for scene in chosen):
        with stock(*TWINS, users="rdma_ucm"):
            list(play_all(chosen, ["c"], here, plays))
    equal(loaded_managers(), dict.fromkeys(TWINS, "rust"))
    if not SOAK:
        Path("/sys/module/rdma_cm/parameters/response_timeout").write_text(str(SHORT_RESPONSE_TIMEOUT))
    for scene in play_all(chosen, ["c"] * (on_c is not here) + ["ours"], on_c, plays):
        good = review(scene, plays)
        ksft.test_result(good, scene.name)
        passed += good
    return passed == len(chosen)


def main(part: str) -> bool:
    if part == "alone":
        machines.set_up()
        return direct(here)
    guest = pair.Guest(part)
    machines.set_up()
    if part == "c":
        remote.serve(guest.me.ip)
    guest.meet()
    guest.line.settimeout(None)
    try:
        return part == "c" or direct(partial(remote.Remote, guest.other.ip))
    finally:
        guest.meet()


sys.exit(not main(sys.argv[1]))
