# SPDX-License-Identifier: GPL-2.0
"""One blow at ids in every state. Whoever waits is told, nothing hangs, and afterwards new ids connect."""

import os
import select
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from errno import EBADF, EINVAL, ENODEV, ENOENT, ETIMEDOUT
from pathlib import Path

from lib import hca, iwarp
from lib.ktap import equal
from lib.network import A, B
from lib.rdma import Event, address, let_go_of_namespace, mask
from lib.rdma_scenes import hang_up
from lib.system import PATIENCE, SOAK, sh, wait_until

from . import hosts
from .consumers import RoceProbe, UcmFile
from .hosts import SIW, Rdma, check_service
from .population import Population

IW_PLACE, IW_PEER = ("10.1.0.1", 7000), ("10.1.0.2", 8000)
# A thread that hangs in the kernel must not keep the suite from reporting that.
background = ThreadPoolExecutor(3)


def test_destroy_in_every_state():
    with Population(adapters=True) as ids:
        for victim in ids.ib + ids.rdma + ids.iwarp[::-1]:
            victim.end.call("destroy")
        for victim in ids.ib + ids.rdma:
            victim.check_farewell()
    check_service()


@contextmanager
def killed_heir(sleep=signal.pause):
    """Starts a process that inherits every file, and kills it once the block has closed ours. Yields its id."""
    if not (child := os.fork()):
        try:
            sleep()
        finally:
            os._exit(1)
    try:
        yield child
    finally:
        os.kill(child, signal.SIGKILL)


def reap(child):
    equal(background.submit(os.waitpid, child, 0).result(PATIENCE)[1], signal.SIGKILL)


def test_kill_in_every_state():
    """The process dies while it waits for an event of ucm. Both ends of rdma_cm's connections go with it."""
    with Population(adapters=True) as ids:
        waiting = next(file for file in ids.victim_files if isinstance(file, UcmFile))
        os.set_blocking(waiting.fd, True)

        def sleep():
            while True:
                waiting.call("event")

        with killed_heir(sleep) as child:
            for file in ids.victim_files[:]:
                ids.close_file(file)
            wait_until(lambda: "[ib_ucm]" in Path(f"/proc/{child}/stack").read_text(), "the process to sleep")
        reap(child)
        for victim in ids.ib:
            victim.check_farewell()
    check_service()


def await_removal(end):
    """The end of its connection, or of a query, may come first."""
    while end.next_event()["type"] != Event.DEVICE_REMOVAL:
        pass


def check_gone(victims):
    """A probe destroys its ids when their device goes, and ucm does so for its user."""
    for victim in victims:
        if isinstance(file := victim.probe, UcmFile):
            equal((victim.errno("show"), file.ucm.poll()), (ENODEV, select.POLLERR | select.POLLHUP))
        else:
            assert victim.errno("show")


def try_everything(ends, calls):
    """Whatever state an id is in by now, a call returns, and with no error but these."""
    for end in ends:
        for call in calls:
            assert (errno := end.errno(call)) in (0, EINVAL, ENODEV, ENOENT), f"{call}: {os.strerror(errno)}"


def test_remove_the_device_in_every_state():
    with Population(adapters=True) as ids:
        doomed = ids.rdma_ends(on=(B.device, SIW.device, hca.B1.device))
        removals = [background.submit(it) for it in (B.remove_device, SIW.remove_device, lambda: sh("rmmod soft_hca"))]
        for end in doomed:
            await_removal(end)
        assert not any(removal.done() for removal in removals), "a device has gone while an id was on it"
        for end in doomed:
            end.call("destroy_qp")
            end.call("destroy")
        for removal in removals:
            removal.result(PATIENCE)
        check_gone(victim.end for victim in ids.ib)
        try_everything((it.survivor for it in ids.ib if it.survivor and it.survivor.probe.place == A), ("dreq", "rej"))
        try_everything((it.survivor for it in ids.rdma if it.survivor), ["disconnect"])
    B.add_device()
    SIW.add_device()
    sh("modprobe soft_hca")
    check_service()


def has_gid():
    for index in range(10):
        with suppress(OSError):
            if "0a00:0002" in (B.sysfs / f"gids/{index}").read_text():
                return True
    return False


def test_remove_the_address_in_every_state():
    def change(verb):
        B.ip_batch("\n".join(f"addr {verb} {host.ip}/24 dev {host.link}" for host in (B, SIW)))

    with Population(adapters=False) as ids:
        probe, place = ids.rdma_probe, address(B.ip, hosts.new_port())
        listener = probe.listen(B, place)
        survivor = probe.nearby(place).with_qp()
        victim = survivor.join(listener)
        change("del")
        try:
            wait_until(lambda: not has_gid(), "the GID to go")
            # The DREQ of one gets no answer, and that of the other cannot be sent.
            for end, errno in ((survivor, ETIMEDOUT), (victim, EINVAL)):
                end.call("set_cm_timeout", timeout=12, retries=1)
                end.call("disconnect")
                equal(end.expect(Event.DISCONNECTED)["status"], -errno)
                end.expect(Event.TIMEWAIT_EXIT)
            try_everything((it.end for it in ids.ib), ("rep", "rtu", "dreq", "drep", "sidr_rep"))
            try_everything((it.end for it in ids.rdma), ("accept", "disconnect"))
            for it in ids.ib + ids.rdma:
                it.end.call("destroy")
        finally:
            # First, since destroying an iWARP id that connects waits for TCP.
            change("add")
            B.pin_neighbour(A.ip, A.mac)
        wait_until(has_gid, "the GID")
    check_service()
    with Rdma() as probe:
        probe.connection(B, A, "established")


