# SPDX-License-Identifier: GPL-2.0
"""The stock iSER, NVMe-oF, SRP and NFS servers and clients."""

import errno
import mmap
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from glob import glob
from pathlib import Path

from .network import A, Host, behind_rxe
from .system import running, sh, wait_until

IQN = "iqn.2003-01.org.linux-iscsi.guest:disk"
NQN = "nqn.2014-08.org.nvmexpress:guest-disk"
NVME_PORT = 4420
SRP_PORT = 5555


class LoginError(Exception):
    """No session came about."""


def _log_in(command: str) -> str:
    try:
        return sh(command)
    except RuntimeError as error:
        raise LoginError(*error.args) from None


def _device_file(name: str) -> str:
    def opens() -> bool:
        """The file appears a moment before the disk can be opened."""
        with suppress(OSError), open(f"/dev/{name}", "rb"):
            return True
        return False

    wait_until(opens, "the disk's device file")
    return f"/dev/{name}"


@contextmanager
def iser_target(ip: str) -> Iterator[None]:
    """Serves a RAM disk."""
    store = "/sys/kernel/config/target/core/rd_mcp_0/disk"
    target = f"/sys/kernel/config/target/iscsi/{IQN}"
    portal = f"np/{ip}:3260"
    sh(f"""modprobe ib_isert
        mkdir -p {store} {target}/tpgt_1
        printf rd_pages=4096 >{store}/control
        echo 1 >{store}/enable
        cd {target}/tpgt_1
        mkdir lun/lun_0 {portal}
        ln -s {store} lun/lun_0/disk
        echo 1 >{portal}/iser
        echo 0 >attrib/authentication
        echo 0 >attrib/demo_mode_write_protect
        echo 1 >attrib/generate_node_acls
        echo 1 >enable""")
    yield
    sh(f"""cd {target}/tpgt_1
        echo 0 >enable
        rm lun/lun_0/disk
        rmdir lun/lun_0 {portal} {target}/tpgt_1 {target} {store}""")


@contextmanager
def iscsid(name: str = "guest") -> Iterator[int]:
    """Yields its process id."""
    sh("modprobe -a ib_iser sd_mod")
    Path("/etc/iscsi/initiatorname.iscsi").write_text(f"InitiatorName=iqn.1993-08.org.debian:{name}\n")
    with running("iscsid -f") as daemon:
        wait_until(lambda: "ISCSIADM" in Path("/proc/net/unix").read_text(), "iscsid")
        yield daemon.pid


@contextmanager
def iser_session(ip: str) -> Iterator[str]:
    """Yields the disk of a target."""
    node = f"iscsiadm -m node -T {IQN} -p {ip}:3260 -I iser"
    _log_in(f"{node} -o new; {node} --login")
    assert Path(glob("/sys/class/scsi_host/*/proc_name")[-1]).read_text() == "iscsi_iser\n"
    disks = wait_until(lambda: glob("/sys/class/iscsi_session/*/device/target*/*/block/*"), "the disk")
    yield _device_file(os.path.basename(disks[0]))
    sh(f"{node} --logout")
    assert not glob("/sys/class/iscsi_session/*")


@contextmanager
def iser_disk() -> Iterator[str]:
    """Yields the disk of a target on this host."""
    with iser_target(A.ip), iscsid() as daemon, ExitStack() as for_the_logout, iser_session(A.ip) as disk:
        yield disk
        # ib_isert warns if iscsid disconnects before the reply to its logout has been acknowledged.
        for_the_logout.enter_context(behind_rxe())
        os.sched_setaffinity(daemon, {0})
        os.sched_setscheduler(daemon, os.SCHED_IDLE, os.sched_param(0))


