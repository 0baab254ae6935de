// SPDX-License-Identifier: GPL-2.0
/* A consumer that calls iw_cm, directly or through rdma_cm, and reports each event. */

#include <rdma/rdma_cm.h>

#include "channel.h"

enum command {
	CREATE, DESTROY, LISTEN, CONNECT, ACCEPT, REJECT, DISCONNECT, QP_ATTR, BEHAVE, CREATE_QP,
	REJECT_MSG,
};

/* What a handler does, besides reporting. A listener's applies to its requests. */
enum behaviour { HOLD = 1, FAIL = 2, ACCEPT_AT_ONCE = 4, DISCONNECT_AT_ONCE = 8 };

static struct id {
	struct iw_cm_id *iw;
	struct rdma_cm_id *rdma;
	struct ib_device *device;
	struct ib_qp *qp;
	struct completion resolved;
	u8 behaviour;
} ids[MAX_OBJECTS];

static atomic_t last_id;
static DECLARE_WAIT_QUEUE_HEAD(held);
static DEFINE_XARRAY(devices);

static struct id *new_id(struct ib_device *device)
{
	struct id *id = &ids[atomic_inc_return(&last_id) % MAX_OBJECTS];

	*id = (struct id){ .device = device };
	init_completion(&id->resolved);
	return id;
}

/* Returns whether the handler is to fail. */
static bool behave(struct id *id)
{
	wait_event_idle(held, !(READ_ONCE(id->behaviour) & HOLD));
	return id->behaviour & FAIL;
}

static int iw_handler(struct iw_cm_id *iw, struct iw_cm_event *event)
{
	struct id *id = iw->context, *subject = id;
	struct message message = {
		.what = event->event,
		.object = id - ids,
		.status = event->status,
		.ord = event->ord,
		.ird = event->ird,
		.local = event->local_addr,
		.remote = event->remote_addr,
	};

	if (event->event == IW_CM_EVENT_CONNECT_REQUEST) {
		subject = new_id(iw->device);
		subject->iw = iw;
		iw->context = subject;
		message.number = subject - ids;
	}
	if (id->behaviour & ACCEPT_AT_ONCE)
		WARN_ON(iw_cm_accept(iw, &(struct iw_cm_conn_param){ .qpn = 1 }));
	if (id->behaviour & DISCONNECT_AT_ONCE)
		WARN_ON(iw_cm_disconnect(iw, 0));
	report(&message, event->private_data, event->private_data_len);
	return behave(id) && xchg(&subject->iw, NULL);
}

static int rdma_handler(struct rdma_cm_id *rdma, struct rdma_cm_event *event)
{
	struct id *id = rdma->context, *subject = id;
	struct message message = {
		.what = event->event,
		.object = id - ids,
		.status = event->status,
		.local = rdma->route.addr.src_addr,
		.remote = rdma->route.addr.dst_addr,
	};

	if (event->event <= RDMA_CM_EVENT_ROUTE_ERROR) {
		complete(&id->resolved);
		return 0;
	}
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		subject = new_id(rdma->device);
		subject->rdma = rdma;
		rdma->context = subject;
		message.number = subject - ids;
	}
	report(&message, event->param.conn.private_data, event->param.conn.private_data_len);
	return behave(id) && xchg(&subject->rdma, NULL);
}

static int create(struct message *command)
{
	struct ib_device *device;
	unsigned long index;
	struct id *id;
	void *cm;

	xa_for_each(&devices, index, device)
		if (!strncmp(device->name, command->data, sizeof(device->name)))
			break;
	if (!device)
		return -ENODEV;
	id = new_id(device);
	if (command->option)
		cm = rdma_create_id(&init_net, rdma_handler, id, RDMA_PS_TCP, IB_QPT_RC);
	else
		cm = iw_create_cm_id(device, iw_handler, id);
	if (IS_ERR(cm))
		return PTR_ERR(cm);
	if (command->option)
		id->rdma = cm;
	else
		id->iw = cm;
	return id - ids;
}

/* Returns the number of a new QP, for a provider that needs a real one. */
static int create_qp(struct id *id)
{
	struct ib_qp_init_attr attr = { .qp_type = IB_QPT_RC, .cap = { 1, 1, 1, 1 } };
	struct ib_pd *pd = ib_alloc_pd(id->device, 0);
	struct ib_qp *qp;
	struct ib_cq *cq;

	if (IS_ERR(pd))
		return PTR_ERR(pd);
	cq = ib_alloc_cq(id->device, NULL, 2, 0, IB_POLL_DIRECT);
	attr.send_cq = cq;
	attr.recv_cq = cq;
	qp = IS_ERR(cq) ? ERR_CAST(cq) : ib_create_qp(pd, &attr);
	if (!IS_ERR(qp)) {
		id->qp = qp;
		return qp->qp_num;
	}
	if (!IS_ERR(cq))
		ib_free_cq(cq);
	ib_dealloc_pd(pd);
	return PTR_ERR(qp);
}

