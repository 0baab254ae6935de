// SPDX-License-Identifier: GPL-2.0
/*
 * rdma_establish() from a completion handler.
 *
 * The server takes one client at a time, and sends its first message back. That
 * message can overtake the RTU, or stand in for a lost one. Its completion then
 * establishes the connection, and the answer goes once both have happened.
 *
 *	insmod establish_server.ko port=7471
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/nsproxy.h>
#include <rdma/rdma_cm_ext.h>

#define MESSAGE_SIZE 4096

static ushort port = 7471;
module_param(port, ushort, 0444);
MODULE_PARM_DESC(port, "The port to listen on");

struct client {
	struct rdma_cm_id *id;
	struct ib_pd *pd;
	struct ib_cq *cq;
	void *message;
	struct ib_sge span;
	struct ib_cqe received, sent;
	/* Counts down the message and the establishment. */
	atomic_t awaited;
	bool over;
};

static struct rdma_cm_id *listener;
static struct client *client;
static DEFINE_MUTEX(client_lock);

static void on_sent(struct ib_cq *cq, struct ib_wc *wc)
{
}

static void answer_when_ready(struct client *c)
{
	struct ib_send_wr wr = {
		.wr_cqe = &c->sent,
		.sg_list = &c->span,
		.num_sge = 1,
		.opcode = IB_WR_SEND,
	};

	if (atomic_dec_and_test(&c->awaited) && ib_post_send(c->id->qp, &wr, NULL))
		pr_warn("cannot answer\n");
}

/* In soft irq. A handler that runs in hard irq could do the same. */
static void on_received(struct ib_cq *cq, struct ib_wc *wc)
{
	struct client *c = cq->cq_context;
	int err;

	if (wc->status != IB_WC_SUCCESS || !wc->byte_len)
		return;
	c->span.length = wc->byte_len;

	/* After either, RDMA_CM_EVENT_ESTABLISHED has come or will, exactly once. */
	err = rdma_establish(c->id);
	if (!err || err == -EISCONN)
		answer_when_ready(c);
}

/* Releases all but the id. */
static void release(struct client *c)
{
	if (c->id->qp) {
		ib_drain_qp(c->id->qp);
		rdma_destroy_qp(c->id);
	}
	if (c->span.length)
		ib_dma_unmap_single(c->id->device, c->span.addr, MESSAGE_SIZE, DMA_BIDIRECTIONAL);
	if (!IS_ERR_OR_NULL(c->cq))
		ib_free_cq(c->cq);
	if (!IS_ERR_OR_NULL(c->pd))
		ib_dealloc_pd(c->pd);
	kfree(c->message);
	kfree(c);
}

static int set_up(struct client *c)
{
	struct ib_recv_wr wr = { .wr_cqe = &c->received, .sg_list = &c->span, .num_sge = 1 };
	struct rdma_conn_param param = { .rnr_retry_count = 7 };
	struct ib_device *device = c->id->device;
	/* One request each way, and one more for ib_drain_qp(). */
	struct ib_qp_init_attr attrs = {
		.cap = { .max_send_wr = 2, .max_recv_wr = 2, .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_type = IB_SIGNAL_ALL_WR,
		.qp_type = IB_QPT_RC,
	};
	u64 address;

	c->pd = ib_alloc_pd(device, 0);
	c->cq = ib_alloc_cq_any(device, c, 4, IB_POLL_SOFTIRQ);
	c->message = kzalloc(MESSAGE_SIZE, GFP_KERNEL);
	if (IS_ERR(c->pd) || IS_ERR(c->cq) || !c->message)
		return -ENOMEM;
	address = ib_dma_map_single(device, c->message, MESSAGE_SIZE, DMA_BIDIRECTIONAL);
	if (ib_dma_mapping_error(device, address))
		return -ENOMEM;
	c->span = (struct ib_sge){ address, MESSAGE_SIZE, c->pd->local_dma_lkey };

	attrs.send_cq = c->cq;
	attrs.recv_cq = c->cq;
	return rdma_create_qp(c->id, c->pd, &attrs) ?: ib_post_recv(c->id->qp, &wr, NULL) ?:
	       rdma_accept(c->id, &param);
}

static int take_request(struct rdma_cm_id *id)
{
	struct client *c;
	int err;

	if (client)
		return -EBUSY;
	c = kzalloc_obj(*c);
	if (!c)
		return -ENOMEM;
	c->id = id;
	c->received.done = on_received;
	c->sent.done = on_sent;
	atomic_set(&c->awaited, 2);

	err = set_up(c);
	if (err)
		release(c);
	else
		client = c;
	return err;
}

/* Not in the handler, and under no lock that it takes: destroying waits for other events. */
static void hang_up(struct work_struct *work)
{
	struct rdma_cm_id *id;
	struct client *c;

	scoped_guard(mutex, &client_lock) {
		c = client;
		client = NULL;
	}
	if (c) {
		id = c->id;
		release(c);
		rdma_destroy_id(id);
	}
}
static DECLARE_WORK(hang_up_work, hang_up);

static int on_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	guard(mutex)(&client_lock);

	/* An error destroys the request's id. */
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		return take_request(id);
	if (!client || client->id != id)
		return 0;
	if (event->event == RDMA_CM_EVENT_ESTABLISHED) {
		answer_when_ready(client);
	} else if (!client->over) {
		client->over = true;
		schedule_work(&hang_up_work);
	}
	return 0;
}

static int __init establish_server_init(void)
{
	struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(port) };
	int err;

	listener = rdma_create_id(current->nsproxy->net_ns, on_event, NULL, RDMA_PS_TCP,
				  IB_QPT_RC);
	if (IS_ERR(listener))
		return PTR_ERR(listener);
	err = rdma_bind_addr(listener, (struct sockaddr *)&any) ?: rdma_listen(listener, 1);
	if (err)
		rdma_destroy_id(listener);
	return err;
}

static void __exit establish_server_exit(void)
{
	rdma_destroy_id(listener);
	hang_up(NULL);
	flush_work(&hang_up_work);
}

module_init(establish_server_init);
module_exit(establish_server_exit);

MODULE_DESCRIPTION("rdma_establish() from a completion handler");
MODULE_LICENSE("GPL");
