# SPDX-License-Identifier: GPL-2.0
"""Makes 100,000 connections on the guest's stack, and leaves them up: the C stack takes minutes to end them."""

import os

from lib.network import B
from lib.system import loaded_cm

from .one_guest import connect, set_up
from .workload import Client, record, server

if __name__ == "__main__":
    set_up()
    connect(100)
    with server(B, 100_000):
        client = Client(B, 100_000)
        record("handshakes_100000", loaded_cm(), client.handshake)
        record("whole_100000", loaded_cm(), client.whole)
        os._exit(0)
