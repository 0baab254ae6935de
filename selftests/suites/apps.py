# SPDX-License-Identifier: GPL-2.0
"""Unmodified programs and kernel ULPs, through the stock rdma_cm."""

import re

from lib import ktap, network, storage
from lib.ktap import equal
from lib.network import A, B
from lib.system import finish, running, sh

CONNECTIONS = 1000


def serve_and_call(server, client):
    """Runs the server on B and the client on A; both must succeed."""
    with running(B.command(server)) as process:
        B.wait_for_listener()
        output = sh(client)
        finish(process)
    return output


def rping(address):
    output = serve_and_call(f"rping -s -a {address} -C 10 -V", f"rping -c -a {address} -C 10 -V -v")
    equal(output.count("ping data"), 10)


def test_rping():
    rping(B.ip)


def test_rping_over_ipv6():
    rping(B.ip6)


def test_ucmatose():
    assert "return status 0" in serve_and_call("ucmatose -c 8", f"ucmatose -c 8 -s {B.ip}")


def test_udaddy():
    with B.counting("tx_msgs/sidr_rep", 4):
        assert "return status 0" in serve_and_call("udaddy -c 4", f"udaddy -c 4 -s {B.ip}")


def test_cmtime_with_and_without_qps():
    """One run measures both. The made-up QP numbers must differ, or connections look stale."""
    with running(B.command(f"cmtime -b {B.ip} -c {CONNECTIONS} -q 100000")):
        B.wait_for_listener()
        with B.counting("rx_msgs/rtu", 2 * CONNECTIONS), A.counting("rx_msgs/drep", 2 * CONNECTIONS):
            output = sh(f"cmtime -s {B.ip} -c {CONNECTIONS} -q 200000 -t 60000", timeout=900)
    for heading in (f"Connect ({CONNECTIONS}) QPs test", f"Connect ({CONNECTIONS}) test - no QPs"):
        assert heading in output, output
    assert len(re.findall("^disconnect", output, re.MULTILINE)) == 2 and not re.search("error|fail", output), output


def test_rdma_core_suite():
    output = sh(
        f"""cp -r /usr/share/doc/rdma-core/tests /tmp; cd /tmp/tests; gunzip -f *.gz
        rm test_[!r]* test_r[!d]*
        PYTHONPATH=/tmp python3 run_tests.py -v --dev {A.device} test_rdmacm""",
        timeout=900,
    )
    assert "Ran 10 tests" in output and output.rstrip().endswith("\nOK"), output


def test_iser():
    with A.counting("rx_msgs/rtu"), A.counting("rx_msgs/dreq"), storage.iser_disk() as disk:
        storage.write_and_read_back(disk, 2 << 20)


def test_nvme():
    with A.counting("rx_msgs/rtu", 2), A.counting("rx_msgs/dreq", 2), storage.nvme_disk() as disk:
        storage.write_and_read_back(disk, 2 << 20)


if __name__ == "__main__":
    network.set_up(modules="rdma_ucm")
    ktap.main(globals())
