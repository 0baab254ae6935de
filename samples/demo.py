# SPDX-License-Identifier: GPL-2.0
"""What `make demo` runs in the guest."""

import os
import time

from lib import apm, network, rdma, storage, tool
from lib.hca import Port
from lib.network import A, B
from lib.probe import Event, Probe, State, path
from lib.system import loaded_managers, sh

MEBIBYTES = 4
SERVICE = 0x1234


def say(line: str = "") -> None:
    print(line, flush=True)


def iser() -> None:
    say("1. The stock iSER target and initiator, over soft RoCE")
    with storage.iser_disk() as disk:
        say(f"   logged in to {storage.IQN}; the disk is {disk}")
        storage.write_and_read_back(disk, MEBIBYTES << 20)
        say(f"   wrote {MEBIBYTES} MiB of random data and read the same bytes back")
    sent = (f"{A.counter(f'tx_msgs/{kind}')} {kind.upper()}" for kind in ("req", "rep", "rtu", "dreq", "drep"))
    say(f"   logged out; ib_cm sent {', '.join(sent)}")


def lost_rtu() -> None:
    say("2. A connection whose RTU is lost")
    with Probe() as probe, B.dropping("rtu") as dropped:
        listener = probe.listen(SERVICE, B)
        client = probe.create(A)
        client.call("req", service=SERVICE, **path(A.ip, B.ip))
        server = listener.next_request()
        server.call("rep")
        client.expect(Event.REP)
        client.call("rtu")
        assert not server.pending(wait=0.5)
        say(f"   the network dropped {dropped()} RTU: client {client.state.name}, server {server.state.name}")

        assert server.call("notify", irq=1)["in_hardirq"]
        say("   the server called ib_cm_notify(COMM_EST) from a timer interrupt, in hard irq")
        server.expect(Event.USER_ESTABLISHED)
        assert server.state == State.ESTABLISHED and not server.pending()
        say(f"   it got exactly one event, USER_ESTABLISHED: server {server.state.name}")


def failover() -> None:
    def name(port: Port) -> str:
        return f"{port.device} port {port.number}"

    def lose_cable() -> Port:
        pulled = pair.fail_over()
        say(f"   pulled the cable of {name(pulled)}: PATH_MIG, and the messages now leave by {name(pair.ports[0])}")
        return pulled

    say("3. A connection that loses each of its two paths, on software InfiniBand adapters")
    sh("modprobe -a soft_hca apm_probe")
    with apm.stage() as (probe, _):
        pair = apm.RdmaPair(probe).start()
        pair.await_armed()
        say(f"   rdma_cm connected {name(pair.ports[0])} to {name(pair.ports[1])}; numbered messages flow both ways")
        lose_cable().plug()
        pair.rearm()
        say("   plugged it back and called rdma_set_alt_path(): LAP, APR, and both QPs are armed again")
        lose_cable()
        say(f"   all {pair.stop()} messages arrived, once each and in order")
        pair.disconnect()


def restart() -> None:
    say("4. An idle connection whose peer restarts, with default settings")
    sh("modprobe rdma_probe")
    with rdma.RdmaProbe() as probe:
        listener = probe.listen(B, destroy_on=rdma.mask(rdma.Event.DEVICE_REMOVAL))
        client = probe.routed()
        client.join(listener)
        with A.losing(100, surely=False):
            B.remove_device()
        B.add_device()
        back = time.monotonic()
        say("   the server's adapter was made anew, and no goodbye got out; the C stack would never notice")
        client.expect(rdma.Event.DISCONNECTED)
        say(f"   the client got DISCONNECTED {time.monotonic() - back:.0f} s later")
        say(f"   rdma-cm says: {tool.row('failures', module='rdma_probe')['cause']}")


def main() -> None:
    network.set_up(modules="cm_probe rdma_cm")
    assert set(loaded_managers().values()) == {"rust"}
    say(f"\nLinux {os.uname().release} is up, with the Rust connection managers in place of the C ones.\n")
    iser()
    say()
    lost_rtu()
    say()
    failover()
    say()
    restart()
    say("\nAll four worked.")


if __name__ == "__main__":
    main()
