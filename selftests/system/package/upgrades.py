# SPDX-License-Identifier: GPL-2.0
"""What each kernel would load, at every step of an installation, an upgrade or a removal.

This runs in the sandbox, where dpkg is quick, and loads nothing. It keeps each state that it meets,
and states.py loads them all in a guest.

There are two kernels, RUNNING and NEXT, and these packages. The tests build on each other.

first   Version 0.1.0, for RUNNING. Its modules are of another build, and do not mix with ours.
        It has no rdma_ucm.
older   All modules of that build, packaged as today.
ours    Today's, for RUNNING.
next    Today's, for NEXT.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import zlib
from contextlib import contextmanager, suppress
from pathlib import Path
from select import select
from tempfile import TemporaryFile

from lib import ktap
from lib.ktap import equal
from lib.system import TWINS, sh

RUNNING, NEXT = os.environ["RUNNING"], os.environ["NEXT"]
TREES, RULES = Path("/lib/modules"), Path("/usr/lib/modprobe.d")
INITRD = Path(f"/boot/initrd.img-{RUNNING}")
OURS = "updates/rust-rdma-cm"
MODULES = frozenset({*TWINS, "ib_ucm", "rust_rdma"})
# When dpkg comes to this file, it has replaced or deleted some of the modules but not all.
MIDWAY = rf"{re.escape(RUNNING)}/{OURS}/iw_cm\.ko$"
# The database is empty but for the kernels.
DPKG = "dpkg --force-depends"


def make(target, build):
    """Returns what the make target runs once the modules are built."""
    return f"env -C /src rust/scripts/package/install --{target} $PWD/kdir $PWD/{build} ''"


def keep(name, release):
    """The name starts with the stack that must load, and then says whether there is a fallback."""
    if not (state := Path("states", name)).exists():
        shutil.copytree(TREES / release, state / "modules")
        shutil.copytree(RULES, state / "rules")


def stack_of(release):
    index = (TREES / release / "modules.dep.bin").read_bytes()
    files = [TREES / release / name.decode() for name in sorted(set(re.findall(rf"{OURS}/\w+\.ko".encode(), index)))]
    assert all(map(Path.exists, files)), f"the index of {release} names deleted files"
    lacks = MODULES - {file.stem for file in files}
    stack = {MODULES: "c", frozenset(): "rust", frozenset({"rdma_ucm"}): "first"}.get(lacks, "either")
    falls_back = any(RULES.glob("*rust-rdma-cm*.conf"))
    digest = zlib.crc32(b"".join([index, *map(Path.read_bytes, files)]))
    keep(f"{stack}-{'fallback' if falls_back else 'plain'}-{digest:x}", release)
    return stack


def stacks():
    return stack_of(RUNNING), stack_of(NEXT)


def step_through(command, kill_at=None):
    """Checks both kernels before each file is renamed or removed. Returns the exit status and the output."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener, TemporaryFile("w+") as output:
        Path("/run/pause").unlink(missing_ok=True)
        listener.bind("/run/pause")
        listener.listen()
        environment = os.environ | {"LD_PRELOAD": f"{Path.cwd()}/pause", "PAUSE_SOCKET": "/run/pause"}
        job = subprocess.Popen(command, shell=True, env=environment, stdout=output, stderr=output, process_group=0)
        ended, steps = os.pidfd_open(job.pid), 0
        try:
            while ended not in select([listener, ended], [], [])[0]:
                with listener.accept()[0] as paused:
                    file = paused.recv(4096).decode().rstrip("\0")
                    if kill_at and re.search(kill_at, file):
                        os.killpg(job.pid, signal.SIGKILL)
                    # Other files do not concern modprobe.
                    elif re.search(r"modprobe\.d|modules|\.ko", file):
                        steps += 1
                        stacks()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
            job.wait()
            os.close(ended)
        assert steps, f"{command} never paused"
        output.seek(0)
        return job.returncode, output.read()


def run(command, running, following="c"):
    """Says which stack each kernel must end up with."""
    status, output = step_through(command)
    assert status == 0, output
    equal(stacks(), (running, following))
    assert not any(Path("/etc/depmod.d").glob("*"))


def install(package, running="rust", following="c"):
    run(f"{DPKG} -i {package}.deb", running, following)


