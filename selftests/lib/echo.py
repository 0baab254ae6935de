# SPDX-License-Identifier: GPL-2.0
"""The echo samples, against their librdmacm peer."""

from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path
from typing import Self

from .kernel_log import KernelLog
from .ktap import equal
from .network import Host
from .system import PATIENCE, PROGRAMS, finish, running, sh

PORT = 7471


class Samples:
    def __init__(self, modules: str, peer: str) -> None:
        self.modules = modules
        self.peer = peer

    @classmethod
    def built(cls) -> Self:
        """Returns those of the checkout, which are built beside the tool."""
        return cls(f"{Path(sh('command -v rdma-cm').strip()).parents[2]}/samples", f"{PROGRAMS}/echo_peer")

    def load(self, name: str, host: Host, parameters: str = "") -> None:
        host.sh(f"insmod {self.modules}/{name}.ko {parameters}")

    @contextmanager
    def loaded(self, name: str, host: Host, parameters: str = "") -> Iterator[None]:
        self.load(name, host, parameters)
        try:
            yield
        finally:
            sh(f"rmmod {name}")

    def peer_pings(self, source: Host, server: Host, count: int, port: int = PORT, depth: int = 1) -> None:
        command = f"{self.peer} client {server.ip} {port} {count} {depth}"
        equal(source.sh(f"timeout {PATIENCE} {command}"), f"{count} messages echoed\n")

    def client_pings(self, source: Host, server: Host, count: int) -> str:
        """Returns what the Rust client says in the end."""
        parameters = f"server={int(ip_address(server.ip))} count={count}"
        with KernelLog() as log, self.loaded("rust_echo_client", source, parameters):
            return log.wait_for("rust_echo_client: ")

    def server_serves_peer(self, server: Host, client: Host) -> None:
        with self.loaded("rust_echo_server", server):
            self.peer_pings(client, server, 50)

    def client_pings_peer(self, client: Host, server: Host) -> None:
        with running(server.command(f"{self.peer} server {server.ip} {PORT} 50")) as peer:
            server.wait_for_listener()
            equal(self.client_pings(client, server, 50), "50 of 50 messages came back: Disconnected")
            equal(finish(peer), "50 messages echoed\n")
