# SPDX-License-Identifier: GPL-2.0
"""Says what is wrong with our outcome of a scene, by itself and beside that of the C stack."""

from collections import Counter
from collections.abc import Iterator

from lib.scenes import STOCK_LIFETIME
from lib.system import SOAK

from . import causes
from .scenes import ENDS, Scene
from .stage import Outcome, Tally

# The probes of a silent peer, and the resends of one message at the regular interval.
EARLY_RESENDS, RETRIES = 64, 16
# The early resends that a peer's reserve pays for while a state lasts. Each draws an MRA.
EARLY_MRAS = 24
# Ours answers a REP for no id with this, where the C stack lets it time out.
UNKNOWN_ID, TIMED_OUT = "!REJECTED:6", "!UNREACHABLE:-110"


def errors(tally: Tally) -> Tally:
    return Counter({key: number for key, number in tally.items() if key.startswith("!")})


def is_well(tally: Tally) -> bool:
    return bool(tally["ok"]) and not tally["open"] and not errors(tally)


def without_copies(tally: Tally, resends: Tally) -> Tally:
    """Leaves out what a C server makes of a caller's resends: it takes one that it reads late for a new request."""
    return tally - Counter({UNKNOWN_ID: resends["req"]})


def broken_demands(scene: Scene, ours: Outcome) -> Iterator[str]:
    for end, calls in ours.bystander.items():
        if end != scene.c_end and not is_well(calls):
            yield f"the bystander suffers at the {end}"
    # rxe leaves QP1 in error when its link is set down. The C stack can also put it there by itself.
    if not (is_well(ours.afterwards) or scene.c_end or any(blow == "link_down" for _, blow in scene.blows)):
        yield "afterwards the ends cannot connect"
    for end in scene.unharmed:
        if ours.ids[end]["ok"] + ours.ids[end]["destroyed"] < scene.ids:
            yield f"not every id of the {end} ends well"
    if ours.spans and min(ours.spans) >= STOCK_LIFETIME:
        yield "the guest is too slow: no second connection came while the first one's handle was kept"
    for kind, usual in scene.most_resends.items():
        # Timers go on in a guest that is slow.
        most = round(usual * max(1, ours.seconds / scene.seconds))
        if (resent := sum(ours.resends[end][kind] for end in ENDS if end != scene.c_end)) > most:
            yield f"{resent} resends of {kind.upper()}, where {most} are allowed in {ours.seconds:.0f} s"


def c_end_dies_by_chance(scene: Scene, ours: Outcome, c: Outcome) -> bool:
    """The C stack fails its own QP1 if it sends while its GIDs are being replaced. The moment decides the rest."""
    renewed = any((scene.c_end, blow) in scene.blows for blow in ("new_mac", "address_readded"))
    return renewed and not is_well(ours.afterwards) and not is_well(c.afterwards)


def setbacks(scene: Scene, ours: Outcome, c: Outcome) -> Iterator[str]:
    for end, ids in () if c_end_dies_by_chance(scene, ours, c) else ours.ids.items():
        theirs = c.ids[end]
        if end == scene.c_end == "server":
            ids = without_copies(ids, ours.resends["client"])
        if ids["ok"] < theirs["ok"]:
            yield f"fewer ids of the {end} end well"
        if ids["open"] > theirs["open"] + EARLY_MRAS * (scene.partly_acknowledged and end == "client"):
            yield f"more ids of the {end} are never told"
        new = Counter({key: number for key, number in errors(ids).items() if not theirs[key]})
        new -= Counter({UNKNOWN_ID: theirs[TIMED_OUT]})
        if new.total() > theirs["open"]:
            yield f"the {end} gets errors that it does not get on C: {' '.join(new)}"
    if scene.c_end in ours.bystander:
        calls = without_copies(ours.bystander[scene.c_end], ours.resends["bystander"])
        if is_well(c.bystander[scene.c_end]) > is_well(calls):
            yield f"the bystander suffers at the {scene.c_end}, as it does not among C hosts"
    if is_well(c.afterwards) > is_well(ours.afterwards):
        yield "afterwards the ends cannot connect, as they can on C"


def excess(scene: Scene, ours: Outcome, c: Outcome) -> Iterator[str]:
    """Ours resends early, for the bystander too, and a destroyed id resends its DREQ. Those are allowed for."""
    for end in (it for it in ENDS if it != scene.c_end):
        early = EARLY_RESENDS + 2 * (scene.ids + ours.bystander.get(end, Counter())["ok"])
        tally = ours.ids.get(end)
        destroyed = errors(tally).total() + tally["destroyed"] if tally else scene.ids
        for kind, resent in ours.resends[end].items():
            most = 2 * c.resends[end][kind] + early + (kind == "dreq") * RETRIES * destroyed
            if resent > most:
                yield f"the {end} resends {resent} {kind.upper()}s, against {c.resends[end][kind]} on C"


def faults(scene: Scene, ours: Outcome, c: Outcome | None) -> list[str]:
    found = list(broken_demands(scene, ours))
    found += causes.faults(scene, ours.causes, {end: set(errors(it)) for end, it in ours.ids.items()})
    if c:
        found += setbacks(scene, ours, c)
        # Otherwise the two stacks have different intervals.
        if SOAK:
            found += excess(scene, ours, c)
    return found
