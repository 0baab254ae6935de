# SPDX-License-Identifier: GPL-2.0
"""Loads the managers in each state that upgrades.py has kept. Enforcement cannot be undone, so it is last."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from lib import ktap
from lib.ktap import equal
from lib.system import TWINS, finish, loaded_managers, sh, start

# These two are also there under their digests.
OLDER, OURS = "rust-fallback-older", "rust-fallback-ours"
STATES = sorted(set(os.listdir("states")) - {OLDER, OURS})


def modprobe(state, arguments="rdma_ucm"):
    """Returns the command. The modules of both kernels are this one's."""
    return f"""unshare -m sh -ec 'mount --bind states/{state}/modules /lib/modules/{os.uname().release}
        mount --bind states/{state}/rules /usr/lib/modprobe.d; modprobe {arguments}'"""


def unload(*more):
    modules = (*TWINS, "rust_rdma", *more)
    if loaded := [module for module in modules if os.path.exists(f"/sys/module/{module}")]:
        subprocess.run(["rmmod", *loaded], check=True)


@contextmanager
def unloading():
    try:
        yield
    finally:
        unload()


def loads(command, stack):
    with unloading():
        sh(command)
        managers = loaded_managers()
        equal(tuple(managers), TWINS)
        expected = dict.fromkeys(TWINS, "rust") | {"rdma_ucm": "c"} if stack == "first" else dict.fromkeys(TWINS, stack)
        assert stack == "either" or managers == expected, (command, managers)


def initramfs_loads(name, stack):
    """With nothing loaded before, so that it must have all that it needs."""
    unload("ib_uverbs", "ib_uverbs_support", "ib_core")
    loads(f"unshare -m sh -ec 'cd initramfs/{name}; mount --bind /sys sys; chroot . /sbin/modprobe rdma_ucm'", stack)


def test_every_state():
    assert {state.split("-")[0] for state in STATES} == {"rust", "first", "c", "either"}, STATES
    for state in STATES:
        loads(modprobe(state), state.split("-")[0])


def test_every_initramfs():
    for name, stack in {"installed": "rust", "left": "c", "left-by-the-first": "c", "removed": "c"}.items():
        initramfs_loads(name, stack)


def test_further_modules_load_beside_those_of_the_last_build():
    with unloading():
        sh(modprobe(OLDER, "ib_cm"))
        sh(modprobe(OURS))
        equal(loaded_managers(), {"ib_cm": "rust", "iw_cm": "c", "rdma_cm": "c", "rdma_ucm": "c"})


def test_settings_of_modprobe_still_count():
    settings = Path("/etc/modprobe.d/local.conf")
    settings.write_text("options ib_cm early_resend=0\ninstall rdma_cm /bin/false\n")
    try:
        with unloading():
            sh("! " + modprobe(OURS))
            equal(loaded_managers(), {"ib_cm": "rust", "iw_cm": "rust"})
            equal(Path("/sys/module/ib_cm/parameters/early_resend").read_text(), "0\n")
    finally:
        settings.unlink()


def test_lockdown_begins_later():
    sh("mount -t securityfs none /sys/kernel/security; echo integrity >/sys/kernel/security/lockdown")
    loads(modprobe(OURS), "c")
    initramfs_loads("installed", "c")


def test_enforcement_begins_later():
    Path("/sys/module/module/parameters/sig_enforce").write_text("1")
    # Only version 0.1.0 may lack the fallback, and it has one index.
    equal(len([state for state in STATES if state.startswith(("rust-plain", "first-plain"))]), 1)
    for state in OURS, *(state for state in STATES if state.startswith("either")):
        loads(modprobe(state), "c")
    initramfs_loads("installed", "c")


def test_several_fall_back_at_once():
    for job in [start(modprobe(OURS)) for _ in range(4)]:
        finish(job)
    equal(loaded_managers(), dict.fromkeys(TWINS, "c"))


if __name__ == "__main__":
    ktap.main(globals(), cm=None)