def test_remove_the_address_under_resends():
    """The part of the test above that can stop the port, made quick: the route goes a moment before the GID."""
    place = address(B.ip, port := hosts.new_port())
    # With another address the link keeps its pinned neighbours.
    B.sh(f"ip addr add 10.0.9.2/24 dev {B.link}")
    with Rdma() as probe, RoceProbe(B) as sender, A.dropping("sidr_req"):
        listener = probe.listen(B, address("0.0.0.0", port))
        for done in range(300 if SOAK else 5):
            asking = [sender.create() for _ in range(6)]
            for end in asking[:3]:
                end.send("sidr_req", service=1, timeout=10)
            with hosts.without_address(B):
                for end in asking[3:]:
                    end.errno("sidr_req", **sender.terms("sidr_req", service=1, timeout=10))
                wait_until(lambda: not has_gid(), "the GID to go")
                for end in asking:
                    end.call("destroy")
            wait_until(has_gid, "the GID")
            try:
                passive = (active := probe.nearby(place)).join(listener)
                hang_up(passive, active)
            except (AssertionError, TimeoutError) as error:
                error.add_note(f"after {done + 1} removals:\n{B.sh('rdma resource show qp')}")
                raise
            for end in (active, passive):
                end.call("destroy")
    B.sh(f"ip addr del 10.0.9.2/24 dev {B.link}")


def test_delete_the_namespace_in_every_state():
    """It lasts as long as an id of rdma_cm or a file of ucm is in it. Then it takes the veth, and A's device too."""

    def devices():
        return {A.device, B.device, SIW.device} & set(os.listdir("/sys/class/infiniband"))

    with Population(adapters=False) as ids:
        inside = ids.rdma_ends(on=(B.device, SIW.device, ""))
        outside = ids.rdma_ends(on=[A.device])
        let_go_of_namespace(B)
        sh(f"ip netns del {B.namespace}")
        connected = next(it for it in ids.rdma if "established" in it.scene)
        hang_up(connected.end, connected.survivor)
        for end in outside:
            end.call("behave", destroy_on=mask(Event.DEVICE_REMOVAL))
        equal(len(devices()), 3)
        for end in inside:
            end.call("destroy")
        ids.close_file(file := next(file for file in ids.victim_files if isinstance(file, UcmFile)))
        for end in outside:
            await_removal(end)
            equal(end.errno("show"), EBADF)
        wait_until(lambda: not devices(), "the namespace to go")
        check_gone(end for it in ids.ib for end in (it.end, it.survivor) if end and end.probe is not file)
    wait_until(lambda: not Path("/sys/class/net", A.link).exists(), "the link to go")
    hosts.set_up()
    check_service()


def iw_cm_population(consumer, provider):
    """Leaves an id in each state. Returns them, and the provider's ends of the two whose destruction has to wait."""

    def listening():
        (listener := consumer.create()).run("listen", local=IW_PLACE, status=4)
        ids.append(listener)
        return listener, provider.take(iwarp.Call.LISTEN)

    def requested():
        provider.event(door, iwarp.Event.REQUEST, local=IW_PLACE, remote=IW_PEER)
        ids.append(listener.next_request()[0])

    def connecting():
        ids.append(consumer.create())
        ids[-1].run("connect", local=IW_PLACE, remote=IW_PEER, number=len(ids))
        return provider.take(iwarp.Call.CONNECT)

    ids = [consumer.create()]
    listener, door = listening()
    requested()
    for events in (["REPLY"], ["REPLY", "DISCONNECT"], ["REPLY", "CLOSE"]):
        endpoint = connecting()
        for event in events:
            provider.event(endpoint, iwarp.Event[event])
        ids[-1].expect(iwarp.Event.REPLY)
    # Ids are destroyed in order, so the end of a listener shows that it is the turn of the next.
    listening()
    unsettled = [connecting()]
    listening()
    requested()
    ids[-1].run("accept", number=len(ids))
    return ids, [*unsettled, provider.take(iwarp.Call.ACCEPT)]


def test_iw_cm_in_every_state():
    """siw passes through some states too quickly, so here the provider is scripted. It has no use for addresses."""

    def destroy():
        for it in ids:
            it.run("destroy")

    def kill():
        with killed_heir() as child:
            consumer.close()
        reap(child)

    for blow in (destroy, kill, lambda: provider.run("unplug")):
        with iwarp.Provider() as provider, iwarp.Consumer() as consumer:
            ids, unsettled = iw_cm_population(consumer, provider)
            done = background.submit(blow)
            for endpoint in (None, *unsettled):
                provider.take(iwarp.Call.UNLISTEN, lambda call: call.what == iwarp.Call.UNLISTEN)
                if endpoint:
                    provider.event(endpoint, iwarp.Event.CLOSE)
            done.result(PATIENCE)
            provider.take(iwarp.Call.REJECT, lambda call: call.what == iwarp.Call.REJECT)
            equal(provider.run("qp_references"), 0)
