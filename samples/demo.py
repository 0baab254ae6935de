# SPDX-License-Identifier: GPL-2.0
"""What `make demo` runs in the guest."""

import os

from lib import network, storage
from lib.network import A, B
from lib.probe import Event, Probe, State, path
from lib.system import loaded_cm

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


def main() -> None:
    network.set_up(modules="cm_probe")
    assert loaded_cm() == "rust"
    say(f"\nLinux {os.uname().release} is up, with the Rust ib_cm under the stock rdma_cm.\n")
    iser()
    say()
    lost_rtu()
    say("\nBoth worked.")


if __name__ == "__main__":
    main()
