# SPDX-License-Identifier: GPL-2.0
"""The calls that an id can be given, the messages that it can be sent, and the ways to each state."""

from lib.peer import GUID
from lib.scenes import QPN, SERVICE

PEER_ID = 0x1000
OFFER = dict(qpn=QPN, psn=0xABCDEF, responder_resources=3, initiator_depth=5, flow_control=1, rnr_retry_count=6, srq=1)
ECE = dict(vendor_id=0x15B3C7, attr_mod=0x89ABCDEF)
PATH = dict(flow_label=0x12345, traffic_class=0x60, hop_limit=33, sl=3, mtu=4, rate=7, packet_life=23)
REQ = OFFER | ECE | PATH | dict(service=SERVICE, retry_count=4, remote_timeout=24, local_timeout=19)
PEER_REQ = dict(
    qkey=0x55, psn=0x123456, responder_resources=2, initiator_depth=9, flow_control=1, retry_count=5,
    rnr_retry_count=3, srq=1, flow_label=0x54321, traffic_class=0x20, sl=2, rate=6, remote_timeout=18,
    data=b"q" * 92, **ECE,
)  # fmt: skip
PEER_REP = dict(
    qkey=0x66, qpn=0x4321, xrc_qpn=0x8765, psn=0x654321, responder_resources=7, initiator_depth=1, ack_delay=23,
    failover_accepted=2, flow_control=1, rnr_retry_count=4, srq=1, vendor_high=1, vendor_middle=2, vendor_low=3,
    attr_mod=0x13572468, guid=GUID, data=b"p" * 196,
)  # fmt: skip

CALLS = {
    "listen": ("listen", dict(service=SERVICE + 1)),
    "req": ("req", REQ | dict(data=b"r" * 92)),
    "rep": ("rep", OFFER | ECE | dict(failover_accepted=1, data=b"s" * 196)),
    "rtu": ("rtu", dict(data=b"t" * 224)),
    "rej": ("rej", dict(reason=27, info=b"i" * 72, data=b"j" * 148)),
    "dreq": ("dreq", dict(data=b"u" * 220)),
    "drep": ("drep", dict(data=b"v" * 224)),
    "mra": ("mra", {}),
    "notify": ("notify", {}),
    "sidr_rep": ("sidr_rep", ECE | dict(qpn=QPN, qkey=9, status=4, info=b"i" * 72, data=b"x" * 136)),
    # Late, because the C module keeps its path even if it refuses the call.
    "sidr_req": ("sidr_req", dict(service=SERVICE, timeout_ms=600_000, data=b"w" * 216)),
    "destroy": ("destroy", {}),
}
MESSAGES = {
    "mra of req": ("mra", dict(subject=0, service_timeout=25, data=b"m" * 222)),
    "mra of rep": ("mra", dict(subject=1, service_timeout=25)),
    "rej of req": ("rej", dict(subject=0, reason=28, info_len=3, info=b"why", data=b"j" * 148)),
    "rej of rep": ("rej", dict(subject=1, reason=28)),
    "stale rej": ("rej", dict(subject=2, reason=10)),
    "timeout rej": ("rej", dict(subject=2, reason=4, info_len=8, info=GUID.to_bytes(8))),
    "rep": ("rep", PEER_REP),
    "rtu": ("rtu", dict(data=b"t" * 224)),
    "dreq": ("dreq", dict(qpn=QPN, tid=0x99, data=b"u" * 220)),
    "dreq for another qp": ("dreq", dict(qpn=QPN + 1)),
    "drep": ("drep", dict(data=b"v" * 224)),
    "sidr_rep": ("sidr_rep", dict(status=0, qpn=5, qkey=6, info_len=2, info=b"ok", data=b"x" * 136)),
}

# The moves from a new id to each state; ">" marks a message from the peer.
ACTIVE = ["req", ">rep"]
PASSIVE = [">req", "rep"]
WAYS = {
    "idle": [],
    "listen": ["listen"],
    "req_sent": ["req"],
    "mra_req_rcvd": ["req", ">mra of req"],
    "rep_rcvd": ACTIVE,
    "mra_rep_sent": [*ACTIVE, "mra"],
    "established, active": [*ACTIVE, "rtu"],
    "req_rcvd": [">req"],
    "mra_req_sent": [">req", "mra"],
    "rep_sent": PASSIVE,
    "mra_rep_rcvd": [*PASSIVE, ">mra of rep"],
    "established, passive": [*PASSIVE, ">rtu"],
    "dreq_sent": [*ACTIVE, "rtu", "dreq"],
    "dreq_rcvd": [*PASSIVE, ">rtu", ">dreq"],
    "timewait": [*PASSIVE, ">rtu", ">dreq", "drep"],
    "sidr_req_sent": ["sidr_req"],
    "sidr_req_rcvd": [">sidr_req"],
}