@contextmanager
def nvme_target(ip: str, number: int = 0) -> Iterator[None]:
    """Serves a RAM disk."""
    subsystem = f"/sys/kernel/config/nvmet/subsystems/{NQN}{number}"
    port = f"/sys/kernel/config/nvmet/ports/{number + 1}"
    sh(f"""modprobe -a nvmet_rdma nvme_rdma
        [ -e /dev/ram0 ] || modprobe brd
        mkdir -p {subsystem}/namespaces/1 {port}
        echo 1 >{subsystem}/attr_allow_any_host
        printf /dev/ram{number} >{subsystem}/namespaces/1/device_path
        echo 1 >{subsystem}/namespaces/1/enable
        cd {port}
        echo rdma >addr_trtype
        echo ipv4 >addr_adrfam
        echo {ip} >addr_traddr
        echo {NVME_PORT + number} >addr_trsvcid
        ln -s {subsystem} subsystems""")
    yield
    sh(f"""rm {port}/subsystems/{NQN}{number}
        rmdir {port} {subsystem}/namespaces/1 {subsystem}""")


@contextmanager
def nvme_session(ip: str, number: int = 0, options: str = "", nqn: str = "") -> Iterator[str]:
    """Yields the disk of a target."""
    options, nqn = f"--keep-alive-tmo=60 --queue-size=32 --output-format=json {options}", nqn or f"{NQN}{number}"
    answer = _log_in(f"nvme connect -t rdma -a {ip} -s {NVME_PORT + number} -n {nqn} {options}")
    controller = Path("/sys/class/nvme", re.findall(r"nvme\d+", answer)[-1])
    try:
        # With multipath, nvme0c1n1 is a path to nvme0n1.
        paths = wait_until(lambda: [it for it in os.listdir(controller) if re.match(r"nvme.*n1$", it)], "the disk")
        yield _device_file(re.sub(r"c\d+", "", paths[0]))
    finally:
        sh(f"nvme disconnect -n {nqn}")


@contextmanager
def nvme_disk(host: Host = A) -> Iterator[str]:
    """Yields the disk of a target on this host."""
    with nvme_target(host.ip), nvme_session(host.ip) as disk:
        yield disk
    assert not glob("/sys/class/nvme/*")


@contextmanager
def srp_disk(host: Host = A) -> Iterator[str]:
    """Yields the disk of a target on this host."""
    store, srpt = "/sys/kernel/config/target/core/rd_mcp_1/disk", "/sys/kernel/config/target/srpt"
    guid = Path(f"/sys/class/infiniband/{host.device}/node_guid").read_text().strip().replace(":", "")
    # Only a target that is named by its port's GUID knows initiators by their IP address.
    target = f"{srpt}/{(host.sysfs / 'gids/0').read_text().strip().split(':', 4)[4]}"
    sh(f"""modprobe -a ib_srpt ib_srp sd_mod
        mkdir -p {store} {target}/tpgt_1
        printf rd_pages=4096 >{store}/control
        echo 1 >{store}/enable
        echo {SRP_PORT} >{srpt}/discovery_auth/rdma_cm_port
        cd {target}/tpgt_1
        mkdir -p lun/lun_0 acls/{host.ip}/lun_0
        ln -s {store} lun/lun_0/disk
        ln -s $PWD/lun/lun_0 acls/{host.ip}/lun_0/disk
        echo 1 >enable""")
    request = f"id_ext={guid},ioc_guid={guid},dest={host.ip}:{SRP_PORT},ch_count=1"
    _log_in(f"echo {request} >/sys/class/infiniband_srp/srp-{host.device}-1/add_target")
    disks = wait_until(lambda: glob("/sys/class/srp_host/*/device/target*/*/block/*"), "the disk")
    yield _device_file(os.path.basename(disks[0]))
    sh("for port in /sys/class/srp_remote_ports/*; do echo 1 >$port/delete; done")
    wait_until(lambda: not glob("/sys/class/srp_host/*"), "the logout")
    sh(f"""cd {target}/tpgt_1
        echo 0 >enable
        rm acls/{host.ip}/lun_0/disk lun/lun_0/disk
        rmdir acls/{host.ip}/lun_0 acls/{host.ip} lun/lun_0 {target}/tpgt_1 {target} {store}
        echo 0 >{srpt}/discovery_auth/rdma_cm_port""")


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
        # A disk that is being removed has no blocks.
        if os.pwritev(fd, [written], 0) != size or os.preadv(fd, [read], 0) != size:
            raise OSError(errno.ENOSPC, "the disk has shrunk")
    finally:
        os.close(fd)
    assert written[:] == read[:], "the data came back changed"
