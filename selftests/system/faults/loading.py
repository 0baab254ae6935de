# SPDX-License-Identifier: GPL-2.0
"""Each allocation fails in turn while a module loads. It does not load, or it says which device it cannot serve."""

import ctypes
from errno import ENOMEM
from functools import partial
from pathlib import Path

from lib.caller import libc
from lib.failslab import ANY_MODULE
from lib.kernel_log import KernelLog
from lib.ktap import equal
from lib.network import A, B
from lib.system import sh
from lib.ucm import CLASS

from . import hosts
from .hosts import SIW
from .sweep import sweep_text


def rdma_cm_serves():
    directory = Path("/sys/kernel/config/rdma_cm", A.device)
    try:
        directory.mkdir()
    except OSError:
        return False
    directory.rmdir()
    return True


# In the order of loading, each with what shows that it serves A's device.
SERVES = {
    "ib_cm": lambda: Path("/sys/class/infiniband", A.device, "ports/1/cm_rx_msgs").exists(),
    "iw_cm": lambda: True,
    "rdma_cm": rdma_cm_serves,
    # Not the file in /dev: the driver core tells nobody if it has had no memory for that.
    "rdma_ucm": lambda: Path("/sys/class/misc/rdma_cm").exists(),
    "ib_ucm": lambda: any(CLASS.glob("ucm*")),
}


def insert(image):
    """Returns the errno. A program would take longer to start than the module to load."""
    return ctypes.get_errno() if libc.init_module(image, ctypes.c_ulong(len(image)), b"") else 0


def load_once(module, image, fault):
    with KernelLog() as log, fault.armed():
        errno = insert(image)
    if errno:
        fault.excuse(errno)
        return equal(errno, ENOMEM)
    try:
        if not SERVES[module]():
            fault.excuse(log.lines())
            assert any("cannot serve device" in line for line in log.lines()), log.lines()
    finally:
        equal(libc.delete_module(module.encode(), 0), 0)


def test_module_load():
    """One device is enough, and each further one would cost as many loads again."""
    B.remove_device()
    SIW.remove_device()
    sh("rmmod soft_hca")
    hosts.unload()
    load_each()


def load_each():
    for module in SERVES:
        image = Path(sh(f"modinfo -n {module}").strip()).read_bytes()
        # Where the module will be is not known, but nothing else that this task calls is in a module.
        sweep_text(partial(load_once, module, image), f"loading {module}", ANY_MODULE, "call", own_task=True)
        equal(insert(image), 0)
