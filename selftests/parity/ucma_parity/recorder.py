# SPDX-License-Identifier: GPL-2.0
"""Writes down every byte that the device gives back."""

from contextlib import ExitStack
from functools import cache

from lib import exports, ucma
from lib.cables import empty_cables
from lib.caller import Caller32
from lib.play import Recorder, idle
from lib.rdma import MADE_UP_QPN, port_of, port_offset

# These change nothing, so nothing has to settle after them.
QUIET = ("QUERY", "QUERY_ROUTE", "INIT_QP_ATTR", "GET_EVENT", "CREATE_ID", "WRITE_CM_EVENT")
# A field in which nothing was written is no number of the kernel's.
UNWRITTEN = int.from_bytes(ucma.UNTOUCHED * 4)

caller32 = cache(Caller32)


class File(ucma.File):
    patience = 10.0

    def __init__(self, play, caller):
        super().__init__(caller)
        self.play = play

    def attempt(self, command, *, step=None, **fields):
        result = super().attempt(command, **fields)
        name = ucma.NAMES.get(result.get("event"), command) if command == "GET_EVENT" else command
        self.play.steps.append((step or name, self.play.anonymous(command, result)))
        self.play.cases.add(exports.case(command, "", result["ret"]))
        if command not in QUIET:
            self.play.settle()
        return result


class Play(Recorder, ExitStack):
    """A call returns only once the guest is idle again, and with `on="hca"` soft_hca's cables are empty."""

    def __init__(self, on="", bits=64):
        super().__init__()
        self.cabled, self.caller = on == "hca", caller32() if bits == 32 else None
        self.aliases = {}
        self.files = []
        self.mads = []
        self.callback(self.settle)

    def open(self):
        """Files are closed in the reverse order."""
        self.files.append(self.enter_context(File(self, self.caller)))
        return self.files[-1]

    def settle(self):
        idle()
        if self.cabled:
            self.mads += empty_cables()

    def drain(self):
        for file in self.files:
            if file.fd >= 0:
                self.note("unread", len(list(file.drain())))

    def transcript(self):
        self.drain()
        return self.steps

    def _alias(self, kind, value):
        known = self.aliases.setdefault(kind, {})
        return f"{kind} {known.setdefault(value, len(known))}"

    def anonymous(self, command, fields):
        """Names, in their order, the numbers that the kernel picks and the ports that differ between runs."""
        result = dict(fields)
        for key, value in fields.items():
            if key == "id":
                is_group = "JOIN" in command or ucma.NAMES.get(fields.get("event"), "").startswith("MULTICAST")
                if command != "GET_EVENT" or fields["event"] == ucma.EVENTS["CONNECT_REQUEST"]:
                    # The C module gives a number out again at once.
                    self.aliases.setdefault("seen", []).append((is_group, value))
                seen = self.aliases["seen"]
                result[key] = f"handle {len(seen) - seen[::-1].index((is_group, value))}"
            elif value in (0, UNWRITTEN):
                continue
            elif key in ("src", "dst") and port_of(value):
                at = port_offset(value)
                result[key] = f"{value[:at].hex()} {self._alias('port', port_of(value))} {value[at + 2 :].hex()}"
            elif key == "port":
                result[key] = self._alias(key, int.from_bytes(value.to_bytes(2, "little")))
            elif key.endswith("qp_num") and value != 0xFFFFFF:
                result[key] = self._alias("made-up QP" if value >= MADE_UP_QPN else "QP", value)
            elif key.endswith(("psn", "ibdev_index")):
                result[key] = self._alias(key[-3:], value)
            elif key.endswith("flow_label") and not self.cabled:
                result[key] = "hash of the ports"
        return result
