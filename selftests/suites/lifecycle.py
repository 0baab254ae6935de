# SPDX-License-Identifier: GPL-2.0
"""Devices and the module itself come and go. At unload, the module warns of any id that is left."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from errno import EINVAL

from lib import ktap, network
from lib.ktap import equal
from lib.network import A, B, Host
from lib.probe import Event, Probe, path
from lib.scenes import A_TO_B, SERVICE, WINDOW
from lib.system import leaks, loaded_cm, running, sh, wait_until

SILENT = path(A.ip, "10.0.0.99")


def populate(probe, stages, silent):
    """Leaves a connection after each number of steps, a DREQ that outlives its id, and `silent`
    calls to a host that does not exist."""
    listener = probe.listen(SERVICE, B)
    for steps in (*stages, 2):
        active = probe.create(A)
        active.call("req", service=SERVICE, packet_life=23, **A_TO_B)
        passive = listener.next_request()
        life = [
            (passive, "rep", active),
            (active, "rtu", passive),
            (active, "dreq", passive),
            (passive, "drep", active),
        ]
        for sender, call, receiver in life[:steps]:
            sender.call(call)
            receiver.expect(Event[call.upper()])
    active.call("destroy")
    for _ in range(silent):
        probe.create(A).call("req", remote_timeout=21, **SILENT)


def test_remove_devices_under_load():
    with Probe() as probe, ExitStack() as programs:
        populate(probe, stages=(0, 1, 3, 4), silent=WINDOW + 4)
        programs.enter_context(running(B.command(f"cmtime -b {B.ip} -c 50 -q 100000")))
        B.wait_for_listener()
        wanted = B.counter("rx_msgs/rtu") + 5
        client = programs.enter_context(running(f"cmtime -s {B.ip} -c 50 -q 200000 -t 60000"))
        wait_until(lambda: B.counter("rx_msgs/rtu") >= wanted, "the storm of connections")
        assert client.poll() is None, "the load has ended already"
        with ThreadPoolExecutor() as both:
            list(both.map(Host.remove_device, (A, B)))
    equal(sh("ls /sys/class/infiniband"), "")
    A.add_device()
    B.add_device()


def test_id_outlives_the_device_of_its_path():
    """The id is on B, but its path starts on A."""
    with Probe() as probe:
        stranded = probe.create(B)
        stranded.call("req", find_source=1, remote_timeout=16, **SILENT)
        A.remove_device()
        A.add_device()
        equal(stranded.errno("rej"), EINVAL)
        stranded.call("req", find_source=1, **SILENT)


def test_twenty_loads_and_unloads():
    sh("rmmod rdma_ucm rdma_cm")
    for cycle in range(20):
        with Probe() as probe, A.counting("tx_msgs/dreq"):
            populate(probe, stages=(cycle % 5,), silent=1)
        sh("rmmod cm_probe ib_cm rust_rdma")
        equal(A.counters(), {})
        sh("modprobe cm_probe")
        equal(loaded_cm(), "rust")


def test_nothing_leaked():
    A.remove_device()
    B.remove_device()
    sh("rmmod cm_probe ib_cm rust_rdma")
    equal(leaks(), "")


if __name__ == "__main__":
    network.set_up(modules="cm_probe rdma_ucm")
    ktap.main(globals())
