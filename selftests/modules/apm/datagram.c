// SPDX-License-Identifier: GPL-2.0
/* A check of the adapter's UD transport, from a device's first port to its second. */

#include <linux/delay.h>
#include <rdma/ib_mad.h>

#include "apm_probe.h"

#define QKEY		0x11223344
#define POLLS		3000

struct exchange {
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_qp *qps[2];
	struct ib_ah *ah;
	u8 inbox[sizeof(struct ib_grh) + U8_MAX];
};

static int open_qp(struct exchange *it, u32 port)
{
	struct ib_qp_init_attr init_attr = {
		.cap = { .max_send_wr = 2, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_UD,
		.send_cq = it->cq,
		.recv_cq = it->cq,
	};
	struct ib_qp_attr attr = { .qp_state = IB_QPS_INIT, .port_num = port, .qkey = QKEY };
	struct ib_qp *qp = ib_create_qp(it->pd, &init_attr);
	int ret;

	if (IS_ERR(qp))
		return PTR_ERR(qp);
	it->qps[port - 1] = qp;
	ret = ib_find_pkey(qp->device, port, IB_DEFAULT_PKEY_FULL, &attr.pkey_index) ?:
	      ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_PORT | IB_QP_PKEY_INDEX | IB_QP_QKEY);
	attr.qp_state = IB_QPS_RTR;
	ret = ret ?: ib_modify_qp(qp, &attr, IB_QP_STATE);
	attr.qp_state = IB_QPS_RTS;
	return ret ?: ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_SQ_PSN);
}

static int send_one(struct exchange *it, struct probe_bytes *bytes, u32 qkey)
{
	struct ib_sge sge = { (uintptr_t)bytes->buf, bytes->len, it->pd->local_dma_lkey };
	struct ib_ud_wr wr = {
		.wr = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 },
		.ah = it->ah,
		.remote_qpn = it->qps[1]->qp_num,
		.remote_qkey = qkey,
	};

	return ib_post_send(it->qps[0], &wr.wr, NULL);
}

/* Sends "info" with a wrong Q_Key, then "data" with the right one, and reports what came first. */
static int run_exchange(struct exchange *it, struct call *call)
{
	struct ib_sge sge = { (uintptr_t)it->inbox, sizeof(it->inbox), it->pd->local_dma_lkey };
	struct ib_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };
	struct ib_wc wc;
	int ret;

	ret = open_qp(it, 1) ?: open_qp(it, 2) ?: ib_post_recv(it->qps[1], &wr, NULL) ?:
	      send_one(it, &call->info, QKEY + 1) ?: send_one(it, &call->data, QKEY);
	if (ret)
		return ret;
	for (int i = 0; ib_poll_cq(it->cq, 1, &wc) <= 0; i++) {
		if (i == POLLS)
			return -ETIMEDOUT;
		msleep(20);
	}
	seq_buf_printf(call->result, " status=%d slid=%u byte_len=%u from_sender=%d", wc.status,
		       wc.slid, wc.byte_len, wc.src_qp == it->qps[0]->qp_num);
	probe_put_hex(call->result, "data", it->inbox + sizeof(struct ib_grh), U8_MAX);
	return 0;
}

static int datagram(struct call *call)
{
	struct exchange *it __free(kfree) = kzalloc_obj(*it, GFP_KERNEL | __GFP_NOFAIL);
	struct rdma_ah_attr to = { .type = RDMA_AH_ATTR_TYPE_IB, .port_num = 1 };
	struct ib_device *device = find_device(call);
	int ret;

	if (!device)
		return -ENXIO;
	it->pd = ib_alloc_pd(device, 0);
	if (IS_ERR(it->pd))
		return PTR_ERR(it->pd);
	rdma_ah_set_dlid(&to, ARG("dlid", 0));
	it->ah = rdma_create_ah(it->pd, &to, RDMA_CREATE_AH_SLEEPABLE);
	it->cq = ib_alloc_cq(device, NULL, 4, 0, IB_POLL_DIRECT);
	ret = PTR_ERR_OR_ZERO(it->ah) ?: PTR_ERR_OR_ZERO(it->cq) ?: run_exchange(it, call);

	for (int i = 0; i < ARRAY_SIZE(it->qps); i++)
		if (it->qps[i])
			ib_destroy_qp(it->qps[i]);
	if (!IS_ERR(it->cq))
		ib_free_cq(it->cq);
	if (!IS_ERR(it->ah))
		rdma_destroy_ah(it->ah, RDMA_DESTROY_AH_SLEEPABLE);
	ib_dealloc_pd(it->pd);
	return ret;
}

const struct command datagram_commands[] = {
	{ "datagram", datagram, NEEDS_NOTHING },
	{}
};
