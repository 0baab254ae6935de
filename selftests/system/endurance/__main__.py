# SPDX-License-Identifier: GPL-2.0
"""Sets up both links, runs the workers side by side, and checks that nothing is left."""

import faulthandler
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

from lib import pair, storage
from lib.system import TWINS, sh, wait_until

from . import churn, disks, mischief
from .run import Run, host


def split_the_cable(run):
    """Puts two links on it, so that one device can go while the other carries on."""
    script = ["link add name bridge0 type bridge", "link set eth0 master bridge0", "link set bridge0 up"]
    script += ["address flush eth0", f"address add {pair.HOSTS[run.cm].ip}/24 dev bridge0"]
    for link in (run.steady, run.flaky):
        script += [f"link add {link.link} address {link.mac} type veth peer name {link.link}-port"]
        script += [f"link set {link.link}-port master bridge0 up"]
    sh("sysctl -q net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2")
    run.steady.ip_batch("\n".join(script))
    for link in (run.steady, run.flaky):
        link.bring_up()
        link.add_device()


def main(cm):
    guest = pair.Guest(cm, "rdma_probe")
    guest.me.remove_device()
    # NVMe waits out several timeouts in a row for a target whose device has gone.
    sh("sysctl -q kernel.hung_task_timeout_secs=400")
    other = "c" if cm == "rust" else "rust"
    run = Run(cm, int(os.environ["SEED"]), *(host(side, link) for side in (cm, other) for link in ("steady", "flaky")))
    split_the_cable(run)

    with ExitStack() as servers:
        servers.enter_context(storage.iser_target(run.steady.ip))
        servers.enter_context(storage.iscsid(cm))
        servers.enter_context(storage.nvme_target(run.steady.ip, disks.STEADY))
        servers.enter_context(storage.nvme_target("0.0.0.0", disks.FLAKY))
        guest.meet()
        run.end = time.monotonic() + 60 * float(os.environ["MINUTES"])
        workers = (churn.work, disks.iser, disks.nvme, disks.flaky_nvme, mischief.kill_programs, mischief.lose)
        with ThreadPoolExecutor(len(workers)) as pool:
            jobs = [pool.submit(run.work, worker) for worker in workers]
            while wait(jobs, timeout=60).not_done:
                print(f"{cm} so far: {run.summary()}", flush=True)
                if not run.goes_on():
                    faulthandler.dump_traceback()
        print(f"# {cm}: {run.summary()}", flush=True)
        for job in jobs:
            job.result()
        guest.meet()

    wait_until(lambda: not sh("rdma resource show cm_id"), "the last id to go")
    guest.meet()
    for link in (run.steady, run.flaky):
        link.remove_device()
    if cm == "rust":
        # Each of ours warns of an id that is left.
        sh(f"rmmod ib_isert ib_iser nvmet_rdma nvme_rdma rdma_probe {' '.join(TWINS)} rust_rdma")
    expected = ("established", "disconnected", "rejected", "devices removed", "programs killed", "messages lost")
    for what in (*expected, "pings", "MiB over iSER", "MiB over NVMe", "MiB over the flaky link"):
        assert run.tally[what], f"no {what}"


main(sys.argv[1])
