# SPDX-License-Identifier: GPL-2.0
"""The sample NVMe-oF target, under the stock host."""

import json
from pathlib import Path

from lib import ktap, network, storage, target
from lib.kernel_log import KernelLog
from lib.ktap import equal, includes
from lib.network import A, B, W
from lib.system import sh, stock


def test_on_rxe():
    with target.serving(B):
        target.exercise(B.ip)


def test_on_siw():
    with target.serving(W):
        target.exercise(W.ip)


def test_without_any_rtu():
    before = B.counter("rx_msgs/rtu")
    with target.serving(B), B.dropping("rtu"):
        target.exercise(B.ip)
    equal(B.counter("rx_msgs/rtu"), before)


def test_over_ipv6():
    with target.serving(B):
        target.discover(B.ip6)
        with target.session(B.ip6) as disk:
            storage.write_and_read_back(disk, 1 << 16)


def test_on_the_c_managers():
    with stock("rdma_cm", "iw_cm", "ib_cm", users="nvme_rdma"), target.serving(B), target.session(B.ip) as disk:
        storage.write_and_read_back(disk, 1 << 20)


def test_what_the_host_is_told():
    def ask(command):
        return json.loads(sh(f"nvme {command} {disk} -o json"))

    with target.serving(B), KernelLog() as log, target.session(B.ip) as disk:
        includes(ask("id-ctrl"), subnqn=target.NQN, mdts=8, nn=1)
        includes(ask("id-ns"), nsze=(64 << 20) // 512)
        includes(ask("smart-log"), critical_warning=0, avail_spare=100)
        assert "1.0" in sh(f"nvme fw-log {disk}")
        assert "value:0x0000ea60" in sh(f"nvme get-feature -f 15 {disk}")
        assert "success" in sh(f"nvme flush {disk}")
        sh(f"nvme reset {disk.removesuffix('n1')}")
        storage.write_and_read_back(disk, 4096)
        equal([it for it in log.lines("nvme") if any(word in it.lower() for word in ("fail", "error", "invalid"))], [])


def test_parameters():
    nqn = "nqn.2026-02.example:other"
    with target.serving(B, f"port=4421 nqn={nqn} size_mib=3"):
        target.discover(B.ip, 4421, nqn)
        with storage.nvme_session(B.ip, 1, nqn=nqn) as disk:
            equal(int(sh(f"blockdev --getsize64 {disk}")), 3 << 20)


def test_wrong_parameters_are_named():
    for parameters, words in (
        ("port=0", "port must not be 0"),
        ("size_mib=0", "size_mib must not be 0"),
        ("size_mib=4000000", "no memory for 4000000 MiB"),
        ("nqn=disk", 'nqn must start with "nqn."'),
        (f"nqn=nqn.{'x' * 300}", "too large for parameter `nqn'"),
    ):
        with KernelLog() as log:
            try:
                with target.serving(B, parameters):
                    raise AssertionError(f"it took {parameters}")
            except RuntimeError:
                assert any(words in line for line in log.lines()), log.lines()


def test_has_a_rescuer():
    with target.serving(A):
        assert Path(f"/proc/{sh('pgrep kworker/R-rust_').split()[-1]}/comm").read_text().endswith(f"{target.MODULE}\n")


if __name__ == "__main__":
    network.set_up(modules="nvme_rdma", devices=(A, B, W))
    network.pin_neighbours()
    ktap.main(globals())
