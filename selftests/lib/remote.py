# SPDX-License-Identifier: GPL-2.0
"""Objects in the other guest, each at the far end of its own connection over the cable."""

import pickle
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from io import BufferedIOBase
from typing import Any

PORT = 9001


def _send(line: BufferedIOBase, message: object) -> None:
    line.write(pickle.dumps(message))
    line.flush()


class Remote:
    """Stands for `kind(*arguments)` at `address`, until its method `close` has been called."""

    def __init__(self, address: str, kind: type, *arguments: object) -> None:
        with socket.create_connection((address, PORT)) as connection:
            self._line = connection.makefile("rwb")
        self._call(kind, *arguments)

    def _call(self, what: type | str, *arguments: object) -> Any:
        _send(self._line, (what, arguments))
        result = pickle.load(self._line)
        if what == "close":
            self._line.close()
        if isinstance(result, Exception):
            raise result
        return result

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)


def _attend(connection: socket.socket) -> None:
    with connection, connection.makefile("rwb") as line, suppress(EOFError):
        it = None
        while True:
            what, arguments = pickle.load(line)
            try:
                if isinstance(what, str):
                    result = getattr(it, what)(*arguments)
                else:
                    it, result = what(*arguments), None
            except Exception as error:
                result = error
            _send(line, result)


def serve(address: str) -> None:
    """Serves in the background, for as long as the process lives."""
    listener = socket.create_server((address, PORT))

    def accept() -> None:
        while True:
            threading.Thread(target=_attend, args=[listener.accept()[0]], daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
