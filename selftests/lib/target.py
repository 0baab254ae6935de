# SPDX-License-Identifier: GPL-2.0
"""The sample NVMe-oF target, and what the stock host does with it."""

import json
import os
from contextlib import AbstractContextManager
from pathlib import Path

from . import storage
from .echo import Samples
from .ktap import equal, includes
from .network import Host
from .system import SOAK, sh

NQN = "nqn.2026-01.example:rust"
MODULE = "rust_nvme_target"


def load(host: Host, parameters: str = "") -> None:
    Samples.built().load(MODULE, host, parameters)


def serving(host: Host, parameters: str = "") -> AbstractContextManager[None]:
    return Samples.built().loaded(MODULE, host, parameters)


def session(ip: str, options: str = "", nqn: str = NQN) -> AbstractContextManager[str]:
    return storage.nvme_session(ip, options=f"--queue-size=64 {options}", nqn=nqn)


def discover(ip: str, port: int = storage.NVME_PORT, nqn: str = NQN) -> None:
    (entry,) = json.loads(sh(f"nvme discover -t rdma -a {ip} -s {port} -o json"))["records"]
    includes(entry, trtype="rdma", adrfam="ipv6" if ":" in ip else "ipv4", traddr=ip, trsvcid=str(port), subnqn=nqn)


def verify_random_io(disk: str) -> None:
    """With all sizes equally likely, fio would hardly ever pick one that fits a capsule."""
    sizes = "512/20:1536/10:4k/20:4608/10:36k/20:128k/12:516k/4:1m/4"
    job = f"""fio --name=job --filename={disk} --direct=1 --ioengine=libaio --iodepth=32 --rw=randrw --bssplit={sizes}
        --blockalign=512 --io_size={512 if SOAK else 16}m --size=60m --verify=crc32c --verify_fatal=1
        --serialize_overlap=1 --verify_state_save=0 --randseed=18 --output-format=json --output=/tmp/fio.json"""
    sh(" ".join(job.split()), timeout=3600)
    (report,) = json.loads(Path("/tmp/fio.json").read_text())["jobs"]
    equal(report["error"], 0)
    assert report["write"]["total_ios"] > 50 and report["read"]["io_bytes"] > report["write"]["io_bytes"], report
    assert report["iodepth_level"]["32"] > 25, report["iodepth_level"]
    storage.write_and_read_back(disk, 2 << 20)


def exercise(ip: str) -> None:
    """Discovers, verifies random I/O, and leaves files for a second session to find."""
    discover(ip)
    files = {f"/tmp/disk/{size}": os.urandom(size) for size in (1, 5000, 1_500_000)}
    with session(ip) as disk:
        verify_random_io(disk)
        sh(f"mkfs.ext4 -qF {disk} 16m; mkdir -p /tmp/disk; mount -t ext4 {disk} /tmp/disk")
        for name, data in files.items():
            Path(name).write_bytes(data)
        sh("umount /tmp/disk")
    with session(ip) as disk:
        sh(f"e2fsck -fn {disk}; mount -t ext4 {disk} /tmp/disk")
        found = {name: Path(name).read_bytes() for name in files}
        sh("umount /tmp/disk")
    assert found == files, "the files have changed"
