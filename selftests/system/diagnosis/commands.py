# SPDX-License-Identifier: GPL-2.0
"""The filters and the commands, each as root, as a plain user and in a container."""

import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from lib import network, storage, tool
from lib.ktap import equal, includes
from lib.network import A, B, W
from lib.probe import Event as IbEvent
from lib.probe import Probe, path
from lib.rdma import UD, Event, address
from lib.rdma_scenes import SILENT, connection
from lib.system import PATIENCE, running, sh, wait_until

from .scenery import AS_NOBODY, IN_CONTAINER, MANUAL, NOBODY, Watch, await_gid, documented, link_down, run


@contextmanager
def nobodys_connection(port):
    """Yields the client. Both ends are in the first namespace."""
    sh("chmod 666 /dev/infiniband/*")
    with running(f"{AS_NOBODY} rping -s -a {A.ip} -p {port}"):
        tool.row("listeners", local=f"{A.ip}:{port}")
        with running(f"{AS_NOBODY} rping -c -a {A.ip} -p {port}") as client:
            for end in "local", "remote":
                tool.row("connections", state="ESTABLISHED", **{end: f"{A.ip}:{port}"})
            # It would take all the CPU.
            client.send_signal(signal.SIGSTOP)
            yield client


def finds(status, words, arguments="", prefix=""):
    found, said = run(f"check {arguments}", prefix)
    assert found == status and re.search(words, said), said
    return said


def test_check_on_a_healthy_host(probe):
    sh("chmod 666 /dev/infiniband/*")
    listeners = [probe.listen(B, address(B.ip, 1500), **kind) for kind in ({}, UD)]
    before = tool.rows("failures")
    for prefix in "", AS_NOBODY:
        said = finds(0, rf"(?m)^ok +a manager at {B.ip} answers in [\d.]+ ms", B.ip, prefix)
        assert "rdma_cm rust" in said and "after a reboot" in said and said.endswith("\nfit to connect\n"), said
        assert f"{A.device}/1: roce, active, MTU 1024, link a0" in said and B.device not in said, said
    assert A.device not in finds(0, f"a manager at {A.ip} answers", A.ip, IN_CONTAINER)
    finds(0, "port 1500 is not tried(.|\n)*a manager at 10.0.0.2", f"{B.ip}:1500")
    finds(0, "TCP of 10.0.1.1 answers", W.ip)
    includes(json.loads(sh("rdma-cm check --json")), verdict="fit to connect")
    equal([it.pending() for it in listeners], [[], []])
    equal(len(tool.rows("failures")), len(before))


def test_check_names_the_fault(probe):
    with link_down(A):
        finds(1, "fail +rxe0/1: our link a0 is down\n +remedy: ip link set a0 up")
        finds(1, f"no way to {B.ip}: our link a0 is down", B.ip, AS_NOBODY)
        finds(1, "rxe1/1: our link b0 has no carrier", prefix=IN_CONTAINER)
    sh(f"ip addr flush dev {A.link} scope global")
    try:
        wait_until(lambda: run("check")[0] == 1, "the GIDs to go")
        finds(1, "no GID on a0 .*\n +remedy: give a0 an IP address")
    finally:
        A.bring_up()
        await_gid(A, A.ip)
        network.pin_neighbours()
    with B.losing(100):
        finds(1, f"no manager answers at {B.ip}: .*peer silent.*\n +remedy: a firewall may drop UDP port 4791", B.ip)
    finds(1, "the next hop does not answer ARP", SILENT)
    finds(1, "no route to the peer\n +remedy: .*ip route get 192.0.2.1", "192.0.2.1")
    finds(1, "no RDMA device", prefix="unshare --net")
    sh("chmod 600 /dev/infiniband/rdma_cm")
    finds(2, "unknown +cannot use /dev/infiniband/rdma_cm(.|\n)*cannot tell", B.ip, AS_NOBODY)


