# SPDX-License-Identifier: GPL-2.0
"""The Rust API for ULPs, through ulp_probe and the samples."""

import re
from contextlib import contextmanager
from enum import IntEnum
from errno import ECONNRESET, errorcode
from functools import partial
from ipaddress import ip_address

from lib import ktap, network, tool
from lib.echo import PORT, Samples
from lib.hca import A1
from lib.kernel_log import KernelLog
from lib.ktap import equal
from lib.network import A, B, W
from lib.rdma import RdmaProbe, address
from lib.system import leaks, sh, stock, wait_until

Scene = IntEnum("Scene", "CONVERSE REJECT DROP_REQUEST DROP_IN_HANDLER STAY MIGRATE INTERRUPT NOBODY DAWDLE", start=0)
SAMPLES = Samples.built()
CONSUMER_DEFINED, INVALID_SERVICE_ID = 28, 8
RC_ACKNOWLEDGE = 0x11
# That of the samples.
DEPTH = 16


class Play(KernelLog):
    def of(self, who):
        # The debug kernel has no names for errnos.
        named = partial(re.sub, r"Error\((\d+)\)", lambda it: errorcode[int(it[1])])
        return [named(line) for line in self.lines(f"ulp_probe: {who} ")]

    def until(self, who, line):
        self.wait_for(f"ulp_probe: {who} {line}")

    def until_established(self):
        for who in "client", "server":
            self.until(who, "Established")

    def whole(self, who):
        """Waits until the handler has been dropped, and returns what came before."""
        self.until(who, "dropped")
        *lines, last = self.of(who)
        equal(last, "dropped")
        return lines


@contextmanager
def playing(scene, host=None, options=""):
    with Play() as play:
        sh(f"modprobe ulp_probe scene={scene} host={int(ip_address(host.ip)) if host else 0} {options}")
        try:
            yield play
        finally:
            sh("[ ! -e /sys/module/ulp_probe ] || rmmod ulp_probe")
    assert "ulp_probe" not in sh("for it in cm_id qp cq pd; do rdma resource show $it; done")


@contextmanager
def infiniband():
    sh("modprobe soft_hca")
    try:
        wait_until(lambda: A1.is_up, "the adapter")
        yield
    finally:
        sh("rmmod soft_hca")


def converse(host):
    with playing(Scene.CONVERSE, host) as play:
        limits = ["Err(EMSGSIZE)", "Err(EAGAIN) after 4"]
        equal(play.whole("client"), ["Established(welcome)", *limits, "Closed(Disconnected)", "Err(ENOTCONN)"])
        equal(play.whole("server"), ["Established()", "Closed(Disconnected)"])
        equal(play.of("listener"), ["Request(hello)"])


def test_conversation():
    converse(A)
    converse(W)


def test_conversation_on_the_c_managers():
    with stock("rdma_cm", "iw_cm", "ib_cm", users="rdma_ucm rdma_probe"), SAMPLES.loaded("rust_echo_server", B):
        equal(SAMPLES.client_pings(A, B, 20), "20 of 20 messages came back: Disconnected")


def test_silent_peer_ends_a_connection_that_has_a_time():
    with infiniband(), playing(Scene.STAY, options="peer_timeout=4") as play:
        play.until_established()
        A1.pull()
        for who in "client", "server":
            play.until(who, "Closed")
            equal(play.of(who)[1], "Closed(Failed(ETIMEDOUT))")


def test_listener_with_freebind_outlives_its_device():
    with A.without_device(), playing(Scene.DAWDLE, A, "freebind=1") as play:
        A.add_device()
        with RdmaProbe() as probe:
            probe.routed(address(A.ip, 7000), B).call("connect", qp_num=1, data=b"early")
            play.until("listener", "Request(early)")
        A.remove_device()
        equal(play.of("listener"), ["Request(early)"])


def test_rejection_has_its_data():
    for host, reason in (A, CONSUMER_DEFINED), (W, -ECONNRESET):
        with playing(Scene.REJECT, host) as play:
            equal(play.whole("client"), [f"Rejected({reason}, busy)"])


def test_dropped_request_is_rejected():
    for host, reason in (A, CONSUMER_DEFINED), (W, -ECONNRESET):
        with playing(Scene.DROP_REQUEST, host) as play:
            equal(play.whole("client"), [f"Rejected({reason}, )"])


def test_nobody_listens():
    for host, line in (A, f"Rejected({INVALID_SERVICE_ID}, )"), (W, "Closed(Failed(ECONNREFUSED))"):
        with playing(Scene.NOBODY, host) as play:
            equal(play.whole("client"), [line])


