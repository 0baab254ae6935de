# SPDX-License-Identifier: GPL-2.0
"""Devices and the modules themselves come and go. At unload, a module warns of any id that is left."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from errno import EINVAL

from lib import ktap, network
from lib.ktap import equal
from lib.network import A, B, Host, W
from lib.probe import Event, Probe, path
from lib.rdma import PORT, UD, RdmaProbe, address, mask
from lib.rdma import Event as RdmaEvent
from lib.rdma_scenes import LIFE, connection, querying
from lib.scenes import A_TO_B, SERVICE, WINDOW
from lib.system import SOAK, TWINS, leaks, loaded_managers, running, sh, wait_until

SILENT = path(A.ip, "10.0.0.99")
UNLOAD = f"rmmod cm_probe rdma_probe {' '.join(TWINS)} rust_rdma"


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


def populate_rdma(probe, stages):
    """Leaves ids that go with their device: connections in these stages, and some of other kinds."""
    doomed = dict(destroy_on=mask(RdmaEvent.DEVICE_REMOVAL))
    for port, until in enumerate(stages, PORT):
        connection(probe, until, port=port, qps=until == "established", **doomed)
    connection(probe, "established", host=W, qps=True, **doomed)
    connection(probe, "requested", **UD | doomed)
    querying(probe).call("behave", **doomed)
    probe.bound(A, address(A.ip), **UD | doomed).call("join", addr=address("239.1.2.3"))


def test_remove_devices_under_load():
    with Probe() as probe, RdmaProbe() as rdma_probe, ExitStack() as programs:
        populate(probe, stages=(0, 1, 3, 4), silent=WINDOW + 4)
        populate_rdma(rdma_probe, LIFE)
        wildcard = rdma_probe.listen(B, address("0.0.0.0", 6000))
        programs.enter_context(running(B.command(f"cmtime -b {B.ip} -c 50 -q 100000")))
        wait_until(lambda: "cmtime" in B.sh("rdma resource show cm_id"), "cmtime to listen")
        wanted = B.counter("rx_msgs/rtu") + 5
        client = programs.enter_context(running(f"cmtime -s {B.ip} -c 50 -q 200000 -t 60000"))
        wait_until(lambda: B.counter("rx_msgs/rtu") >= wanted, "the storm of connections")
        assert client.poll() is None, "the load has ended already"
        with ThreadPoolExecutor() as together:
            list(together.map(Host.remove_device, (A, B, W)))
        equal(sh("ls /sys/class/infiniband"), "")
        for host in (A, B, W):
            host.add_device()
        rdma_probe.routed(address(B.ip, 6000)).join(wildcard)


def test_id_outlives_the_device_of_its_path():
    """The id is on B, but its path starts on A."""
    with Probe() as probe:
        stranded = probe.create(B)
        stranded.call("req", find_source=1, remote_timeout=16, **SILENT)
        A.remove_device()
        A.add_device()
        equal(stranded.errno("rej"), EINVAL)
        stranded.call("req", find_source=1, **SILENT)


def test_loads_and_unloads():
    for cycle in range(20 if SOAK else 3):
        with Probe() as probe, RdmaProbe() as rdma_probe, A.counting("tx_msgs/dreq"):
            populate(probe, stages=(cycle % 5,), silent=1)
            populate_rdma(rdma_probe, (LIFE[cycle % 5],))
        sh(UNLOAD)
        equal(A.counters(), {})
        sh("modprobe -a cm_probe rdma_probe rdma_ucm")
        equal(loaded_managers(), dict.fromkeys(TWINS, "rust"))


def test_nothing_leaked():
    for host in (A, B, W):
        host.remove_device()
    sh(UNLOAD)
    equal(leaks(), "")


if __name__ == "__main__":
    network.set_up(modules="cm_probe rdma_probe rdma_ucm", devices=(A, B, W))
    network.pin_neighbours()
    ktap.main(globals())
