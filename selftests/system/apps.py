# SPDX-License-Identifier: GPL-2.0
"""Unmodified programs and kernel ULPs."""

import re

from lib import ktap, network, storage
from lib.ktap import equal
from lib.network import A, B, W
from lib.system import PATIENCE, SOAK, TWINS, finish, loaded_managers, running, sh, stock, wait_until

CONNECTIONS = 1000 if SOAK else 200


def serve_and_call(server, client, host=B):
    """Runs the server on the host and the client on A; both must succeed."""
    with running(host.command(server)) as process:
        host.wait_for_listener()
        output = sh(client)
        finish(process)
    return output


def rping(address, host=B):
    output = serve_and_call(f"rping -s -a {address} -C 10 -V", f"rping -c -a {address} -C 10 -V -v", host)
    equal(output.count("ping data"), 10)


def test_rping():
    rping(B.ip)


def test_rping_over_ipv6():
    rping(B.ip6)


def test_rping_on_siw():
    rping(W.ip, W)


def test_ucmatose_on_siw():
    """With no messages: its server speaks first, which on iWARP it may not."""
    assert "return status 0" in serve_and_call(f"ucmatose -c 8 -C 0 -b {W.ip}", f"ucmatose -c 8 -C 0 -s {W.ip}", W)


def test_rdma_client_and_server_on_siw():
    """The client sends as soon as it hears the reply, and siw would miss that during the accept."""
    for _ in range(300 if SOAK else 3):
        assert "rdma_client: end 0" in serve_and_call("rdma_server", f"rdma_client -s {W.ip}", W)


def test_ucmatose():
    assert "return status 0" in serve_and_call("ucmatose -c 8", f"ucmatose -c 8 -s {B.ip}")


def test_udaddy():
    with B.counting("tx_msgs/sidr_rep", 4):
        assert "return status 0" in serve_and_call("udaddy -c 4", f"udaddy -c 4 -s {B.ip}")


def test_mckey():
    """The sender does not wait for its datagrams to leave, so it sends far more than the ten that are needed."""
    with running(B.command(f"mckey -m 239.1.2.3 -b {B.ip}")) as receiver:
        wait_until(lambda: "239.1.2.3" in B.sh("ip maddress"), "the receiver to join")
        outputs = sh(f"chrt --idle 0 mckey -m 239.1.2.3 -b {A.ip} -s -C 2000"), finish(receiver, PATIENCE)
    for output in outputs:
        assert "data transfers complete" in output and "return status 0" in output, output


def test_rstream():
    options = "-C 10 -S 4096 -I 2 -T v"
    with network.behind_rxe() as meekly:
        output = serve_and_call(f"{meekly} rstream {options}", f"{meekly} rstream {options} -s {B.ip}")
    assert re.search(r"^custom +4k +10 +2 ", output, re.M)


def test_rdma_client_and_server():
    with network.behind_rxe() as meekly:
        assert "rdma_client: end 0" in serve_and_call(f"{meekly} rdma_server", f"{meekly} rdma_client -s {B.ip}")


def test_ib_send_bw():
    """Its server listens a second time. The client does not wait for that, and crashes if it is early."""
    program = "ib_send_bw -R -F -n 20 -s 1024"
    for tries_left in (2, 1, 0):
        try:
            output = serve_and_call(f"{program} -d {B.device}", f"{program} -d {A.device} {B.ip}")
            break
        except RuntimeError as error:
            if not tries_left or "RDMA_CM_EVENT_REJECTED; error: 8." not in str(error):
                raise
            print("# the client was early; trying again")
    assert re.search(r"^ 1024 +20 ", output, re.M), output


def test_read_burst_through_librdmacm():
    """The client asks for a depth of 1, the server accepts with 16, and each reads from the other."""
    equal(sh("env -C /src/selftests python3 -m system.apps_read_burst"), "client 16 16\nserver 16 16\n")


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


def wait_for_tcp_listener(host, port):
    wait_until(lambda: f":{port} " in host.sh("ss -Hltn"), "the server")


def fi_pingpong(host, device):
    program = "fi_pingpong -p verbs -e msg -I 20 -S 1024 -c -d"
    with running(host.command(f"{program} {host.device}")) as server:
        wait_for_tcp_listener(host, 47592)
        for output in sh(f"{program} {device} {host.ip}"), finish(server):
            assert re.search(r"^1k +20 +=20 ", output, re.M), output


def qperf(host, **tests):
    """Is given the unit that each of its tests reports."""
    client = f"qperf {host.ip} -cm1 -t 1 -to 60"
    with running(host.command("qperf")):
        wait_for_tcp_listener(host, 19765)
        for test, unit in tests.items():
            assert re.search(rf"{unit} += +\d", output := sh(f"{client} {test}")), output


def fio(host):
    job = "fio --name=job --ioengine=rdma --port=7600 --bs=4k --size=256k --iodepth=4 --thread"
    client = f"{job} --hostname={host.ip} --rw=write --verb=write"
    output = serve_and_call(f"{job} --rw=read", client, host)
    assert "err= 0" in output and "io=256KiB" in output, output


@ktap.soak_only
def test_fi_pingpong():
    fi_pingpong(B, A.device)


@ktap.soak_only
def test_qperf():
    qperf(B, rc_lat="latency", rc_rdma_write_bw="bw")


@ktap.soak_only
def test_fio():
    fio(B)


@ktap.soak_only
def test_fi_pingpong_on_siw():
    fi_pingpong(W, W.device)


def test_qperf_on_siw():
    """Its server tells the port before it listens. Its tests of bandwidth ask more of a QP than siw has."""
    for _ in range(20 if SOAK else 3):
        qperf(W, rc_lat="latency")


@ktap.soak_only
def test_fio_on_siw():
    fio(W)


def test_iser():
    with A.counting("rx_msgs/rtu"), A.counting("rx_msgs/dreq"), storage.iser_disk() as disk:
        storage.write_and_read_back(disk, 2 << 20)


def test_nvme():
    with A.counting("rx_msgs/rtu", 2), A.counting("rx_msgs/dreq", 2), storage.nvme_disk() as disk:
        storage.write_and_read_back(disk, 2 << 20)


def test_nvme_on_siw():
    with storage.nvme_disk(W) as disk:
        storage.write_and_read_back(disk, 2 << 20)


@ktap.soak_only
def test_300_nvme_logins_on_siw():
    with storage.nvme_target(W.ip):
        for _ in range(300):
            with storage.nvme_session(W.ip):
                pass


def test_each_of_ours_among_the_c_twins():
    sh("modprobe -ra nvme_rdma nvmet_rdma ib_iser ib_isert")
    for ours, hosts in (("ib_cm", [B]), ("iw_cm", [W]), ("rdma_cm", [B, W]), ("rdma_ucm", [B, W])):
        twins = [module for module in TWINS if module != ours]
        if ours == "rdma_cm":
            W.delay_mpa_replies()
        with stock(*twins, users=f"rdma_ucm {ours}"):
            equal(loaded_managers(), dict.fromkeys(twins, "c") | {ours: "rust"})
            for host in hosts:
                rping(host.ip, host)


if __name__ == "__main__":
    network.set_up(modules="rdma_ucm", devices=(A, B, W))
    ktap.main(globals())
