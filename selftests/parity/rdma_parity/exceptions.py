# SPDX-License-Identifier: GPL-2.0
"""What may differ, and which outcomes of an export no scene can have."""

from errno import ECONNABORTED, ENODEV, ENOENT

from lib.differences import Allowance
from lib.exports import FAILURE, SUCCESS, Excuse
from lib.mad import REQ_MARK
from lib.rdma import QpState

INIT, RTR, RTS = QpState.INIT, QpState.RTR, QpState.RTS
NO_DEPTHS = dict(initiator_depth=0, responder_resources=0)
UNFINISHED = r"every_state.*\('(requested|accepted)', 'active'"
ADDRESSING = "device port_num src dst src_dev_addr broadcast source dev_type bound_dev_if read_sgid read_dgid"


def anything(_):
    return True


def blank(value):
    return not (any(value) if isinstance(value, bytes) else value)


ALLOWANCES = [
    Allowance(
        "rdma-read-depths",
        "^(infiniband_)?connections: ",
        r"ESTABLISHED on passive id \d+",
        dict(initiator_depth=2, responder_resources=4),
        NO_DEPTHS,
    ),
    Allowance(
        "rdma-qp-states",
        "moves of the QPs",
        "transitions .*",
        dict(states=bytes([INIT, RTR, RTS])),
        dict(states=bytes([INIT, INIT, RTR, RTS])),
    ),
    Allowance("rdma-failed-call", "", "show after a failure", dict.fromkeys(ADDRESSING.split(), anything), {}),
    Allowance("rdma-no-late-error", "^neighbour_changes", "UNREACHABLE on id 2", None, {}),
    Allowance("rdma-withdrawal", UNFINISHED, "CONNECT_ERROR on id .*", dict(status=-ECONNABORTED), None),
    Allowance("rdma-withdrawal", UNFINISHED, "REJECTED on passive id .*", {}, None),
    Allowance("ib-mark", "scripted_peer", "request", dict(mark=lambda it: it & ~0xF == REQ_MARK), dict(mark=0)),
    Allowance("rdma-leave", "first of two joins", "users", dict(value=0), dict(value=1)),
    Allowance("rdma-multicast-errno", "removed_address", "MULTICAST_ERROR .*", dict(status=-ENOENT), dict(status=0)),
    Allowance("rdma-late-device", "wildcard_cannot_listen", "bind on id 2", dict(ret=0), dict(ret=-ENODEV)),
    Allowance("rdma-failovers", "faster than the handler", "ADDR_CHANGE .*", None, {}),
    Allowance("rdma-dev-addr", "querying", "show .*", dict(hoplimit=0, dst_dev_addr=blank), dict(dst_dev_addr=blank)),
    Allowance("rdma-packet-life", "ACK timeout, 33", "show .*", dict(packet_life_time=31), dict(packet_life_time=32)),
]
EXCUSES = [
    Excuse(FAILURE, "it fails only without memory", "__rdma_create_kernel_id rdma_create_user_id"),
    Excuse(
        FAILURE,
        "it returns no errno",
        """rdma_destroy_id rdma_destroy_qp rdma_leave_multicast rdma_set_service_type rdma_lock_handler
        rdma_unlock_handler rdma_event_msg rdma_reject_msg rdma_consumer_reject_data rdma_get_service_id
        rdma_read_gids rdma_iw_cm_id""",
    ),
    Excuse(SUCCESS, "only InfiniBand has a subnet administrator", "rdma_resolve_ib_service", "rxe siw"),
    Excuse(SUCCESS, "iWARP has no multicast, and InfiniBand's is in ipoib_parity", "rdma_join_multicast", "siw hca"),
]
