// SPDX-License-Identifier: GPL-2.0
/* An endpoint's QP: its making, a log of its transitions, and work requests. */

#include <linux/crc32.h>
#include <linux/delay.h>
#include <linux/module.h>

#include "rdma_probe.h"

#define QUEUE_DEPTH	32
#define SLOTS		64
#define SLOT_SIZE	2048
#define SHOWN_BYTES	32
#define MAX_DRIVERS	64

/* Each work request takes the next slot. */
struct slot {
	struct ib_cqe cqe;
	struct queue_pair *owner;
	struct ib_sge sge;
	struct ib_rdma_wr wr;
	struct ib_ah *ah;
	u8 *bytes;
};

struct queue_pair {
	u32 index;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_qp *qp;
	/* The state that each call of ib_modify_qp asked for. */
	u8 transitions[16];
	unsigned int transition_count;
	/* How long the next of those calls is held up. */
	unsigned int stall_ms;
	struct slot slots[SLOTS];
	unsigned int slots_used;
};

/* Also marks a QP as one of ours. */
static void ignore_qp_event(struct ib_event *event, void *context)
{
}

static int (*real_modify_qp[MAX_DRIVERS])(struct ib_qp *, struct ib_qp_attr *, int,
					  struct ib_udata *);

static int logging_modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
			     struct ib_udata *udata)
{
	struct queue_pair *pair = qp->qp_context;

	if (qp->registered_event_handler == ignore_qp_event &&
	    pair->transition_count < sizeof(pair->transitions))
		pair->transitions[pair->transition_count++] = mask & IB_QP_STATE ? attr->qp_state : U8_MAX;
	if (qp->registered_event_handler == ignore_qp_event && pair->stall_ms) {
		unsigned int stall_ms = xchg(&pair->stall_ms, 0);
		DECLARE_SEQ_BUF(line, 32);

		seq_buf_printf(&line, "stalled id=%u", pair->index);
		probe_emit(&channel, &line);
		msleep(stall_ms);
	}
	return real_modify_qp[qp->device->ops.driver_id](qp, attr, mask, udata);
}

static int start_logging(struct ib_device *device)
{
	/* The scripted provider changes its driver id. */
	if (device->ops.driver_id >= MAX_DRIVERS ||
	    !strcmp(module_name(device->ops.owner), "iw_provider"))
		return -EOPNOTSUPP;
	real_modify_qp[device->ops.driver_id] = device->ops.modify_qp;
	smp_store_release(&device->ops.modify_qp, logging_modify_qp); /* After what it calls. */
	return 0;
}

static void stop_logging(struct ib_device *device, void *data)
{
	WRITE_ONCE(device->ops.modify_qp, real_modify_qp[device->ops.driver_id]);
}

struct ib_client transition_logger = {
	.name = KBUILD_MODNAME,
	.add = start_logging,
	.remove = stop_logging,
};

/* @cm is NULL once the id has been destroyed. */
void qp_free(struct endpoint *end, struct rdma_cm_id *cm)
{
	struct queue_pair *pair = end->qp;

	if (!pair)
		return;
	if (cm && cm->qp)
		rdma_destroy_qp(cm);
	else if (!IS_ERR_OR_NULL(pair->qp))
		ib_destroy_qp(pair->qp);
	if (!IS_ERR_OR_NULL(pair->cq))
		ib_free_cq(pair->cq);
	for (unsigned int i = 0; i < pair->slots_used; i++) {
		if (!IS_ERR_OR_NULL(pair->slots[i].ah))
			rdma_destroy_ah(pair->slots[i].ah, RDMA_DESTROY_AH_SLEEPABLE);
		kfree(pair->slots[i].bytes);
	}
	if (!IS_ERR(pair->pd))
		ib_dealloc_pd(pair->pd);
	kfree(pair);
	end->qp = NULL;
}

/*
 * "own=1" makes a QP that rdma_cm knows nothing of, unless "put_in=1" stores it in the id.
 * "readable=1" makes one that serves READs.
 */
