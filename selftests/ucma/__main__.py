# SPDX-License-Identifier: GPL-2.0
"""rdma_ucm in one guest. Host B has no device, but a scripted peer. ucma.sh builds the programs that this needs."""

import os
from errno import EBADF, EMFILE, ENOBUFS, ENOMEM, ENXIO, errorcode

from lib import ktap, network, ucma
from lib.kernel_log import KernelLog
from lib.ktap import equal
from lib.network import A, W
from lib.system import PROGRAMS, SOAK, TWINS, leaks, sh
from lib.ucm_scenes import SPARE

from . import charging, events, options, waiting


def test_random_commands():
    calls, seed = 200_000 if SOAK else 3_000, os.environ.get("SEED", 1)
    replug = f"""rdma link del {SPARE.device}; rdma link add {SPARE.device} type rxe netdev {SPARE.link}
        rmmod soft_hca; modprobe soft_hca"""
    with KernelLog() as log:
        lines = sh(f"{PROGRAMS}/scramble {seed} {calls} '{replug}' {A.ip} {SPARE.ip} {W.ip}", 6000).splitlines()
    worked, errnos, kinds = (dict(map(int, it.split(":")) for it in line.split()) for line in lines)
    print(f"# {sum(worked.values()) + sum(errnos.values())} calls, of which {sum(worked.values())} worked")
    print("#", *(f"{errorcode.get(number, number)}:{count}" for number, count in errnos.items()))
    print("#", *(f"{ucma.NAMES.get(number, number)}:{count}" for number, count in kinds.items()))
    equal((log.lines("rdma_ucm:"), errnos.keys() & {EBADF, EMFILE, ENOBUFS, ENOMEM}), ([], set()))
    assert ucma.EVENTS["CONNECT_REQUEST"] in kinds
    if SOAK:
        equal({name for name, it in ucma.COMMANDS.items() if it.number not in worked}, {"GET_OPTION"})
        wanted = "CONNECT_RESPONSE REJECTED ESTABLISHED DISCONNECTED DEVICE_REMOVAL MULTICAST_JOIN USER"
        assert ENXIO in errnos and {ucma.EVENTS[name] for name in wanted.split()} <= kinds.keys()


def test_nothing_leaked():
    sh(f"rmmod {' '.join(TWINS)} rust_rdma")
    assert not os.path.exists(ucma.NODE) and not os.path.exists("/proc/sys/net/rdma_ucm")
    equal(leaks(), "")


if __name__ == "__main__":
    # In one go, so that their code lies side by side.
    sh("modprobe -a ib_uverbs rdma_rxe siw; modprobe rdma_ucm")
    network.set_up(modules="soft_hca", devices=(A, W))
    network.pin_neighbours()
    sh(f"ip link add {SPARE.link} type dummy; ip link set {SPARE.link} arp on")
    SPARE.bring_up()
    SPARE.add_device()
    ktap.main(vars(events) | vars(waiting) | vars(options) | vars(charging) | globals())
