# SPDX-License-Identifier: GPL-2.0
"""The users of the managers that only the release kernel has."""

import os
from pathlib import Path

from lib import ktap, network, storage
from lib.ktap import equal
from lib.network import A
from lib.system import TWINS, loaded_managers, sh


def test_nfs():
    with storage.nfs_mount(A) as (mounted, served):
        (mounted / "scratch").touch()
        storage.write_and_read_back(str(mounted / "scratch"), 4 << 20)
        data = os.urandom(1 << 20)
        (served / "given").write_bytes(data)
        (mounted / "copy").write_bytes((mounted / "given").read_bytes())
        assert (served / "copy").read_bytes() == data
        ids = sh("rdma resource show cm_id").splitlines()
        equal(sum("state CONNECT" in line and "rpcrdma" in line for line in ids), 2)


def name_of(file):
    return Path(file).name.split(".")[0].replace("-", "_")


def test_every_importer_loads():
    """depmod has looked at each module's symbols. Its list includes those that use ours through another."""
    lines = Path(f"/lib/modules/{os.uname().release}/modules.dep").read_text().splitlines()
    users = {
        name_of(module)
        for module, *needed in map(str.split, lines)
        if module.startswith("kernel/") and set(map(name_of, needed)) & set(TWINS)
    }
    assert users >= {"ib_ipoib", "ib_iser", "ib_isert", "ib_srp", "ib_srpt", "nvme_rdma", "rpcrdma"}, users
    sh(f"modprobe -a {' '.join(users)}")
    equal(users - set(os.listdir("/sys/module")), set())
    equal(loaded_managers(), dict.fromkeys(TWINS, "rust"))
    print("#", *sorted(users))


if __name__ == "__main__":
    network.set_up(modules="rdma_ucm", devices=(A,))
    ktap.main(globals())
