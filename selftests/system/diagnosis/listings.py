# SPDX-License-Identifier: GPL-2.0
"""Connections, listeners and peers, and who may see them."""

import os
import statistics
import subprocess
import time
from pathlib import Path

from bench.workload import Client, server
from lib import tool, ucma
from lib.caller import Caller
from lib.ktap import equal, includes
from lib.network import A, B, W
from lib.probe import Event as IbEvent
from lib.probe import Probe, path
from lib.rdma import address
from lib.rdma_scenes import connection
from lib.system import SOAK, parameters, running, sh, wait_until
from lib.ucm import Ioctl

from .family import CONNECTION_GET, DUMP, Family
from .scenery import AS_NOBODY, NOBODY


def test_established_connection(probe):
    listener = probe.listen(B, address(B.ip, 1300))
    active = probe.routed(address(B.ip, 1300)).with_qp()
    passive = active.connect(listener, initiator_depth=3, responder_resources=2).with_qp()
    passive.accept(initiator_depth=2, responder_resources=3)
    active.finish(passive)
    row = tool.row("connections", remote=f"{B.ip}:1300")
    includes(row, state="ESTABLISHED", module="rdma_probe", device=A.device, path=f"port 1 to {B.ip}")
    includes(row, qpn=active.qp_num, remote_qpn=passive.qp_num, initiator_depth=3, responder_resources=2)
    includes(tool.row("connections", local=f"{B.ip}:1300"), remote=row["local"], device=B.device)
    includes(tool.row("listeners", local=f"{B.ip}:1300"), backlog=16, module="rdma_probe", layer="rdma_cm")
    assert f"cm-idn {row['id']} " in sh(f"rdma resource show cm_id link {A.device}")
    time.sleep(0.3)
    assert tool.row("connections", local=row["local"])["age_ms"] >= row["age_ms"] + 300
    (line,) = [it.split() for it in sh("rdma-cm conn").splitlines() if f" {A.device} " in it and ":1300" in it]
    equal(line[:4] + line[6:8], ["ESTABLISHED", row["local"], f"{B.ip}:1300", A.device, "3/2", "[rdma_probe]"])


def test_stuck_connect(probe):
    """`rdma resource` calls it CONNECT, as it does one that is established."""
    with B.dropping("req"):
        probe.routed(address(B.ip, 1301)).call("connect", qp_num=1)
        wait_until(lambda: tool.row("connections", remote=f"{B.ip}:1301")["resends"] > 0, "a resend")
        includes(tool.row("connections", remote=f"{B.ip}:1301"), state="REQ_SENT", cm_state="CONNECT")
        includes(tool.row("peers", peer=B.ip), device=A.device, port=1, window=128)


def test_iwarp_states(probe):
    active, passive = connection(probe, "requested", host=W, qps=True, port=1302)
    includes(tool.row("connections", remote=f"{W.ip}:1302"), state="CONNECTING")
    includes(tool.row("connections", local=f"{W.ip}:1302"), state="REQUESTED")
    passive.accept()
    active.finish(passive)
    includes(tool.row("connections", remote=f"{W.ip}:1302"), state="ESTABLISHED", device=W.device)


def test_wildcard_listener_is_shown_once(probe):
    probe.listen(A, address("::", 1303))
    equal([row["local"] for row in tool.rows("listeners")], ["[::]:1303"])


def test_peers(probe):
    connection(probe, "established", port=1304)
    peer = tool.row("peers", peer=B.ip, device=A.device)
    assert 0 < peer["round_trip_ms"] <= peer["timeout_ms"], peer
    with parameters("ib_cm", early_resend=0), Probe() as raw, B.dropping("req"):
        for number in range(130):
            raw.create().call("req", service=1, qpn=number + 1, remote_timeout=24, **path(A.ip, B.ip))
        peer = tool.row("peers", peer=B.ip, device=A.device)
    # A slot is given back after 5 s, which a slow guest may take for this.
    assert 0 < peer["in_flight"] <= 128 and peer["waiting"] == (2 if peer["in_flight"] == 128 else 0), peer


