# SPDX-License-Identifier: GPL-2.0
"""Writes down what rdma_cm returns and reports."""

from collections import defaultdict
from errno import EBADF, ENOPKG, ENXIO

from lib import exports
from lib.cables import empty_cables
from lib.play import EPHEMERAL, Recorder, idle
from lib.rdma import Event, RdmaProbe, port_of, port_offset

ADDRESSES = ("src", "dst", "iw_src", "iw_dst")
# The probe's commands whose export has another name than theirs, or that call none.
EXPORTS = {
    "create": "__rdma_create_kernel_id",
    "destroy": "rdma_destroy_id",
    "bind": "rdma_bind_addr",
    "establish": "rdma_notify",
    "join": "rdma_join_multicast",
    "leave": "rdma_leave_multicast",
    "reject_data": "rdma_consumer_reject_data",
    "service_id": "rdma_get_service_id",
    "show": "rdma_read_gids",
    "accept": "rdma_lock_handler rdma_accept rdma_unlock_handler",
} | dict.fromkeys(("behave", "query_qp", "transitions", "post_send", "post_recv"), "")
# The arguments that make a command call something else.
VARIANTS = {
    ("create", "user"): "rdma_create_user_id",
    ("connect", "locked"): "rdma_connect_locked",
    ("connect", "vendor_id"): "rdma_connect_ece",
    ("accept", "vendor_id"): "rdma_accept_ece",
    ("create_qp", "own"): "",
    ("init_qp_attr", "apply"): "",
}
# With these the probe says that it has made no call.
NO_CALL = (-EBADF, -ENXIO, -ENOPKG)
SENDING = ("resolve_route", "resolve_ib_service", "connect", "accept", "reject", "disconnect", "destroy")


class Play(Recorder, RdmaProbe):
    """A call returns only once the guest is idle again, and soft_hca's cables are empty."""

    patience = 10.0

    def __init__(self):
        super().__init__()
        self.told = defaultdict(list)
        self.aliases = {}
        self.psns = {}
        self.mads = []
        self.calls = []
        self.devices = {}
        self.settle()

    def __exit__(self, *exception):
        super().__exit__(*exception)
        self.settle()

    def attempt(self, command, **args):
        result = super().attempt(command, settle=1, **args)
        index, device = args.get("id", result.get("id")), result.pop("on", b"").decode()
        self.steps.append((f"{command} on id {args.get('id')}", result))
        if device:
            self.devices[index] = device
        if result["ret"] not in NO_CALL:
            variants = (names for (name, key), names in VARIANTS.items() if name == command and args.get(key))
            self.calls.append((next(variants, EXPORTS.get(command, f"rdma_{command}")), index, result["ret"]))
        if device.startswith("hca") and command in SENDING:
            self.mads += empty_cables()
            self.read(0)
        if command == "create_qp" and not result["ret"]:
            self.aliases["qp", result["qp_num"]] = "a real QP"
        if command in ("resolve_route", "set_ib_path") and not result["ret"]:
            self.attempt("show", id=index)
        return result

    def file(self, kind, fields):
        super().file(kind, fields)
        if kind == "event":
            self.told[fields["id"]].append(fields)

    def settle(self):
        idle()
        if any(device.startswith("hca") for device in self.devices.values()):
            self.mads += empty_cables()

    def transcript(self):
        """Events are in order for each id, but not among ids."""
        self.settle()
        while self.read(0):
            pass
        # A call on an id that has no device yet counts for the one that it gets.
        for names, index, ret in self.calls:
            if device := exports.ANY_DEVICE if names == "rdma_event_msg" else self.devices.get(index):
                self.cases |= {exports.case(it, device, 0 if "_handler" in it else ret) for it in names.split()}
        for _, fields in self.steps:
            if fields.get("dst"):
                hashed = (port_of(fields["src"]) * 31 + port_of(fields["dst"])) & 0xFFFFF
                self.aliases["flow", hashed] = "hash of the ports"
        events = [
            (f"{Event(it['type']).name} on {'passive ' * ('listener' in told[0])}id {index}", it)
            for index, told in sorted(self.told.items())
            for it in told
        ]
        return [(what, self._anonymous(fields)) for what, fields in self.steps + events]

    def _anonymous(self, fields):
        """Names the numbers that the kernel picks at random."""
        result = dict(fields)
        for key, value in fields.items():
            if key in ADDRESSES and port_of(value) >= EPHEMERAL:
                at = port_offset(value)
                result[key] = f"{value[:at].hex()} ephemeral {value[at + 2 :].hex()}"
            elif key.endswith(("qp_num", "qpn")):
                result[key] = self.aliases.get(("qp", value), value)
            elif key.endswith("flow_label"):
                result[key] = self.aliases.get(("flow", value), value)
            elif key.endswith("psn") and value:
                result[key] = self.psns.setdefault(value, f"PSN {len(self.psns)}")
        return result
