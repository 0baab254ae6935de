# SPDX-License-Identifier: GPL-2.0
"""Both ends of a connection through librdmacm, with depths that do not match. Prints each QP's ORD and IRD."""

import os

from pyverbs.cm_enums import RAI_PASSIVE, RDMA_PS_TCP
from pyverbs.cmid import CMID, AddrInfo, CMEvent, CMEventChannel, ConnParam
from pyverbs.enums import IBV_QP_MAX_DEST_RD_ATOMIC, IBV_QP_MAX_QP_RD_ATOMIC, IBV_QPT_RC, IBV_SEND_SIGNALED
from pyverbs.qp import QPCap, QPInitAttr

from lib.ktap import equal
from lib.network import B
from lib.rdma import Event

READS, SIZE = 32, 2048


def expect(channel, kind):
    event = CMEvent(channel)
    equal(event.event_type, kind)
    return event


def create_qp(end):
    end.create_qp(QPInitAttr(qp_type=IBV_QPT_RC, cap=QPCap(max_send_wr=READS)))


def burst(reader, owner):
    data = os.urandom(SIZE)
    source = owner.reg_read(SIZE)
    source.write(data, SIZE)
    sinks = [reader.reg_msgs(SIZE) for _ in range(READS)]
    for sink in sinks:
        reader.post_read(sink, SIZE, source.buf, source.rkey, IBV_SEND_SIGNALED)
    equal([reader.get_send_comp().status for _ in sinks], [0] * READS)
    assert all(sink.read(SIZE, 0) == data for sink in sinks)


def main():
    served, calling = CMEventChannel(), CMEventChannel()
    with B.entered():
        listener = CMID(creator=served)
    listener.bind_addr(AddrInfo(src=B.ip, src_service="7000", port_space=RDMA_PS_TCP, flags=RAI_PASSIVE))
    listener.listen()

    client = CMID(creator=calling)
    client.resolve_addr(AddrInfo(dst=B.ip, dst_service="7000", port_space=RDMA_PS_TCP), 60_000)
    expect(calling, Event.ADDR_RESOLVED).ack_cm_event()
    client.resolve_route()
    expect(calling, Event.ROUTE_RESOLVED).ack_cm_event()
    create_qp(client)
    client.connect(ConnParam(resources=1, depth=1))

    request = expect(served, Event.CONNECT_REQUEST)
    server = CMID(creator=request, listen_id=listener)
    create_qp(server)
    server.accept(ConnParam(resources=16, depth=16))
    request.ack_cm_event()
    expect(calling, Event.ESTABLISHED).ack_cm_event()
    expect(served, Event.ESTABLISHED).ack_cm_event()

    burst(server, client)
    burst(client, server)
    for name, end in (("client", client), ("server", server)):
        attributes, _ = end.query_qp(IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC)
        print(name, attributes.max_rd_atomic, attributes.max_dest_rd_atomic, flush=True)


if __name__ == "__main__":
    main()