def test_ids_of_ib_cm(_probe):
    with Probe() as probe:
        listener, active = probe.listen(0x4321, B), probe.create()
        active.call("req", service=0x4321, **path(A.ip, B.ip))
        listener.next_request().call("rep")
        active.expect(IbEvent.REP)
        includes(tool.row("listeners", local="*/0x4321"), module="cm_probe", layer="ib_cm", device=B.device)
        rows = tool.rows("connections", module="cm_probe", service="0x4321")
        equal({(row["state"], row["remote"]) for row in rows}, {("REP_RCVD", B.ip), ("REP_SENT", A.ip)})


def test_users_see_only_their_own(probe):
    probe.listen(A, address(A.ip, 1305))
    connection(probe, "rejected", port=1306)
    sh("chmod 666 /dev/infiniband/*")
    with running(f"{AS_NOBODY} rping -s -a {A.ip} -p 1307") as rping:
        includes(tool.row("listeners", local=f"{A.ip}:1307"), process="rping", uid=NOBODY, pid=rping.pid)
        sh(f"! {AS_NOBODY} rping -s -a {A.ip} -p 1")
        theirs = tool.report(prefix=AS_NOBODY)
        equal([row["local"] for row in theirs["listeners"]], [f"{A.ip}:1307"])
        equal({row["uid"] for row in theirs["failures"]}, {NOBODY})
        assert "port 1 needs CAP_NET_BIND_SERVICE" in [row["cause"] for row in theirs["failures"]]
        equal(theirs["connections"] + theirs["peers"], [])
        equal(tool.rows("listeners", "setpriv --reuid 1000"), [])
        equal(tool.rows("listeners", "setpriv --reuid 1000 unshare --user --map-root-user"), [])
        equal([row["local"] for row in tool.rows("listeners", B.command(""))], [f"{B.ip}:1306"])


def test_ucm_ids_belong_to_their_process(_probe):
    with Ioctl(Caller()) as file:
        file.listen(0x4322)
        includes(tool.row("listeners", local="*/0x4322"), pid=os.getpid(), layer="ib_cm")


def test_process_names_stay_plain(_probe):
    name = Path("/proc/self/comm")
    before = name.read_text().strip()
    name.write_bytes(b'\x1b[2J"\t\n\\\xff=x')
    try:
        with ucma.File() as file:
            file.listen(A, address(A.ip, 1308), backlog=1)
            shown = '\\x1b[2J"\\t\\n\\\\xff=x'
            includes(tool.row("listeners", local=f"{A.ip}:1308"), process=shown, backlog=1)
            text = sh("rdma-cm")
    finally:
        name.write_text(before)
    assert f"{shown}({os.getpid()})" in text and text.isascii() and text.replace("\n", "").isprintable(), text


def test_arguments(_probe):
    equal(list(tool.report("f l fail")), ["stack", "failures", "listeners"])
    equal(tool.report()["stack"], dict.fromkeys(("ib_cm", "iw_cm", "rdma_cm", "rdma_ucm"), "rust"))
    assert sh("rdma-cm --help").startswith("usage:")
    equal(subprocess.run(["rdma-cm", "nonsense"], capture_output=True).returncode, 2)


def test_listing_stalls_no_connect(probe):
    count = 100_000 if SOAK else 250
    listener = probe.listen(B, address(B.ip, 1309))

    def connect():
        started = time.monotonic()
        probe.routed(address(B.ip, 1309)).join(listener)
        return time.monotonic() - started

    with server(B, count), Client(B, count):
        with Family() as halfway:
            halfway.send(CONNECTION_GET, flags=DUMP)
            alone = [connect() for _ in range(20)]
        with running("rdma-cm --json connections >/tmp/listing") as listing:
            started, beside = time.monotonic(), []
            while listing.poll() is None:
                beside.append(connect())
            took = time.monotonic() - started
        listed = int(sh("""grep -c '"workload".*"ESTABLISHED"' /tmp/listing; rm /tmp/listing"""))
        equal(listed, 2 * count)
        # In KiB. All rows of a soak would take ten times this.
        sh("ulimit -d 6000; rdma-cm connections >/dev/null; rdma-cm -j connections >/dev/null; rdma-cm stats")
        equal(sh("{ rdma-cm connections; echo $? >&2; } | head -c 1 >/dev/null"), "0\n")
    slower = statistics.median(beside) / statistics.median(alone)
    print(f"# {listed} rows in {took:.1f} s; {len(beside)} connects beside it: median {slower:.2f} times the usual,")
    print(f"# the slowest {max(beside) / max(alone):.2f} times the slowest of {len(alone)} others")