def start_from(package):
    sh(f"{DPKG} -i {package}.deb")


def interrupt(command, at):
    """Kills the command. Then something runs depmod, before the command is repeated."""
    status, output = step_through(command, kill_at=at)
    assert status == -signal.SIGKILL, output
    stacks()
    sh(f"depmod {RUNNING}")
    stacks()


@contextmanager
def initramfs(name):
    """Gives RUNNING one for the length of the block, and keeps what has become of it."""
    sh(f"update-initramfs -c -k {RUNNING}")
    try:
        yield
        sh(f"mkdir -p initramfs/{name}/sys; unmkinitramfs {INITRD} initramfs/{name}")
    finally:
        INITRD.unlink()


def test_install():
    with initramfs("installed"):
        install("older")
    keep("rust-fallback-older", RUNNING)


def test_upgrade():
    install("ours")
    keep("rust-fallback-ours", RUNNING)


def test_upgrade_for_another_kernel():
    with initramfs("left"):
        install("next", "c", "rust")


def test_removal():
    start_from("ours")
    with initramfs("removed"):
        run(f"{DPKG} -r rust-rdma-cm", "c")
    equal(sh(f"find {RULES} /usr/lib/dracut /usr/share/initramfs-tools -name '*rust-rdma-cm*'"), "")


def test_upgrade_from_the_first_version():
    start_from("first")
    install("ours")


def test_upgrade_from_the_first_version_for_another_kernel():
    start_from("first")
    with initramfs("left-by-the-first"):
        install("next", "c", "rust")


def test_downgrade_to_the_first_version():
    install("first", "first")


def test_failed_upgrade_leaves_the_first_version():
    whole = Path("ours.deb").read_bytes()
    Path("/tmp/cut.deb").write_bytes(whole[: len(whole) * 9 // 10])
    equal(step_through(f"{DPKG} -i /tmp/cut.deb")[0], 1)
    equal(stacks(), ("first", "c"))


def test_index_that_the_first_version_broke_is_mended():
    folder = TREES / RUNNING / OURS
    sh(f"{DPKG} -r rust-rdma-cm; install -D -t {folder} older/*.ko; depmod {RUNNING}; rm -r {folder}")
    start_from("next")
    equal(stacks(), ("c", "rust"))


def test_interrupted_upgrades():
    for old, new, outcome in (
        ("first", "ours", ("rust", "c")),
        ("first", "next", ("c", "rust")),
        ("older", "next", ("c", "rust")),
    ):
        start_from(old)
        interrupt(f"{DPKG} -i {new}.deb", MIDWAY)
        install(new, *outcome)


def test_interrupted_removal():
    start_from("ours")
    interrupt(f"{DPKG} -r rust-rdma-cm", MIDWAY)
    run(f"{DPKG} -r rust-rdma-cm", "c")


def test_make_install():
    run(make("install", "older"), "rust")
    interrupt(make("install", "ours"), r"^ib_ucm\.ko")
    run(make("install", "ours"), "rust")
    run(make("uninstall", "ours"), "c")


if __name__ == "__main__":
    # Changes are kept in memory. The initramfs is the smallest that has the managers.
    sh(f"""for it in usr etc; do
            mkdir -p /tmp/$it/upper /tmp/$it/work
            mount -t overlay -o userxattr,lowerdir=/$it,upperdir=/tmp/$it/upper,workdir=/tmp/$it/work changes /$it
        done
        for it in /boot /usr/lib/modules /var/lib/dpkg /var/log; do mount -t tmpfs nothing $it; done
        {DPKG} -i kernel.deb next-kernel.deb; depmod {RUNNING}; depmod {NEXT}
        cd /usr/share/initramfs-tools; rm -r conf-hooks.d/* scripts/*/*
        cd hooks; rm dmsetup fsck iscsi keymap resume thermal udev zz-busybox
        echo rdma_ucm >>/etc/initramfs-tools/modules
        printf '%s\\n' MODULES=list BUSYBOX=n COMPRESSLEVEL=1 >/etc/initramfs-tools/conf.d/small
        printf '%s=y\\n' CONFIG_RD_ZSTD CONFIG_MODULE_DECOMPRESS >/boot/config-{RUNNING}""")
    ktap.main(globals(), cm=None)
