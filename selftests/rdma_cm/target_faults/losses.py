# SPDX-License-Identifier: GPL-2.0
"""The target, its device, its link or its memory goes while a host is at work."""

from contextlib import contextmanager
from glob import glob
from pathlib import Path

from lib import ktap, storage, target, tool
from lib.ktap import equal
from lib.network import A, B, W
from lib.system import failing_under, running, sh, text_range, wait_until

from .host import BLOCK, MIB, READ, WRITE, in_capsule, io, session

TRANSFER_ERROR = 4
HASTY = "--keep-alive-tmo=10 --reconnect-delay=1 --nr-io-queues=1 --queue-size=16"


def state():
    return "".join(Path(it).read_text().strip() for it in glob("/sys/class/nvme/*/state"))


def queues():
    return tool.rows("connections", module=target.MODULE, state="ESTABLISHED")


@contextmanager
def at_work(ip):
    """Yields a disk that fio is busy with."""

    def writes():
        return int(sh("awk '/nvme/ { sum += $8 } END { print sum }' /proc/diskstats"))

    job = "--direct=1 --ioengine=libaio --iodepth=8 --rw=randrw --bsrange=4k-128k --time_based --runtime=900 --thread"
    with target.session(ip, HASTY) as disk:
        with running(f"fio --name=job --filename={disk} --offset=1m {job} --continue_on_error=all"):
            wait_until(lambda: writes() > 20, "fio")
            yield disk
        if state():
            storage.write_and_read_back(disk, MIB)


def await_reconnect():
    wait_until(lambda: state() == "live" and len(queues()) == 2, "the host to reconnect")


def test_unloading():
    for host in B, W:
        with target.serving(host, "size_mib=4"), at_work(host.ip):
            sh(f"rmmod {target.MODULE}")
            wait_until(lambda: state() == "connecting", "the host to notice")
            target.load(host, "size_mib=4")
            await_reconnect()


def test_device_removal():
    with target.serving(B, "size_mib=4"), at_work(B.ip):
        with B.without_device():
            equal(queues(), [])
            wait_until(lambda: state() == "connecting", "the host to notice")
        await_reconnect()


def test_device_removal_on_siw():
    """The host has the same device, and so deletes its controller."""
    with target.serving(W, "size_mib=4"):
        with at_work(W.ip), W.without_device():
            equal(queues(), [])
            wait_until(lambda: not state(), "the host to give up")
        with target.session(W.ip, HASTY) as disk:
            storage.write_and_read_back(disk, MIB)


def test_link_is_killed():
    for host, link in (B, B.link), (W, "lo"):
        with target.serving(host, "size_mib=4"), at_work(host.ip):
            host.sh(f"ip link set {link} down")
            try:
                wait_until(lambda: state() != "live" and not queues(), "both ends to notice")
            finally:
                host.sh(f"ip link set {link} up")
                B.pin_neighbour(A.ip, A.mac)
            await_reconnect()


@ktap.soak_only
def test_link_swallows_everything():
    rule = "chain in { type filter hook input priority 0; udp dport 4791 drop; }"
    with target.serving(B, "size_mib=4"), at_work(B.ip):
        B.sh(f"nft 'table inet hole {{ {rule}; }}'")
        try:
            wait_until(lambda: state() != "live" and not queues(), "both ends to notice")
        finally:
            B.sh("nft delete table inet hole")
        await_reconnect()


def test_data_path_without_memory():
    """Only rdma_rw allocates: for a list of pages, and on iWARP for each READ."""
    for server, client, small_write in (B, A, 0), (W, W, TRANSFER_ERROR):
        with target.serving(server, "size_mib=1"), session(server, client) as (_, queue):
            large = [io(it, queue.at(MIB), 0, MIB // BLOCK) for it in (WRITE, READ)]
            with failing_under(*text_range("rust_rdma"), frames=8) as failures:
                equal(queue.status(io(WRITE, in_capsule(BLOCK)) + b"x" * BLOCK), 0)
                equal(queue.status(io(READ, queue.at(BLOCK))), 0)
                equal(failures(), 0)
                equal(queue.status(io(WRITE, queue.at(BLOCK))), small_write)
                queue.window[:] = b"y" * MIB
                equal([queue.status(it) for it in large], [TRANSFER_ERROR] * 2)
            equal(queue.contents(MIB), b"x" * BLOCK + bytes(MIB - BLOCK))
            equal([queue.status(it) for it in large], [0, 0])
