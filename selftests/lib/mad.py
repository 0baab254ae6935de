# SPDX-License-Identifier: GPL-2.0
"""Connection messages, written apart from the module's own codec so as to check it."""

from typing import Any

SIZE = 256
KINDS = ("req", "mra", "rej", "rep", "rtu", "dreq", "drep", "sidr_req", "sidr_rep", "lap", "apr")
ATTRIBUTES = {kind: 0x10 + index for index, kind in enumerate(KINDS)}
# By these our stacks know each other. Their low four bits are about the MTU.
REQ_MARK, REP_MARK = 0xA5C0, 0x5A30
# The id that probes come from.
PROBER = 0xFFFFFFFF

# Each layout lists name:bits from the start; "_" is reserved. Over 64 bits, a field is bytes.
HEADER = "base_version:8 mgmt_class:8 class_version:8 method:8 _:16 mark:16 tid:64 attribute:16 _:16 attr_mod:32"
IDS = "local_id:32 remote_id:32"
PATH = """{0}slid:16 {0}dlid:16 {0}sgid:128 {0}dgid:128 {0}flow_label:20 _:6 {0}rate:6 {0}traffic_class:8
    {0}hop_limit:8 {0}sl:4 {0}subnet_local:1 _:3 {0}ack_timeout:5 _:3"""
BODIES = {
    "req": f"""local_id:32 _:8 vendor_id:24 service:64 guid:64 _:32 qkey:32 qpn:24 responder_resources:8
        _:24 initiator_depth:8 _:24 remote_timeout:5 transport:2 flow_control:1 psn:24 local_timeout:5
        retry_count:3 pkey:16 mtu:4 _:1 rnr_retry_count:3 cm_retries:4 srq:1 extended_transport:3
        {PATH.format("")} {PATH.format("alt_")} data:736""",
    "mra": f"{IDS} subject:2 _:6 service_timeout:5 _:3 data:1776",
    "rej": f"{IDS} subject:2 _:6 info_len:7 _:1 reason:16 info:576 data:1184",
    "rep": f"""{IDS} qkey:32 qpn:24 vendor_high:8 xrc_qpn:24 vendor_middle:8 psn:24 vendor_low:8
        responder_resources:8 initiator_depth:8 ack_delay:5 failover_accepted:2 flow_control:1
        rnr_retry_count:3 srq:1 _:4 guid:64 data:1568""",
    "rtu": f"{IDS} data:1792",
    "dreq": f"{IDS} qpn:24 _:8 data:1760",
    "drep": f"{IDS} data:1792",
    "sidr_req": "local_id:32 pkey:16 _:16 service:64 data:1728",
    "sidr_rep": """remote_id:32 status:8 info_len:8 vendor_high:16 qpn:24 vendor_low:8 service:64 qkey:32
        info:576 data:1088""",
    "lap": f"""{IDS} _:32 qpn:24 remote_timeout:5 _:35 slid:16 dlid:16 sgid:128 dgid:128 flow_label:20 _:4
        traffic_class:8 hop_limit:8 _:2 rate:6 sl:4 subnet_local:1 _:3 ack_timeout:5 _:3 data:1344""",
    "apr": f"{IDS} info_len:8 status:8 _:16 info:576 data:1184",
}


def _layout(kind: str) -> dict[str, tuple[int, int]]:
    """Returns each field's width and the number of bits behind it."""
    fields, left = {}, SIZE * 8
    for word in f"{HEADER} {BODIES[kind]}".split():
        name, bits = word.split(":")
        left -= int(bits)
        fields[name] = int(bits), left
    assert left == 0, kind
    del fields["_"]
    return fields


LAYOUTS = {kind: _layout(kind) for kind in KINDS}


def encode(kind: str, **fields: Any) -> bytes:
    header = {"base_version": 1, "mgmt_class": 7, "class_version": 2, "method": 3, "attribute": ATTRIBUTES[kind]}
    whole = 0
    for name, value in (header | fields).items():
        bits, shift = LAYOUTS[kind][name]
        if isinstance(value, bytes):
            value = int.from_bytes(value.ljust(bits // 8, b"\0"))
        assert value >> bits == 0, name
        whole |= value << shift
    return whole.to_bytes(SIZE)


def decode(mad: bytes) -> dict[str, Any]:
    """Returns the fields, with "kind"; data and info lose their padding.

    No reserved bit may be set, so two messages with equal fields are equal byte for byte.
    """
    kind = KINDS[int.from_bytes(mad[16:18]) - 0x10]
    whole = int.from_bytes(mad)
    fields: dict[str, Any] = {}
    for name, (bits, shift) in LAYOUTS[kind].items():
        value = whole >> shift & (1 << bits) - 1
        fields[name] = value if bits <= 64 else value.to_bytes(bits // 8)
        if name in ("data", "info"):
            fields[name] = fields[name].rstrip(b"\0")
    assert encode(kind, **fields) == mad, f"reserved bits are set in {mad.hex()}"
    return fields | {"kind": kind}
