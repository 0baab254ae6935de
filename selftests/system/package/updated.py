# SPDX-License-Identifier: GPL-2.0
"""Boots with what updates.sh has left on its machine. STACK says which managers must run."""

import os

from lib import ktap, network, storage, tool
from lib.ktap import equal
from lib.system import TWINS, loaded_managers, sh

STACK, RELEASE = os.environ["STACK"], os.uname().release


def test_iser():
    with storage.iser_disk() as disk:
        equal(loaded_managers(), dict.fromkeys(TWINS, STACK))
        storage.write_and_read_back(disk, 1 << 20)


def test_tool_says_why_not():
    reasons = [it["reason"] for it in tool.report()["unbuilt"] if it["release"] == RELEASE]
    equal(["this machine has rustc 1.99.0" in it and it in sh("rdma-cm") for it in reasons], [True] * (STACK == "c"))


if __name__ == "__main__":
    sh(f"""cp usr/bin/rdma-cm /usr/bin
        for it in usr/lib/modules/{RELEASE} usr/lib/modprobe.d var/lib/rust-rdma-cm; do
            mkdir -p /$it; mount --bind $it /$it
        done""")
    network.set_up(modules="rdma_ucm")
    ktap.main(globals(), cm=STACK)
