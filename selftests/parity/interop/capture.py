# SPDX-License-Identifier: GPL-2.0
"""Checks the capture of interop.sh, outside the guests."""

import sys

from lib import mad
from lib.ktap import equal
from lib.system import sh

RUST_MAC = "52:54:00:00:00:0a"
# What tshark calls each kind, and one field of it that has to come out as our own decoder has it.
DISSECTED = {
    "req": ("ConnectRequest", "infiniband.cm.req", "local_id"),
    "mra": ("MsgRcptAck", None, None),
    "rej": ("ConnectReject", "infiniband.cm.rej.reason", "reason"),
    "rep": ("ConnectReply", "infiniband.cm.rep.startpsn", "psn"),
    "rtu": ("ReadyToUse", "infiniband.cm.rtu.remotecommid", "remote_id"),
    "dreq": ("DisconnectRequest", "infiniband.cm.dreq.remotecommid", "remote_id"),
    "drep": ("DisconnectReply", "infiniband.cm.drsp.remotecommid", "remote_id"),
    "sidr_req": ("ServiceIDResReq", None, None),
    "sidr_rep": ("ServiceIDResReqResp", None, None),
}


def messages(pcap):
    """Yields whether our module sent each message, its fields, and what tshark made of it."""
    names = ["eth.src", "udp.payload", "_ws.col.info", "_ws.malformed", *(it[1] for it in DISSECTED.values() if it[1])]
    fields = " ".join(f"-e {name}" for name in names)
    for line in sh(f"tshark -r {pcap} -Y 'udp.dstport == 4791 && !icmp' -T fields {fields} 2>/dev/null").splitlines():
        shown = dict(zip(names, line.split("\t"), strict=True))
        yield shown["eth.src"] == RUST_MAC, mad.decode(bytes.fromhex(shown["udp.payload"])[20:-4]), shown


def without_ids(message):
    """Keeps of each id and address only whether it is set, and leaves out our mark."""
    ids = ["tid", "local_id", "remote_id", "guid", "sgid", "dgid"] + ["info"] * (message.get("reason") == 4)
    return frozenset((message | {key: bool(message[key]) for key in ids if key in message} | {"mark": 0}).items())


def check_equal(pcap):
    sent = {True: set(), False: set()}
    for ours, message, _ in messages(pcap):
        sent[ours].add(without_ids(message))
    equal(sent[True] - sent[False], sent[False] - sent[True])
    equal({dict(message)["kind"] for message in sent[True]}, set(DISSECTED))
    print(f"# {len(sent[True])} distinct MADs from each")


def check_tshark(pcap):
    kinds = set()
    for ours, message, shown in messages(pcap):
        name, field, key = DISSECTED[message["kind"]]
        assert f"CM: {name}" in shown["_ws.col.info"] and not shown["_ws.malformed"], shown
        if field:
            equal(int(shown[field], 0), message[key])
        if ours:
            kinds.add(message["kind"])
    equal(kinds, set(DISSECTED))


if __name__ == "__main__":
    {"equal": check_equal, "tshark": check_tshark}[sys.argv[1]](sys.argv[2])