def test_check_keeps_its_status_at_a_closed_pipe(_probe):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        done = subprocess.run(["unshare", "--net", "rdma-cm", "check"], stdout=pipe, stderr=subprocess.PIPE)
    equal((done.returncode, done.stderr), (1, b""))


def test_filters(probe):
    connection(probe, "established", port=1501)
    connection(probe, "requested", port=1502)
    connection(probe, "established", host=W, qps=True, port=1503)
    probe.listen(A, address(A.ip6, 1504))
    local = re.search(r"inet6 (fe80::[\da-f:]+)", sh(f"ip addr show dev {A.link}"))[1]
    await_gid(A, local)
    wait_until(lambda: "tentative" not in sh(f"ip addr show dev {A.link}"), "the address")
    probe.listen(A, address(local, 1505, scope=int(sh(f"cat /sys/class/net/{A.link}/ifindex"))))
    inode = os.stat(f"/run/netns/{B.namespace}").st_ino

    def ports(arguments):
        found = tool.report(f"listeners connections {arguments}")
        ends = (f"{it['local']} {it['remote']}" for it in found["listeners"] + found["connections"])
        return "".join(sorted(re.search(r":150(\d)\b", it)[1] for it in ends))

    for wanted, forms in {
        "111": (f"{B.ip}:1501", ":1501", "1501", "--port 1501", "'*:1501'", f"'[::ffff:{B.ip}]:1501'"),
        "111222": (B.ip, "-a 10.0.0.0/24", "10.0.0.3/31"),
        "4": (f"'[{A.ip6}]:1504'", "FD00:0::1", "fd00::/16"),
        "5": (f"{local}%{A.link}", f"'[{local}%{A.link}]:1505'"),
        "12": (f"--peer {B.ip}", f"--local {A.ip}"),
        "1133": ("established", "-s Established", "--state=ESTABLISHED,timewait"),
        "333": (f"--device {W.device}", f"-d {W.link}"),
        "1122": (f"--netns {B.namespace}", f"-n {inode}", f"-n /run/netns/{B.namespace}"),
        "11122233345": ("--process rdma-probe", "--process '[rdma_probe]'"),
        "": (f"{local}%{W.link}", "--process 1", ":1501 -s req-sent", "::/0 -p 1501"),
    }.items():
        for form in forms:
            equal((form, ports(form)), (form, wanted))
    equal({it["peer"] for it in tool.report(f"peers {B.ip}")["peers"]}, {B.ip})


def test_wrong_arguments(_probe):
    for arguments, words in {
        "10.0.0.256": "four numbers",
        "--peer storage1": "host names are not looked up",
        "10.0.0.2:99999": "from 1 to 65535",
        "fd00::1:44200": r"written \[::1\]:4420",
        "'[::1'": "is missing",
        "10.0.0.0/33": "from 0 to 32",
        "fe80::1%nowhere": "no interface",
        "-s busy": "the states are IDLE",
        "-n nowhere": "no such network namespace",
        "10.0.0.1 10.0.0.2": "--local and --peer",
        "check 10.0.0.0/24": "one host",
        "kill": "needs a filter",
        "kill '*'": "needs a filter",
        "kill listeners": "no section",
        "--port 1 kill": "after the command",
    }.items():
        status, said = run(arguments)
        assert status == 2 and re.search(words, said), (arguments, said)
    assert "first PID namespace" in run("--process 1", IN_CONTAINER)[1]


