// SPDX-License-Identifier: GPL-2.0
/* An endpoint's QP, which sends the numbers from 0 up and expects the same of its peer. */

#include "apm_probe.h"

#define WINDOW		4
#define PATIENCE	(60 * HZ)

/* The C ib_cm takes a lock that is not irq-safe under the one that ib_cm_notify() takes. */
/* On PREEMPT_RT the adapter's timer runs in a thread, as the handlers of real ones do. */
#define in_adapter_irq() (IS_ENABLED(CONFIG_PREEMPT_RT) ? in_serving_softirq() : in_hardirq())

static bool defer_notify;
module_param(defer_notify, bool, 0644);
MODULE_PARM_DESC(defer_notify, "Pass a QP's events on from a work item, not from hard irq");

struct flow {
	struct endpoint *end;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_qp *qp;
	wait_queue_head_t changed;
	enum ib_event_type event;
	struct work_struct work;
	/* Like most consumers, it does not pass a migration on. */
	bool unaware;

	spinlock_t lock; /* For all that follows. */
	bool sending;
	u32 posted, sent, received, out_of_sequence;
	/* The first failed completion. */
	enum ib_wc_status status;
	/* The QP's events, and what the manager said to the last. */
	u32 migrations, comm_ests, notify_errno;
	u32 calls_outside_hardirq;
	/* The software adapter takes kernel addresses, so nothing is mapped. */
	u32 outbox[WINDOW], inbox[WINDOW];
};

struct ib_qp *flow_qp(const struct endpoint *end)
{
	return end->flow->qp;
}

static int post_receive(struct flow *flow, u64 slot)
{
	struct ib_sge sge = { (uintptr_t)&flow->inbox[slot], sizeof(u32), flow->pd->local_dma_lkey };
	struct ib_recv_wr wr = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 };

	return ib_post_recv(flow->qp, &wr, NULL);
}

static int fill_window(struct flow *flow)
{
	while (flow->sending && flow->posted - flow->sent < WINDOW) {
		u32 *number = &flow->outbox[flow->posted % WINDOW];
		struct ib_sge sge = { (uintptr_t)number, sizeof(u32), flow->pd->local_dma_lkey };
		struct ib_send_wr wr = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 };
		int ret;

		*number = flow->posted;
		ret = ib_post_send(flow->qp, &wr, NULL);
		if (ret)
			return ret;
		flow->posted++;
	}
	return 0;
}

static void completed(struct ib_cq *cq, void *context)
{
	struct flow *flow = context;
	struct ib_wc wc;

	guard(spinlock_irqsave)(&flow->lock);
	flow->calls_outside_hardirq += !in_adapter_irq();
	ib_req_notify_cq(cq, IB_CQ_NEXT_COMP);
	while (ib_poll_cq(cq, 1, &wc) > 0) {
		if (wc.status || flow->status) {
			flow->status = flow->status ?: wc.status;
		} else if (wc.opcode == IB_WC_RECV) {
			flow->out_of_sequence += flow->inbox[wc.wr_id] != flow->received++;
			WARN_ON(post_receive(flow, wc.wr_id));
		} else {
			flow->sent++;
			WARN_ON(fill_window(flow));
		}
	}
	wake_up(&flow->changed);
}

static void pass_on(struct flow *flow)
{
	bool kept = flow->unaware && flow->event == IB_EVENT_PATH_MIG;
	int ret = kept ? 0 : endpoint_notify(flow->end, flow->event);

	guard(spinlock_irqsave)(&flow->lock);
	flow->migrations += flow->event == IB_EVENT_PATH_MIG;
	flow->comm_ests += flow->event == IB_EVENT_COMM_EST;
	flow->notify_errno = -ret;
	wake_up(&flow->changed);
}

static void pass_on_later(struct work_struct *work)
{
	pass_on(container_of(work, struct flow, work));
}

static void qp_event(struct ib_event *event, void *context)
{
	struct flow *flow = context;

	scoped_guard(spinlock_irqsave, &flow->lock)
		flow->calls_outside_hardirq += !in_adapter_irq();
	flow->event = event->event;
	if (defer_notify)
		WARN_ON(!schedule_work(&flow->work));
	else
		pass_on(flow);
}

void flow_free(struct endpoint *end)
{
	struct flow *flow = end->flow;

	if (!flow)
		return;
	/* From here on no completion posts to the QP. */
	scoped_guard(spinlock_irqsave, &flow->lock)
		flow->status = IB_WC_WR_FLUSH_ERR;
	if (end->rdma && end->rdma->qp)
		rdma_destroy_qp(end->rdma);
	else if (!IS_ERR_OR_NULL(flow->qp))
		ib_destroy_qp(flow->qp);
	cancel_work_sync(&flow->work);
	if (!IS_ERR_OR_NULL(flow->cq))
		ib_destroy_cq(flow->cq);
	if (!IS_ERR(flow->pd))
		ib_dealloc_pd(flow->pd);
	kfree(flow);
	end->flow = NULL;
}

