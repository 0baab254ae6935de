# SPDX-License-Identifier: GPL-2.0
"""The life of the package on a machine that has only Debian's kernel. The tests build on each other."""

import os
import re
import subprocess
from pathlib import Path

from lib import ktap, network, storage, target, tool
from lib.echo import Samples
from lib.ktap import equal
from lib.network import A, B
from lib.system import SOAK, TWINS, loaded_managers, sh

RELEASE = os.uname().release
INITRD = f"/boot/initrd.img-{RELEASE}"
# apt takes long to start under emulation.
INSTALL, REMOVE = ("apt-get -y install", "apt-get -y remove") if SOAK else ("dpkg -i", "dpkg -r")
# The commands of the manual, from its section on switching.
SWITCH = re.findall(r"(?s)Switching on a live machine.*?::\n\n(.*?)\n\n", Path("installing.rst").read_text())[0]


def log_in(stack):
    with storage.iser_disk() as disk:
        equal(loaded_managers(), dict.fromkeys(TWINS, stack))
        storage.write_and_read_back(disk, 1 << 20)
        if stack == "rust":
            tool.row("connections", state="ESTABLISHED", module="ib_iser", remote=f"{A.ip}:3260")


def ours_are_in_the_initramfs():
    return "updates/rust-rdma-cm/rdma_cm.ko" in sh(f"lsinitramfs {INITRD}")


def test_needs_its_kernel():
    refused = subprocess.run(["dpkg", "-i", "ours.deb"], capture_output=True, text=True)
    assert refused.returncode and f"depends on linux-modules-{RELEASE} (= " in refused.stderr, refused
    sh(f"dpkg -r rust-rdma-cm; dpkg -i kernel.deb; depmod {RELEASE}")
    network.set_up(modules="rdma_ucm iw_cxgb4")
    if SOAK:
        sh(f"""echo rdma_cm >>/etc/initramfs-tools/modules
            echo MODULES=list >/etc/initramfs-tools/conf.d/small
            echo CONFIG_RD_ZSTD=y >/boot/config-{RELEASE}
            update-initramfs -c -k {RELEASE}""")


def test_install_and_switch():
    assert "stay in use until they are reloaded" in sh(f"{INSTALL} ./ours.deb")
    equal(set(tool.report()["stack"].values()), {"c"})
    sh(SWITCH)
    equal(set(tool.report()["stack"].values()), {"rust"})
    equal(set(os.listdir("/sys/module/rdma_cm/holders")), {"rdma_ucm", "iw_cxgb4"})
    assert not SOAK or ours_are_in_the_initramfs()


def test_iser_on_ours():
    log_in("rust")


def test_samples_talk_to_librdmacm():
    samples = Samples("samples", "samples/echo_peer")
    samples.server_serves_peer(A, B)
    samples.client_pings_peer(A, B)
    with samples.loaded("establish_server", A):
        samples.peer_pings(B, A, 1)


def test_target_serves_the_stock_host():
    sh("modprobe nvme_rdma")
    with Samples("samples", "").loaded(target.MODULE, B), target.session(B.ip) as disk:
        storage.write_and_read_back(disk, 1 << 20)
    sh("rmmod nvme_rdma")


def test_remove_and_switch_back():
    sh(f"{REMOVE} rust-rdma-cm")
    equal([*Path("/usr/lib").glob("rust-rdma-cm"), *Path("/usr/bin").glob("rdma-cm")], [])
    sh(SWITCH)
    assert not os.path.exists("/sys/module/rust_rdma")
    assert not SOAK or not ours_are_in_the_initramfs()


def test_iser_on_the_c_ones():
    log_in("c")


def test_install_under_enforced_signatures():
    """The package is signed, but with a key that the kernel does not know."""
    Path("/sys/module/module/parameters/sig_enforce").write_text("1")
    assert "enforces module signatures" in sh(f"{INSTALL} ./ours.deb")
    assert "Key was rejected" in sh(SWITCH)
    equal(set(tool.report()["stack"].values()), {"c"})
    equal(loaded_managers(), dict.fromkeys(TWINS, "c"))
    assert {"rdma_ucm", "iw_cxgb4"} <= set(os.listdir("/sys/module/rdma_cm/holders"))


if __name__ == "__main__":
    sh("cd /; for it in /src /cache /usr/lib/modules; do mount -t tmpfs nothing $it; done")
    ktap.main(globals(), cm=None)
