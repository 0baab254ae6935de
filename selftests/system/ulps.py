# SPDX-License-Identifier: GPL-2.0
"""The users of the managers that only the release kernel has."""

import os
import socket
from pathlib import Path

from lib import ktap, network, storage, tool
from lib.ktap import equal
from lib.network import A, gid
from lib.system import PATIENCE, TWINS, loaded_managers, sh, wait_until

SOL_RDS, SO_RDS_TRANSPORT, RDS_TRANS_IB = 276, 8, 0
# RDS serves only the first namespace.
SECOND_IP = "10.0.0.3"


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


def test_srp():
    with storage.srp_disk() as disk:
        storage.write_and_read_back(disk, 4 << 20)
        for module in "ib_srp", "ib_srpt":
            tool.row("connections", state="ESTABLISHED", module=module)
    wait_until(lambda: not tool.rows("connections", state="ESTABLISHED"), "the end of the connections")


def rds_socket(ip):
    end = socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET)
    # Or it would take TCP, or no transport at all.
    end.setsockopt(SOL_RDS, SO_RDS_TRANSPORT, RDS_TRANS_IB)
    end.bind((ip, 4000))
    end.settimeout(PATIENCE)
    return end


def test_rds():
    sh(f"modprobe rds_rdma; ip addr add {SECOND_IP}/24 dev {A.link}")
    wait_until(lambda: gid(SECOND_IP).hex(":", 2) in sh(f"cat {A.sysfs}/gids/* 2>/dev/null || true"), "the GID")
    with rds_socket(A.ip) as one, rds_socket(SECOND_IP) as other:
        for size in 1, 4096, 100_000:
            for sender, receiver in (one, other), (other, one):
                sender.sendto(data := os.urandom(size), receiver.getsockname())
                assert receiver.recv(1 << 20) == data
        equal(len(tool.rows("connections", state="ESTABLISHED", module="rds_rdma")), 2)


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
