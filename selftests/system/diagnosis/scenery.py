# SPDX-License-Identifier: GPL-2.0
"""Who runs the tool, and what goes wrong around it."""

import json
import os
import re
import select
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from lib import network, tool
from lib.network import A, B, gid
from lib.system import PATIENCE, sh, wait_until

NOBODY = 65534
AS_NOBODY = f"setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups"
IN_CONTAINER = B.command("unshare --pid --fork --kill-child")
MANUAL = Path("/src/Documentation/troubleshooting.rst").read_text()


def documented():
    """Returns the wordings of each kind of cause, as the manual has them."""
    entries = re.findall(r"(?m)^``(\w+)``: (.+)\n    \S", MANUAL)
    kinds = {kind: [] for kind, _ in entries}
    for kind, wordings in entries:
        kinds[kind] += wordings.split("; ")
    return kinds


def is_documented(row):
    cause = re.sub(r"^gave up after [\d.]+ m?s: ", "", row["cause"])
    patterns = (re.sub(r"\b(N|M|LINK|TYPE|REASON|SERVICE|STEP|ERRNO)\b", ".+", it) for it in documented()[row["kind"]])
    return any(re.fullmatch(it, cause) for it in patterns)


def run(arguments, prefix=""):
    """Returns the exit status, and all that was printed."""
    done = subprocess.run(f"{prefix} rdma-cm {arguments} 2>&1", shell=True, stdout=subprocess.PIPE, text=True)
    return done.returncode, done.stdout


def causes_at(place):
    """Waits for failures there, and returns their causes. A time of giving up is T, and a number of tries N."""
    rows = wait_until(lambda: tool.report(f"failures {place}")["failures"], f"a failure at {place}")
    return {re.sub(r"\d+ tr(y|ies)", "N tries", re.sub(r"[\d.]+ m?s:", "T:", it["cause"])) for it in rows}


def await_gid(host, ip):
    wait_until(lambda: gid(ip).hex(":", 2) in sh(f"cat {host.sysfs}/gids/[0-7] 2>/dev/null || true"), "a GID")


@contextmanager
def link_down(host):
    host.sh(f"ip link set {host.link} down")
    try:
        for it in A, B:
            wait_until(lambda it=it: "DOWN" in (it.sysfs / "state").read_text(), "the port to follow")
        yield
    finally:
        host.ip_batch(f"link set {host.link} up\naddr replace {host.ip6}/64 dev {host.link} nodad")
        for it in A, B:
            wait_until(lambda it=it: "ACTIVE" in (it.sysfs / "state").read_text(), "the port")
            await_gid(it, it.ip)
        network.pin_neighbours()


@contextmanager
def route(text):
    sh(f"ip route add {text}")
    try:
        yield
    finally:
        sh(f"ip route del {text}")


def watchers():
    """Counts the sockets of generic netlink that are in a group."""
    tables = (it.sh("cat /proc/net/netlink").splitlines()[1:] for it in (A, B))
    return sum(row[1] == "16" and int(row[3], 16) != 0 for table in tables for row in map(str.split, table))


class Watch:
    def __init__(self, arguments="--json", prefix=""):
        before, self.unread = watchers(), b""
        self.process = subprocess.Popen(f"exec {prefix} rdma-cm watch {arguments}", shell=True, stdout=subprocess.PIPE)
        wait_until(lambda: watchers() > before, "the watch to begin")
        # It joins two groups.
        time.sleep(0.2)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdout.close()
        # A closed pipe ends it, quietly.
        assert self.process.wait(PATIENCE) == 0

    def line(self):
        while b"\n" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "nothing more has come"
            more = os.read(self.process.stdout.fileno(), 65536)
            assert more, "the watch has ended"
            self.unread += more
        line, self.unread = self.unread.split(b"\n", 1)
        return line.decode()

    def until(self, **fields):
        """Returns what comes, up to a row with these fields."""
        rows = [json.loads(self.line())]
        while not fields.items() <= rows[-1].items():
            rows.append(json.loads(self.line()))
        return rows