def test_watch(probe):
    sh("chmod 666 /dev/infiniband/*")
    with Watch() as root, Watch(prefix=AS_NOBODY) as user, Watch(prefix=IN_CONTAINER) as contained:
        with Watch(":1507") as text:
            connection(probe, "disconnected", port=1506)
            connection(probe, "rejected", port=1507)
            lines = [text.line() for _ in range(5)]
        assert re.fullmatch(rf"20\S+Z  CONNECT_REQUEST   {B.ip}:1507  {A.ip}:\d+  \[rdma_probe\]", lines[2]), lines
        assert lines[3].endswith("  rejected by the peer: consumer defined") and "status 28" in lines[4], lines
        sh(f"! {AS_NOBODY} rping -s -a {A.ip} -p 1; ! {B.command('rping')} -s -a 10.7.0.1 -p 2")
        mine = ["ADDR_RESOLVED", "ROUTE_RESOLVED", "CONNECT_RESPONSE", "DISCONNECTED"]
        rows = root.until(local="10.7.0.1:2")
        equal([it["event"] for it in rows if it["remote"] == f"{B.ip}:1506"], mine)
        assert rows[-1]["pid"], rows
        (own,) = user.until(kind="port_unavailable")
        includes(own, uid=NOBODY, process="rping")
        rows = contained.until(local="10.7.0.1:2")
        assert all(it["local"].startswith((B.ip, "10.7")) and "pid" not in it for it in rows), rows
        equal([it["event"] for it in rows if ":1506" in it["local"]][:2], ["CONNECT_REQUEST", "ESTABLISHED"])


def test_watch_counts_what_it_misses(probe):
    count, end = 3000, probe.create()
    with Watch("--json :1508") as watch:
        watch.process.send_signal(signal.SIGSTOP)
        for _ in range(count):
            end.errno("bind", addr=address("10.7.0.1", 1508))
        end.errno("bind", addr=address("10.7.0.1", 1509))
        watch.process.send_signal(signal.SIGCONT)
        seen = 0
        while "missed" not in (row := json.loads(watch.line())):
            seen += 1
        assert 0 < seen < count
        equal(seen + row["missed"], count)


def test_stats(probe):
    def stats():
        return [json.loads(sh(f"{prefix} rdma-cm stats -j")) for prefix in ("", AS_NOBODY, IN_CONTAINER)]

    before = stats()
    with B.dropping("req", first=1):
        connection(probe, "established", port=1510)
    connection(probe, "rejected", port=1511)
    with nobodys_connection(1512):
        after = stats()
    counts = [[(it["connects"], it["accepts"], it["failures"]["rejected"]) for it in all] for all in (before, after)]
    grown = [tuple(map(int.__sub__, new, old)) for old, new in zip(*counts, strict=True)]
    equal(grown, [(2, 2, 1), (1, 1, 0), (0, 1, 0)])
    equal([it["connections"]["ESTABLISHED"] for it in after], [4, 2, 1])
    assert after[0]["resends"]["req"] > before[0]["resends"]["req"] and "rx_no_listener" in after[0]["drops"]
    times = after[0]["connect_seconds"]
    assert times["buckets"][-1]["count"] == after[0]["connects"] and 0 < times["sum"] < PATIENCE, times
    assert re.search(r"\nfailures:\n(.+\n)*rejected +\d+\n", sh("rdma-cm stats"))
    assert 'rdma_cm_failures_total{cause="rejected"} ' in sh("rdma-cm stats --prometheus | tee /tmp/metrics")
    sh("promtool check metrics </tmp/metrics")


def test_manual_has_every_cause(_probe):
    equal(set(documented()), set(json.loads(sh("rdma-cm stats --json"))["failures"]))


def test_kill(probe):
    listener = probe.listen(B, address(B.ip, 1513))
    active = probe.routed(address(B.ip, 1513)).with_qp()
    passive = active.join(listener)
    waiting = probe.routed(address(B.ip, 1513)).connect(listener)
    status, said = run("kill :1513", AS_NOBODY)
    assert status == 1 and "CAP_NET_ADMIN" in said, said
    dreqs = A.counter("rx_msgs/dreq")
    status, said = run("kill :1513", IN_CONTAINER)
    assert status == 0 and said.endswith("\n1 killed, 2 skipped\n") and "it is a listener" in said, said
    for end in passive, active:
        equal(end.expect(Event.DISCONNECTED)["status"], 0)
        end.call("disconnect")
    assert A.counter("rx_msgs/dreq") > dreqs
    equal([it.pending() for it in (listener, waiting, passive)], [[], [], []])
    tool.row("failures", cause="ended by our administrator", local=f"{B.ip}:1513")
    equal(run("kill :1513")[0], 1)