def test_handlers_drop_their_owners():
    for host in A, W:
        with playing(Scene.DROP_IN_HANDLER, host) as play:
            equal(play.whole("listener"), ["Request(hello)"])
            equal(play.whole("client"), ["Established(welcome)"])
            equal(play.whole("server"), ["Established()", "Closed(Disconnected)"])
            equal(tool.rows("listeners", module="ulp_probe"), [])


def test_unloading_closes_everything():
    for host in A, W:
        with playing(Scene.STAY, host) as play:
            play.until_established()
            equal(len(tool.rows("connections", module="ulp_probe", state="ESTABLISHED")), 2)
            sh("rmmod ulp_probe")
            equal({play.of(who)[-1] for who in ("listener", "client", "server")}, {"dropped"})


def test_device_removal():
    for host in A, W:
        with playing(Scene.STAY, host) as play:
            play.until_established()
            with host.without_device():
                equal(play.whole("listener"), ["Request(hello)", "DeviceRemoved"])
                endings = {play.whole(who)[-1] for who in ("client", "server")}
                # The first to go tells the other.
                assert "Closed(DeviceRemoved)" in endings and endings <= {
                    "Closed(DeviceRemoved)",
                    "Closed(Disconnected)",
                }


def test_establish_from_hard_irq():
    with playing(Scene.INTERRUPT, A) as play, A.dropping("rtu"):
        SAMPLES.peer_pings(B, A, 3, port=7000)
        equal(play.whole("server"), ["early, Err(ENOTCONN)", "Established()", "Closed(Disconnected)"])
        equal(play.of("interrupt"), ["Ok(()) Ok(())"])


def test_migration():
    with infiniband(), playing(Scene.MIGRATE) as play:
        play.until("client", "PathLoaded")
        assert tool.rows("connections", path="port 1 to lid33", alternate_path="port 2 to lid34")
        A1.pull()
        equal(play.whole("client"), ["Established(welcome)", "PathLoaded(Ok(()))", "Migrated", "Closed(Disconnected)"])
        equal(play.whole("server"), ["Established()", "Migrated", "Closed(Disconnected)"])


def test_echo_samples():
    for one, other in (A, B), (W, W):
        SAMPLES.server_serves_peer(one, other)
        SAMPLES.client_pings_peer(one, other)


def test_echo_server_at_its_depth():
    for server, client in (A, B), (W, W):
        with SAMPLES.loaded("rust_echo_server", server):
            SAMPLES.peer_pings(client, server, 200, depth=DEPTH)


def test_messages_overtake_acknowledgments():
    """The server's first echoes stay under way, though the client has them and sends more."""
    rule = f"udp dport 4791 @th,64,8 {RC_ACKNOWLEDGE} numgen inc mod 1000000 < {DEPTH} counter drop"
    sh(f"nft 'table inet acks {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}'")
    try:
        with SAMPLES.loaded("rust_echo_server", A):
            SAMPLES.peer_pings(B, A, 4 * DEPTH, depth=DEPTH)
        assert f"packets {DEPTH} " in sh("nft list table inet acks")
    finally:
        sh("nft delete table inet acks")


def test_next_message_comes_while_the_handler_runs():
    """On iWARP a message that finds no buffer breaks the connection."""
    with playing(Scene.DAWDLE, W) as play:
        SAMPLES.peer_pings(W, W, 16, port=7000, depth=4)
        equal(play.whole("server"), ["Established()", "Closed(Disconnected)"])


def test_echo_server_needs_no_rtu():
    with SAMPLES.loaded("rust_echo_server", B), B.dropping("rtu"):
        equal(SAMPLES.client_pings(A, B, 20), "20 of 20 messages came back: Disconnected")


def test_c_sample_needs_no_rtu():
    with SAMPLES.loaded("establish_server", B), B.dropping("rtu"):
        SAMPLES.peer_pings(A, B, 1)


def test_servers_unload_with_a_client():
    for name in "rust_echo_server", "establish_server":
        with RdmaProbe() as probe:
            with SAMPLES.loaded(name, B):
                client = probe.routed(address(B.ip, PORT)).with_qp()
                client.call("connect")
                client.expect(client.kinds.ESTABLISHED)
            client.expect(client.kinds.DISCONNECTED)


@ktap.soak_only
def test_nothing_leaked():
    sh("rmmod rdma_probe rdma_ucm rdma_cm iw_cm ib_cm")
    equal(leaks(), "")


if __name__ == "__main__":
    network.set_up(modules="rdma_ucm rdma_probe", devices=(A, B, W))
    ktap.main(globals())
