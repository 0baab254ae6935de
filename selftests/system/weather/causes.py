# SPDX-License-Identifier: GPL-2.0
"""Says whether the failures that rdma-cm has for a scene name what was done, and nothing else."""

import os
from collections.abc import Iterator

from lib import tool

from .machines import NAMESPACES, Subnet
from .scenes import ENDS, Scene

# The cause of each kind of failure, by the end that has it.
type Causes = dict[str, dict[str, str]]

# What the programs do to each other, in any scene.
ORDINARY = {"unanswered", "peer_gave_up", "rejected", "no_listener", "backlog_full", "stale", "forgotten"}
# Ids are destroyed as soon as they have asked, too.
ORDINARY |= {"peer_silent", "no_neighbour"}
ADDRESS = {"no_such_address", "no_gid", "no_route", "no_way_back"}
LINK = {"port_inactive", "no_way_back"}
# What a blow may add at the end that it strikes. For a spell, the first must show if that end's ids suffer.
STRUCK = {
    "link_down": ("link_down", "no_carrier", "qp1_error", *ADDRESS, *LINK),
    "no_carrier": ("no_carrier", *LINK),
    "no_route": ("no_route", "no_way_back"),
    "address_removed": ("no_such_address", *ADDRESS),
    "address_readded": tuple(ADDRESS),
    "address_moved": (*ADDRESS, *LINK),
    "new_mac": tuple(ADDRESS),
    "new_device": ("device_removed", *ADDRESS),
}
# The peer's adapter is the same, but it has no way to us.
OPPOSITE = dict.fromkeys(("silent", "no_arp", "no_carrier", "link_down", "address_removed"), ("no_way_back",))
OPPOSITE |= {"new_mac": ("peer_moved",), "address_moved": ("peer_moved", "no_way_back")}
# A timeout says nothing of why, so these blows must be named.
NAMED = ("link_down", "no_carrier")


def recorded(subnet: Subnet) -> Causes:
    rows = tool.report(f"failures {subnet.with_prefix(0)}")["failures"]
    inodes = {end: os.stat(f"/run/netns/{NAMESPACES[end]}").st_ino for end in ENDS}
    return {end: {it["kind"]: it["cause"] for it in rows if it["netns"] == inodes[end]} for end in ENDS}


def allowed(scene: Scene, end: str) -> set[str]:
    kinds = set(ORDINARY)
    for struck, blow in scene.blows:
        kinds.update((STRUCK if struck == end else OPPOSITE).get(blow, ()))
    if {("connect_across", "changed_mac"), ("connect_across", "changed_route")} & set(scene.script):
        kinds.add("peer_moved")
    if ("restart_client",) in scene.script and end == "client":
        kinds.add("device_removed")
    return kinds


def faults(scene: Scene, causes: Causes, errors: dict[str, set[str]]) -> Iterator[str]:
    """`errors` has the error events that the ids of each end have got."""
    for end in (it for it in ENDS if it != scene.c_end):
        for kind in causes[end].keys() - allowed(scene, end):
            yield f"the {end} is told of what has not happened: {causes[end][kind]}"
        if errors.get(end) and not causes[end]:
            yield f"the {end} has no cause for {' '.join(errors[end])}"
        has_timed_out = ("spell", "lasting") in scene.script and any("-110" in it for it in errors.get(end, ()))
        for blow in (it for struck, it in scene.blows if struck == end and it in NAMED and has_timed_out):
            if STRUCK[blow][0] not in causes[end]:
                yield f"the {end} is not told of {blow}, but: {'; '.join(causes[end].values())}"