static int make_qp(struct call *call, struct queue_pair *pair, struct ib_device *device)
{
	struct ib_qp_init_attr attr = {
		.event_handler = ignore_qp_event,
		.qp_context = pair,
		.cap = { .max_send_wr = ARG("depth", QUEUE_DEPTH), .max_recv_wr = QUEUE_DEPTH,
			 .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_type = IB_SIGNAL_ALL_WR,
		.qp_type = call->cm->qp_type,
	};
	int ret;

	pair->pd = ib_alloc_pd(device, ARG("readable", 0) ? IB_PD_UNSAFE_GLOBAL_RKEY : 0);
	if (IS_ERR(pair->pd))
		return PTR_ERR(pair->pd);
	pair->cq = ib_alloc_cq(device, NULL, QUEUE_DEPTH, 0, IB_POLL_UNBOUND_WORKQUEUE);
	if (IS_ERR(pair->cq))
		return PTR_ERR(pair->cq);
	attr.send_cq = pair->cq;
	attr.recv_cq = pair->cq;
	if (ARG("own", 0)) {
		pair->qp = ib_create_qp(pair->pd, &attr);
		if (ARG("put_in", 0) && !IS_ERR(pair->qp))
			call->cm->qp = pair->qp;
		return PTR_ERR_OR_ZERO(pair->qp);
	}
	ret = rdma_create_qp(call->cm, pair->pd, &attr);
	pair->qp = call->cm->qp;
	return ret;
}

/* With "device_of", the protection domain is on the device of that id. */
static int create_qp(struct call *call)
{
	struct endpoint *host = endpoint_find(ARG("device_of", call->end->index));
	struct queue_pair *pair;
	int ret;

	if (call->end->qp || !host || !host->cm || !host->cm->device)
		return -ENXIO;
	pair = kzalloc_obj(*pair, GFP_KERNEL | __GFP_NOFAIL);
	pair->index = call->end->index;
	call->end->qp = pair;
	ret = make_qp(call, pair, host->cm->device);
	if (ret)
		qp_free(call->end, NULL);
	else
		PUT(call->result, pair->qp, qp_num);
	return ret;
}

static int destroy_qp(struct call *call)
{
	if (call->end->qp)
		qp_free(call->end, call->cm);
	else
		rdma_destroy_qp(call->cm);
	return 0;
}

/* As svcrdma and 9p do, leaves the pointer in the id. */
static int free_qp(struct call *call)
{
	qp_free(call->end, NULL);
	return 0;
}

static int stall_qp(struct call *call)
{
	call->end->qp->stall_ms = ARG("ms", 0);
	return 0;
}

/* With "apply=1", moves the endpoint's QP as a consumer that manages its own does. */
static int init_qp_attr(struct call *call)
{
	struct ib_qp_attr attr = { .qp_state = ARG("state", IB_QPS_INIT) };
	int mask = 0, ret;

	ret = rdma_init_qp_attr(call->cm, &attr, &mask);
	if (ret)
		return ret;
	seq_buf_printf(call->result, " mask=%d", mask);
	show_qp_attr(call->result, &attr, mask);
	if (!ARG("apply", 0))
		return 0;
	attr.qp_access_flags = ARG("access", attr.qp_access_flags);
	attr.max_dest_rd_atomic = ARG("max_dest_rd_atomic", attr.max_dest_rd_atomic);
	return call->end->qp ? ib_modify_qp(call->end->qp->qp, &attr, mask) : -ENXIO;
}

static int query_qp(struct call *call)
{
	struct ib_qp_init_attr init_attr = {};
	struct ib_qp_attr attr = {};
	int ret = ib_query_qp(call->end->qp->qp, &attr, IB_QP_ATTR_STANDARD_BITS, &init_attr);

	if (!ret)
		show_qp_attr(call->result, &attr, IB_QP_ATTR_STANDARD_BITS);
	return ret;
}

static int transitions(struct call *call)
{
	struct queue_pair *pair = call->end->qp;

	probe_put_hex(call->result, "states", pair->transitions, pair->transition_count);
	return 0;
}

static void completed(struct ib_cq *cq, struct ib_wc *wc)
{
	struct slot *slot = container_of(wc->wr_cqe, struct slot, cqe);
	bool has_header = wc->qp->qp_type == IB_QPT_UD && wc->opcode == IB_WC_RECV;
	DECLARE_SEQ_BUF(line, 192);

	seq_buf_printf(&line, "completion id=%u status=%d crc=%u", slot->owner->index, wc->status,
		       crc32_le(0, slot->bytes, SLOT_SIZE));
	probe_put_hex(&line, "data", slot->bytes + has_header * sizeof(struct ib_grh), SHOWN_BYTES);
	probe_emit(&channel, &line);
}

/* The software devices take kernel addresses, so nothing has to be unmapped. */
static struct slot *next_slot(struct queue_pair *pair)
{
	struct slot *slot = &pair->slots[pair->slots_used];

	if (pair->slots_used == SLOTS || !ib_uses_virt_dma(pair->pd->device))
		return NULL;
	pair->slots_used++;
	slot->owner = pair;
	slot->cqe.done = completed;
	slot->bytes = kzalloc(SLOT_SIZE, GFP_KERNEL | __GFP_NOFAIL);
	slot->sge = (struct ib_sge) { (uintptr_t)slot->bytes, SLOT_SIZE, pair->pd->local_dma_lkey };
	slot->wr.wr = (struct ib_send_wr) { .wr_cqe = &slot->cqe, .sg_list = &slot->sge, .num_sge = 1 };
	return slot;
}

static int post_recv(struct call *call)
{
	struct slot *slot = next_slot(call->end->qp);
	struct ib_recv_wr wr = { .num_sge = 1 };

	if (!slot)
		return -ENOSPC;
	wr.wr_cqe = &slot->cqe;
	wr.sg_list = &slot->sge;
	return ib_post_recv(call->end->qp->qp, &wr, NULL);
}

static int post_datagram(struct endpoint *end, struct slot *slot)
{
	struct ib_ud_wr wr = { .wr = slot->wr.wr, .remote_qpn = end->destination.qp_num,
			       .remote_qkey = end->destination.qkey };

	slot->ah = rdma_create_ah(end->qp->pd, &end->destination.ah_attr, RDMA_CREATE_AH_SLEEPABLE);
	wr.ah = slot->ah;
	return PTR_ERR_OR_ZERO(wr.ah) ?: ib_post_send(end->qp->qp, &wr.wr, NULL);
}

/* With "off=1", undoes it. */
static int attach_to_group(struct call *call)
{
	struct rdma_ah_attr *group = &call->end->destination.ah_attr;

	return (ARG("off", 0) ? ib_detach_mcast : ib_attach_mcast)(call->end->qp->qp, &group->grh.dgid,
								   rdma_ah_get_dlid(group));
}

static int post_send(struct call *call)
{
	struct slot *slot = next_slot(call->end->qp);

	if (!slot)
		return -ENOSPC;
	slot->sge.length = probe_copy(call->args, "data", slot->bytes, SHOWN_BYTES);
	slot->wr.wr.opcode = IB_WR_SEND;
	if (call->end->qp->qp->qp_type == IB_QPT_UD)
		return post_datagram(call->end, slot);
	return ib_post_send(call->end->qp->qp, &slot->wr.wr, NULL);
}

/* Offers random bytes for the peer to read. */
static int expose(struct call *call)
{
	struct slot *slot = next_slot(call->end->qp);

	if (!slot)
		return -ENOSPC;
	get_random_bytes(slot->bytes, SLOT_SIZE);
	seq_buf_printf(call->result, " addr=%llu rkey=%u crc=%u", slot->sge.addr,
		       call->end->qp->pd->unsafe_global_rkey, crc32_le(0, slot->bytes, SLOT_SIZE));
	return 0;
}

/* Posts "count" READs in one call. */
static int post_reads(struct call *call)
{
	struct ib_send_wr *first = NULL;

	for (u64 i = ARG("count", 1); i; i--) {
		struct slot *slot = next_slot(call->end->qp);

		if (!slot)
			return -ENOSPC;
		slot->wr.wr.opcode = IB_WR_RDMA_READ;
		slot->wr.wr.next = first;
		slot->wr.remote_addr = ARG("addr", 0);
		slot->wr.rkey = ARG("rkey", 0);
		first = &slot->wr.wr;
	}
	return ib_post_send(call->end->qp->qp, first, NULL);
}

const struct command qp_commands[] = {
	{ "create_qp", create_qp },
	{ "init_qp_attr", init_qp_attr },
	{ "destroy_qp", destroy_qp },
	{ "free_qp", free_qp, NEEDS_QP },
	{ "stall_qp", stall_qp, NEEDS_QP },
	{ "query_qp", query_qp, NEEDS_QP },
	{ "transitions", transitions, NEEDS_QP },
	{ "post_recv", post_recv, NEEDS_QP },
	{ "post_send", post_send, NEEDS_QP },
	{ "attach_to_group", attach_to_group, NEEDS_QP },
	{ "expose", expose, NEEDS_QP },
	{ "post_reads", post_reads, NEEDS_QP },
	{}
};
