# SPDX-License-Identifier: GPL-2.0
"""ib_ucm in one guest. ucm.sh builds the programs that this needs."""

import os
from contextlib import ExitStack
from errno import EPERM
from functools import cache, partial

from lib import ktap, network
from lib.caller import Caller, Caller32
from lib.ktap import equal
from lib.network import A, B
from lib.peer import Peer
from lib.system import PROGRAMS, finish, leaks, loaded_cm, running, sh, wait_until
from lib.ucm import Ioctl, Write, errno_of
from lib.ucm_scenes import SPARE, in_child

from . import commands, errors, flaws, paths, system


@cache
def caller(bits):
    return {64: Caller, 32: Caller32}[bits]()


def run(test, bits, interface):
    """Gives the test a file if it has an interface, and afterwards answers the DREQs that would be resent."""
    equal(loaded_cm("ib_ucm"), "rust")
    with ExitStack() as stack:
        peer = stack.enter_context(Peer())
        stack.callback(peer.confirm_disconnects)
        test(stack.enter_context(interface(caller(bits))) if interface else caller(bits), peer)


def variants(module, widths, interfaces):
    for name, test in vars(module).items():
        for bits in widths if name.startswith("test_") else ():
            for interface in interfaces:
                way = (interface.__name__.lower() if interface else "") + (str(bits) if len(widths) > 1 else "")
                yield f"{name}:{way}".rstrip(":"), partial(run, test, bits, interface)


def test_sample():
    B.add_device()
    with running(B.command(f"{PROGRAMS}/ucm_echo {B.device}")) as server:
        equal(server.stdout.readline(), "listening\n")
        client = sh(f"{PROGRAMS}/ucm_echo {A.device} {A.ip} {B.ip} 'over rxe'")
        equal(client, "connected\nreceived: over rxe\ndisconnected\n")
        equal(finish(server), client)
    B.remove_device()


def test_random_commands():
    calls = 100_000 if system.SOAK else 2_000
    seed = os.environ.get("SEED", 1)
    replug = f"rdma link del {SPARE.device}; rdma link add {SPARE.device} type rxe netdev {SPARE.link}"
    print("#", sh(f"{PROGRAMS}/fuzz /dev/infiniband/ucm1 {SPARE.ip} {seed} {calls} '{replug}'", 2400).strip())


def test_exclusive_namespaces():
    def elsewhere():
        os.unshare(os.CLONE_NEWNET)
        equal(errno_of(Ioctl, caller(64), SPARE), EPERM)

    sh(f"ip netns del {B.namespace}")
    wait_until(lambda: not sh("rdma system set netns exclusive || true"), "the other namespaces to go")
    in_child(elsewhere)
    with Ioctl(caller(64), SPARE) as file:
        file.create()


def test_nothing_leaked():
    sh("rmmod ib_ucm ib_cm")
    equal((os.path.exists("/sys/class/infiniband_cm"), os.path.exists("/dev/infiniband/ucm1")), (False, False))
    equal(leaks(), "")


if __name__ == "__main__":
    network.set_up(modules="ib_ucm ib_uverbs", devices=(A,))
    sh(f"ip link add {SPARE.link} type dummy; ip link set {SPARE.link} arp on")
    SPARE.bring_up()
    SPARE.add_device()
    both = (Ioctl, Write)
    suite = dict(variants(commands, (64, 32), both))
    suite |= variants(errors, (64, 32), [None])
    suite |= variants(flaws, [64], both)
    suite |= variants(paths, [64], both)
    suite |= variants(system, [64], [None])
    ktap.main(suite | globals())
