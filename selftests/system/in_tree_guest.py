# SPDX-License-Identifier: GPL-2.0
"""In the kernel that in_tree.sh has patched. BUILT is "y" if the managers are built in."""

import os
from pathlib import Path

from lib import ktap, network, storage, tool
from lib.ktap import equal
from lib.network import A, B
from lib.system import TWINS, finish, sh, start


def test_ours_run():
    equal(tool.report()["stack"], dict.fromkeys(TWINS, "rust"))
    loaded = {line.split()[0] for line in Path("/proc/modules").read_text().splitlines()}
    ours = {*TWINS, "ib_ucm", "rust_rdma"}
    equal(loaded & ours, set() if os.environ["BUILT"] == "y" else ours)
    equal(Path("/proc/sys/kernel/tainted").read_text(), "0\n")
    equal(Path("/sys/module/ib_cm/parameters/peer_timeout").read_text(), "600\n")
    assert Path("/dev/infiniband/ucm0").exists()


def test_iser():
    with storage.iser_disk() as disk:
        storage.write_and_read_back(disk, 4 << 20)
        tool.row("connections", state="ESTABLISHED", module="ib_iser")


def test_librdmacm():
    with network.behind_rxe() as slowly:
        server = start(B.command(f"{slowly} rping -s -a {B.ip} -C 10 -V"))
        B.wait_for_listener()
        sh(f"{slowly} rping -c -a {B.ip} -C 10 -V")
        finish(server)


def test_sample():
    sh("modprobe rust_echo_server")
    tool.row("listeners", module="rust_echo_server")
    sh("rmmod rust_echo_server")


if __name__ == "__main__":
    network.set_up(modules="rdma_ucm ib_ucm", devices=(A, B))
    ktap.main(globals(), cm=None)