def test_kill_needs_no_answer(probe):
    active, passive = connection(probe, "established", port=1514)
    # A container's root has no say over the host's end.
    equal(run("kill --peer :1514", IN_CONTAINER), (1, "0 killed, 0 skipped\n"))
    with B.dropping("dreq"):
        includes(json.loads(sh("rdma-cm kill --json --peer :1514")), killed=True)
        equal(active.expect(Event.DISCONNECTED)["status"], 0)
        # The peer has heard nothing and hangs up too. No call of the owner's is left to answer that.
        active.call("disconnect")
        passive.call("disconnect")
        equal(passive.expect(Event.DISCONNECTED)["status"], 0)
    equal(active.pending(), [])


def test_kill_on_iwarp_and_of_a_process(probe):
    ends = connection(probe, "established", host=W, qps=True, port=1515)
    sh("rdma-cm kill --peer :1515")
    for end in ends:
        end.expect(Event.DISCONNECTED)
    with nobodys_connection(1516) as client:
        # The root of a user namespace has no say over the network of another.
        assert "CAP_NET_ADMIN" in run("kill :1516", f"{AS_NOBODY} unshare --user --map-root-user")[1]
        assert sh(f"rdma-cm kill --process {client.pid}").endswith("\n1 killed, 0 skipped\n")
        client.send_signal(signal.SIGCONT)
        assert "DISCONNECT EVENT" in client.communicate(timeout=PATIENCE)[0]


def test_kill_a_user_of_ib_cm(_probe):
    with Probe() as probe:
        listener, active = probe.listen(0x1517, B), probe.create()
        active.call("req", service=0x1517, **path(A.ip, B.ip))
        passive = listener.next_request()
        passive.call("rep")
        active.expect(IbEvent.REP)
        active.call("rtu")
        passive.expect(IbEvent.RTU)
        sh(f"rdma-cm kill --process cm_probe --device {A.device}")
        for end in passive, active:
            end.expect(IbEvent.DREQ)
            assert IbEvent.DREP not in end.pending()
            end.call("drep")


def test_nvme_reconnects_after_a_kill():
    with storage.nvme_disk() as disk:
        Path("/sys/class/nvme/nvme0/reconnect_delay").write_text("1")
        old = {it["id"] for it in tool.rows("connections", module="nvme_rdma")}
        assert "it is a listener" in sh("rdma-cm kill --process nvmet_rdma")
        wait_until(lambda: not old & {it["id"] for it in tool.rows("connections", module="nvme_rdma")}, "new ids")
        storage.write_and_read_back(disk, 1 << 16)
    sh("rmmod nvme_rdma nvmet_rdma")


def test_completion_and_manual_page(_probe):
    complete = "COMP_WORDS=(rdma-cm stats --pro); COMP_CWORD=2; _rdma-cm rdma-cm --pro stats; echo $COMPREPLY"
    equal(sh(f"bash -c '. /src/rust/tool/completion.sh; {complete}'"), "--prometheus\n")
    page = Path("/src/rust/tool/rdma-cm.8").read_text().replace("\\-", "-")
    options = set(re.findall(r"--[a-z]+", sh("rdma-cm --help; rdma-cm stats --help")))
    equal({it for it in options if it not in page}, set())


def test_commands_of_the_manual(probe):
    """All that are shown after a prompt. The manual's peer is B."""
    connection(probe, "established", port=4420)
    sh("mkdir -p /var/lib/prometheus/node-exporter")
    commands = re.findall(r"(?m)^    \$ (.*)", MANUAL)
    assert len(commands) > 15, commands
    spec = "/src/Documentation/netlink"
    ynl = f'ynl() {{ python3 {os.environ["LINUX_SOURCE"]}/tools/net/ynl/pyynl/cli.py --no-schema "$@"; }}'
    for command in commands:
        if "rdma-cm watch" in command:
            with Watch(command.removeprefix("rdma-cm watch")):
                continue
        sh(f"cd {spec if 'ynl' in command else '/tmp'}; {ynl}; {command}")