static int make_qp(struct flow *flow, struct ib_device *device, struct rdma_cm_id *manager)
{
	struct ib_cq_init_attr cq_attr = { .cqe = 2 * WINDOW };
	struct ib_qp_init_attr attr = {
		.event_handler = qp_event,
		.qp_context = flow,
		.cap = { .max_send_wr = WINDOW, .max_recv_wr = WINDOW,
			 .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_type = IB_SIGNAL_ALL_WR,
		.qp_type = IB_QPT_RC,
	};
	int ret;

	flow->pd = ib_alloc_pd(device, 0);
	if (IS_ERR(flow->pd))
		return PTR_ERR(flow->pd);
	flow->cq = ib_create_cq(device, completed, NULL, flow, &cq_attr);
	if (IS_ERR(flow->cq))
		return PTR_ERR(flow->cq);
	ib_req_notify_cq(flow->cq, IB_CQ_NEXT_COMP);
	attr.send_cq = flow->cq;
	attr.recv_cq = flow->cq;
	if (!manager) {
		flow->qp = ib_create_qp(flow->pd, &attr);
		return PTR_ERR_OR_ZERO(flow->qp);
	}
	ret = rdma_create_qp(manager, flow->pd, &attr);
	flow->qp = manager->qp;
	return ret;
}

/* With "managed=1" it is rdma_cm's QP. */
static int create_qp(struct call *call)
{
	struct endpoint *end = call->end;
	struct ib_device *device = end->ib ? end->ib->device : end->rdma->device;
	struct flow *flow;
	int ret;

	if (end->flow || !device)
		return -ENXIO;
	flow = kzalloc_obj(*flow, GFP_KERNEL | __GFP_NOFAIL);
	flow->end = end;
	flow->unaware = ARG("unaware", 0);
	init_waitqueue_head(&flow->changed);
	INIT_WORK(&flow->work, pass_on_later);
	spin_lock_init(&flow->lock);
	end->flow = flow;
	ret = make_qp(flow, device, ARG("managed", 0) ? end->rdma : NULL);
	if (ret)
		flow_free(end);
	else
		PUT(call->result, flow->qp, qp_num);
	return ret;
}

static int start_receiving(struct call *call)
{
	int ret = 0;

	for (int slot = 0; slot < WINDOW && !ret; slot++)
		ret = post_receive(call->end->flow, slot);
	return ret;
}

static int set_sending(struct call *call)
{
	struct flow *flow = call->end->flow;
	int ret;

	guard(spinlock_irqsave)(&flow->lock);
	flow->sending = ARG("on", 1);
	ret = fill_window(flow);
	if (ret)
		flow->sending = false;
	return ret;
}

static bool has_reached(struct flow *flow, u32 migrations, u32 received)
{
	guard(spinlock_irqsave)(&flow->lock);
	return flow->status || (flow->migrations >= migrations && flow->received >= received &&
				(flow->sending || flow->sent == flow->posted));
}

/*
 * Waits for a count of "migrations", then for "more" messages, and for the last send if
 * sending is off. A failed completion ends the wait too.
 */
static int await_flow(struct call *call)
{
	struct flow *flow = call->end->flow;
	struct seq_buf *line = call->result;
	u32 migrations = ARG("migrations", 0), received;
	bool reached;

	reached = wait_event_timeout(flow->changed, has_reached(flow, migrations, 0), PATIENCE);
	received = READ_ONCE(flow->received) + ARG("more", 0);
	if (reached)
		reached = wait_event_timeout(flow->changed, has_reached(flow, 0, received), PATIENCE);

	guard(spinlock_irqsave)(&flow->lock);
	PUT(line, flow, sent);
	PUT(line, flow, received);
	PUT(line, flow, out_of_sequence);
	PUT(line, flow, status);
	PUT(line, flow, migrations);
	PUT(line, flow, comm_ests);
	PUT(line, flow, notify_errno);
	PUT(line, flow, calls_outside_hardirq);
	return reached ? 0 : -ETIMEDOUT;
}

const struct command flow_commands[] = {
	{ "create_qp", create_qp, NEEDS_ID },
	{ "receive", start_receiving, NEEDS_FLOW },
	{ "send", set_sending, NEEDS_FLOW },
	{ "await", await_flow, NEEDS_FLOW },
	{}
};