static void destroy(struct id *id)
{
	struct rdma_cm_id *rdma = xchg(&id->rdma, NULL);
	struct iw_cm_id *iw = xchg(&id->iw, NULL);
	struct ib_qp *qp = xchg(&id->qp, NULL);

	if (rdma)
		rdma_destroy_id(rdma);
	if (iw)
		iw_destroy_cm_id(iw);
	if (qp) {
		struct ib_cq *cq = qp->send_cq;
		struct ib_pd *pd = qp->pd;

		ib_destroy_qp(qp);
		ib_free_cq(cq);
		ib_dealloc_pd(pd);
	}
}

/* Indices grow, so the ids that a listener gains meanwhile are still reached. */
static void destroy_all(struct ib_device *device)
{
	for (struct id *id = ids; id < ids + MAX_OBJECTS; id++) {
		if (device && id->device != device)
			continue;
		WRITE_ONCE(id->behaviour, 0);
		wake_up_all(&held);
		destroy(id);
	}
}

static int call_iw_cm(struct iw_cm_id *iw, struct message *command)
{
	struct iw_cm_conn_param param = {
		.private_data = command->data,
		.private_data_len = command->length,
		.ord = command->ord,
		.ird = command->ird,
		.qpn = command->number,
	};
	struct ib_qp_attr attr = { .qp_state = command->number };
	int mask;

	if (command->local.ss_family) {
		iw->local_addr = command->local;
		iw->remote_addr = command->remote;
	}
	switch (command->what) {
	case LISTEN:
		return iw_cm_listen(iw, command->status);
	case CONNECT:
		return iw_cm_connect(iw, &param);
	case ACCEPT:
		return iw_cm_accept(iw, &param);
	case REJECT:
		return iw_cm_reject(iw, command->data, command->length);
	case DISCONNECT:
		return iw_cm_disconnect(iw, command->option);
	case QP_ATTR:
		return iw_cm_init_qp_attr(iw, &attr, &mask) ?: mask << 8 | attr.qp_access_flags;
	}
	return -ENOTTY;
}

static int resolve(struct id *id, struct message *command)
{
	int ret = rdma_resolve_addr(id->rdma, (struct sockaddr *)&command->local,
				    (struct sockaddr *)&command->remote, 30000);

	if (ret)
		return ret;
	wait_for_completion(&id->resolved);
	ret = rdma_resolve_route(id->rdma, 30000);
	if (!ret)
		wait_for_completion(&id->resolved);
	return ret;
}

static int call_rdma_cm(struct id *id, struct message *command)
{
	struct rdma_conn_param param = {
		.private_data = command->data,
		.private_data_len = command->length,
		.initiator_depth = command->ord,
		.responder_resources = command->ird,
		.qp_num = command->number,
	};
	int ret;

	switch (command->what) {
	case LISTEN:
		return rdma_bind_addr(id->rdma, (struct sockaddr *)&command->local) ?:
		       rdma_listen(id->rdma, command->status);
	case CONNECT:
		return resolve(id, command) ?: rdma_connect(id->rdma, &param);
	case ACCEPT:
		rdma_lock_handler(id->rdma);
		ret = rdma_accept(id->rdma, &param);
		rdma_unlock_handler(id->rdma);
		return ret;
	case DISCONNECT:
		return rdma_disconnect(id->rdma);
	}
	return -ENOTTY;
}

static int run_command(struct message *command)
{
	struct id *id = &ids[command->object];
	const char *text;

	switch (command->what) {
	case CREATE:
		return create(command);
	case DESTROY:
		destroy(id);
		return 0;
	case BEHAVE:
		WRITE_ONCE(id->behaviour, command->option);
		wake_up_all(&held);
		return 0;
	case REJECT_MSG:
		text = iwcm_reject_msg(command->status);
		report(command, text, strlen(text));
		return 0;
	}
	if (!id->iw && !id->rdma)
		return -ENOENT;
	if (command->what == CREATE_QP)
		return create_qp(id);
	return id->iw ? call_iw_cm(id->iw, command) : call_rdma_cm(id, command);
}

static void clean_up(void)
{
	destroy_all(NULL);
	atomic_set(&last_id, 0);
}

static int add_device(struct ib_device *device)
{
	return xa_insert(&devices, device->index, device, GFP_KERNEL);
}

static void remove_device(struct ib_device *device, void *data)
{
	xa_erase(&devices, device->index);
	destroy_all(device);
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = add_device,
	.remove = remove_device,
};

static int __init consumer_init(void)
{
	int ret = ib_register_client(&client);

	if (ret)
		return ret;
	ret = misc_register(&channel);
	if (ret)
		ib_unregister_client(&client);
	return ret;
}
module_init(consumer_init);

static void __exit consumer_exit(void)
{
	misc_deregister(&channel);
	ib_unregister_client(&client);
}
module_exit(consumer_exit);

MODULE_DESCRIPTION("Scriptable consumer of iw_cm, for tests");
MODULE_LICENSE("GPL");
