# SPDX-License-Identifier: GPL-2.0
"""One of two guests on a cable, the first with our modules and the second with the C ones."""

import socket

from .ktap import equal
from .network import Host
from .system import PATIENCE, TWINS, loaded_managers, sh, wait_until

HOSTS = {"rust": Host("rxe0", "eth0", "10.0.0.1", "fd00::1"), "c": Host("rxe0", "eth0", "10.0.0.2", "fd00::2")}
PORT = 9000


class Guest:
    def __init__(self, cm: str, modules: str = "") -> None:
        self.me = HOSTS[cm]
        self.other = HOSTS["c" if cm == "rust" else "rust"]
        sh(f"modprobe -a rdma_rxe rdma_ucm {modules}")
        equal(loaded_managers(), dict.fromkeys(TWINS, cm))
        self.me.bring_up()
        self.me.add_device()
        self.line = self._answer() if cm == "rust" else wait_until(self._dial, "the peer")
        self.line.settimeout(5 * PATIENCE)

    def _answer(self) -> socket.socket:
        with socket.create_server(("", PORT)) as server:
            server.settimeout(5 * PATIENCE)
            return server.accept()[0]

    def _dial(self) -> socket.socket | None:
        try:
            line = socket.create_connection((self.other.ip, PORT), timeout=2)
            # When ARP fails, TCP wakes the caller before it sets the error, which can pass for success.
            line.getpeername()
            return line
        except OSError:
            return None

    def meet(self) -> None:
        """Returns once the other guest has come as far."""
        self.line.sendall(b".")
        equal(self.line.recv(1), b".")
