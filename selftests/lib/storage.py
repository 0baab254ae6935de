# SPDX-License-Identifier: GPL-2.0
"""The stock iSER, NVMe-oF and NFS servers and clients, both ends on one host."""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from glob import glob
from pathlib import Path

from .network import A, Host
from .system import running, sh, wait_until

IQN = "iqn.2003-01.org.linux-iscsi.guest:disk"
NQN = "nqn.2014-08.org.nvmexpress:guest-disk"


def _disk(pattern: str) -> str:
    name = os.path.basename(wait_until(lambda: glob(pattern), "the disk")[0])
    wait_until(lambda: os.path.exists(f"/dev/{name}"), "its device file")
    return f"/dev/{name}"


@contextmanager
def iser_disk() -> Iterator[str]:
    """Logs in to a RAM disk over iSER and yields its device; logs out and removes the target."""
    store = "/sys/kernel/config/target/core/rd_mcp_0/disk"
    target = f"/sys/kernel/config/target/iscsi/{IQN}"
    portal = f"{A.ip}:3260"
    sh(f"""modprobe -a ib_isert ib_iser sd_mod
        mkdir -p {store} {target}/tpgt_1
        printf rd_pages=4096 >{store}/control
        echo 1 >{store}/enable
        cd {target}/tpgt_1
        mkdir lun/lun_0 np/{portal}
        ln -s {store} lun/lun_0/disk
        echo 1 >np/{portal}/iser
        echo 0 >attrib/authentication
        echo 0 >attrib/demo_mode_write_protect
        echo 1 >attrib/generate_node_acls
        echo 1 >enable""")
    Path("/etc/iscsi/initiatorname.iscsi").write_text("InitiatorName=iqn.1993-08.org.debian:guest\n")
    node = f"iscsiadm -m node -T {IQN} -p {portal} -I iser"
    with running("iscsid -f"):
        wait_until(lambda: "ISCSIADM" in Path("/proc/net/unix").read_text(), "iscsid")
        sh(f"{node} -o new; {node} --login")
        assert Path(glob("/sys/class/scsi_host/*/proc_name")[-1]).read_text() == "iscsi_iser\n"
        yield _disk("/sys/class/iscsi_session/*/device/target*/*/block/*")
        sh(f"{node} --logout")
    assert not glob("/sys/class/iscsi_session/*")
    sh(f"""cd {target}/tpgt_1
        echo 0 >enable
        rm lun/lun_0/disk
        rmdir lun/lun_0 np/{portal} {target}/tpgt_1 {target} {store}""")


@contextmanager
def nvme_disk(host: Host = A) -> Iterator[str]:
    """Connects to a RAM disk over NVMe-oF and yields its device; disconnects and removes the target."""
    subsystem = f"/sys/kernel/config/nvmet/subsystems/{NQN}"
    port = "/sys/kernel/config/nvmet/ports/1"
    sh(f"""modprobe -a nvmet_rdma nvme_rdma
        [ -e /dev/ram0 ] || modprobe brd
        mkdir -p {subsystem}/namespaces/1 {port}
        echo 1 >{subsystem}/attr_allow_any_host
        printf /dev/ram0 >{subsystem}/namespaces/1/device_path
        echo 1 >{subsystem}/namespaces/1/enable
        cd {port}
        echo rdma >addr_trtype
        echo ipv4 >addr_adrfam
        echo {host.ip} >addr_traddr
        echo 4420 >addr_trsvcid
        ln -s {subsystem} subsystems
        nvme connect -t rdma -a {host.ip} -s 4420 -n {NQN} --keep-alive-tmo=60 --queue-size=32""")
    yield _disk("/sys/block/nvme[0-9]n1")
    sh(f"""nvme disconnect -n {NQN}
        rm {port}/subsystems/{NQN}
        rmdir {port} {subsystem}/namespaces/1 {subsystem}""")
    assert not glob("/sys/class/nvme/*")


@contextmanager
def nfs_mount(host: Host) -> Iterator[tuple[Path, Path]]:
    """Mounts a directory over RDMA, and yields it as the client and as the server has it."""
    sh("""modprobe -a nfsd rpcrdma
        mkdir -p /tmp/served /tmp/mounted /run/rpc_pipefs
        mount -t rpc_pipefs rpc_pipefs /run/rpc_pipefs
        mount -t nfsd nfsd /proc/fs/nfsd
        exportfs -o rw,fsid=0,no_root_squash,insecure '*:/tmp/served'""")
    # Only with nfsdcld does the server know that it can do without a grace period.
    with running("nfsdcld -F -p /run/rpc_pipefs -s /tmp/clients"), running("rpc.mountd -F --no-nfs-version 3"):
        wait_until(lambda: glob("/tmp/clients/*"), "nfsdcld")
        sh(f"""echo -3 >/proc/fs/nfsd/versions
            echo rdma 20049 >/proc/fs/nfsd/portlist
            echo 2 >/proc/fs/nfsd/threads
            mount -t nfs4 -o rdma,port=20049 {host.ip}:/ /tmp/mounted""")
        assert "proto=rdma" in Path("/proc/mounts").read_text()
        yield Path("/tmp/mounted"), Path("/tmp/served")
        sh("""umount /tmp/mounted
            echo 0 >/proc/fs/nfsd/threads
            exportfs -ua""")


def write_and_read_back(device: str, size: int) -> None:
    """Checks random data, past the page cache so that every byte crosses the connection twice."""
    written, read = mmap.mmap(-1, size), mmap.mmap(-1, size)
    written.write(os.urandom(size))
    fd = os.open(device, os.O_RDWR | os.O_DIRECT)
    try:
        assert os.pwritev(fd, [written], 0) == size
        assert os.preadv(fd, [read], 0) == size
    finally:
        os.close(fd)
    assert written[:] == read[:], "the data came back changed"
