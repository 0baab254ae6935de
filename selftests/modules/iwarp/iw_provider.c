// SPDX-License-Identifier: GPL-2.0
/*
 * An iWARP device that moves no data and wants its ports mapped. It reports each
 * call from iw_cm, and raises whatever event it is told to, from any context.
 */

#include <linux/hrtimer.h>
#include <linux/netdevice.h>

#include "channel.h"
#include "restrack.h"

#define NETDEV "iwt"

enum command { PLUG, UNPLUG, RAISE, RELEASE, PREPARE, QP_REFERENCES, IMITATE, STALL, DESTROY_QP };
enum call { LISTEN, UNLISTEN, CONNECT, ACCEPT, REJECT, MODIFY_QP };
enum context { TASK, SOFTIRQ, HARDIRQ };

static struct provider {
	struct ib_device ib;
} *provider;

/* Every number but 0 names a QP. */
static struct qp {
	struct ib_qp ib;
	atomic_t references;
} qps[128];

static struct iw_cm_id *endpoints[MAX_OBJECTS];
static atomic_t last_endpoint;

/* An accept does not return while this is set. */
static bool stalled;
static DECLARE_WAIT_QUEUE_HEAD(stall);

/* The next call raises the event in .number, if any, and returns .status. */
static struct message prepared;

static int raise(struct iw_cm_id *id, struct message *command)
{
	struct iw_cm_event event = {
		.event = command->number,
		.status = command->status,
		.local_addr = command->local,
		.remote_addr = command->remote,
		.private_data = command->data,
		.private_data_len = command->length,
		.provider_data = (void *)(uintptr_t)command->cookie,
		.ord = command->ord,
		.ird = command->ird,
	};
	int ret = id->event_handler(id, &event);

	memzero_explicit(command->data, sizeof(command->data));
	return ret;
}

static int use_endpoint(struct message *command)
{
	struct iw_cm_id *id = endpoints[command->object];

	if (!id)
		return -ENOENT;
	if (command->what == RAISE)
		return raise(id, command);
	endpoints[command->object] = NULL;
	id->rem_ref(id);
	return 0;
}

struct interrupt {
	struct hrtimer timer;
	struct completion done;
	struct message *command;
	int result;
};

static enum hrtimer_restart fire(struct hrtimer *timer)
{
	struct interrupt *irq = container_of(timer, struct interrupt, timer);
	bool is_hard = irq->command->option == HARDIRQ && !IS_ENABLED(CONFIG_PREEMPT_RT);

	WARN_ON(is_hard ? !in_hardirq() : !in_serving_softirq());
	irq->result = use_endpoint(irq->command);
	complete(&irq->done);
	return HRTIMER_NORESTART;
}

static int use_endpoint_from_interrupt(struct message *command)
{
	/* Without _HARD it is still a hard irq, but one that lockdep knows PREEMPT_RT to thread. */
	enum hrtimer_mode mode = HRTIMER_MODE_REL |
				 (command->option == SOFTIRQ ? HRTIMER_MODE_SOFT : 0);
	struct interrupt irq = { .command = command };

	init_completion(&irq.done);
	hrtimer_setup_on_stack(&irq.timer, fire, CLOCK_MONOTONIC, mode);
	hrtimer_start(&irq.timer, 0, mode);
	wait_for_completion(&irq.done);
	hrtimer_cancel(&irq.timer);
	destroy_hrtimer_on_stack(&irq.timer);
	return irq.result;
}

static int called(enum call what, struct iw_cm_id *id, const struct iw_cm_conn_param *param)
{
	struct message call = {
		.what = what,
		.number = param->qpn,
		.cookie = (uintptr_t)id->provider_data,
		.option = id->mapped,
		.ord = param->ord,
		.ird = param->ird,
		.local = id->m_local_addr,
		.remote = id->m_remote_addr,
	};
	int ret = xchg(&prepared.status, 0);

	if (prepared.number)
		raise(id, &prepared);
	prepared.number = 0;
	if (!ret && what != UNLISTEN && what != REJECT) {
		call.object = atomic_inc_return(&last_endpoint) % MAX_OBJECTS;
		id->add_ref(id);
		endpoints[call.object] = id;
	}
	report(&call, param->private_data, param->private_data_len);
	return ret;
}

static int iw_connect(struct iw_cm_id *id, struct iw_cm_conn_param *param)
{
	return called(CONNECT, id, param);
}

static int iw_accept(struct iw_cm_id *id, struct iw_cm_conn_param *param)
{
	int ret = called(ACCEPT, id, param);

	wait_event_idle(stall, !READ_ONCE(stalled));
	return ret;
}

static int iw_reject(struct iw_cm_id *id, const void *data, u8 length)
{
	struct iw_cm_conn_param param = { .private_data = data, .private_data_len = length };

	return called(REJECT, id, &param);
}

static int iw_create_listen(struct iw_cm_id *id, int backlog)
{
	return called(LISTEN, id, &(struct iw_cm_conn_param){ .qpn = backlog });
}

static int iw_destroy_listen(struct iw_cm_id *id)
{
	return called(UNLISTEN, id, &(struct iw_cm_conn_param){});
}

static struct ib_qp *iw_get_qp(struct ib_device *device, int qpn)
{
	return qpn > 0 && qpn < ARRAY_SIZE(qps) ? &qps[qpn].ib : NULL;
}

static void iw_add_ref(struct ib_qp *qp)
{
	atomic_inc(&qps[qp->qp_num].references);
}

static void iw_rem_ref(struct ib_qp *qp)
{
	might_sleep();
	WARN_ON(atomic_dec_return(&qps[qp->qp_num].references) < 0);
}

static int modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	struct message call = { .what = MODIFY_QP, .number = qp->qp_num, .option = attr->qp_state };

	WARN_ON(mask != IB_QP_STATE || !atomic_read(&qps[qp->qp_num].references));
	report(&call, NULL, 0);
	return 0;
}

static int query_device(struct ib_device *device, struct ib_device_attr *attr,
			struct ib_udata *udata)
{
	attr->max_qp_rd_atom = 128;
	attr->max_qp_init_rd_atom = 128;
	return 0;
}

static int query_port(struct ib_device *device, u32 port, struct ib_port_attr *attr)
{
	attr->gid_tbl_len = 1;
	return 0;
}

static int query_gid(struct ib_device *device, u32 port, int index, union ib_gid *gid)
{
	*gid = (union ib_gid){ .raw = { 2 } };
	return 0;
}

static int get_port_immutable(struct ib_device *device, u32 port, struct ib_port_immutable *facts)
{
	facts->gid_tbl_len = 1;
	facts->core_cap_flags = RDMA_CORE_PORT_IWARP;
	return 0;
}

/* rdma_cm takes only devices that have all verbs. Without a PD or a CQ, the rest are out of reach. */
static int alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return -EOPNOTSUPP;
}

static int create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr,
		     struct uverbs_attr_bundle *attrs)
{
	return -EOPNOTSUPP;
}

#define OUT_OF_REACH(verb) .verb = (void *)alloc_pd

static const struct ib_device_ops ops = {
	.owner = THIS_MODULE,
	.iw_accept = iw_accept,
	.iw_add_ref = iw_add_ref,
	.iw_connect = iw_connect,
	.iw_create_listen = iw_create_listen,
	.iw_destroy_listen = iw_destroy_listen,
	.iw_get_qp = iw_get_qp,
	.iw_reject = iw_reject,
	.iw_rem_ref = iw_rem_ref,
	.modify_qp = modify_qp,
	.query_device = query_device,
	.query_gid = query_gid,
	.query_port = query_port,
	.get_port_immutable = get_port_immutable,
	.alloc_pd = alloc_pd,
	.create_cq = create_cq,
	.size_ib_pd = sizeof(struct ib_pd),
	.size_ib_cq = sizeof(struct ib_cq),
	OUT_OF_REACH(create_qp),
	OUT_OF_REACH(dealloc_pd),
	OUT_OF_REACH(dereg_mr),
	OUT_OF_REACH(destroy_cq),
	OUT_OF_REACH(destroy_qp),
	OUT_OF_REACH(get_dma_mr),
	OUT_OF_REACH(poll_cq),
	OUT_OF_REACH(post_recv),
	OUT_OF_REACH(post_send),
	OUT_OF_REACH(reg_user_mr),
	OUT_OF_REACH(req_notify_cq),
};

static int plug(void)
{
	struct net_device *netdev;
	struct provider *new;
	int ret;

	if (provider)
		return 0;
	new = ib_alloc_device(provider, ib);
	if (!new)
		return -ENOMEM;
	new->ib.node_type = RDMA_NODE_RNIC;
	new->ib.node_guid = cpu_to_be64(2);
	new->ib.phys_port_cnt = 1;
	new->ib.num_comp_vectors = 1;
	strscpy(new->ib.iw_ifname, NETDEV);
	ib_set_device_ops(&new->ib, &ops);
	for (int qpn = 0; qpn < ARRAY_SIZE(qps); qpn++) {
		qps[qpn].ib.device = &new->ib;
		qps[qpn].ib.real_qp = &qps[qpn].ib;
		qps[qpn].ib.qp_type = IB_QPT_RC;
		qps[qpn].ib.qp_num = qpn;
	}

	netdev = dev_get_by_name(&init_net, NETDEV);
	ret = netdev ? ib_device_set_netdev(&new->ib, netdev, 1) : -ENODEV;
	dev_put(netdev);
	ret = ret ?: ib_register_device(&new->ib, "iwt0", NULL);
	if (ret)
		ib_dealloc_device(&new->ib);
	else
		provider = new;
	return ret;
}

static void unplug(void)
{
	if (!provider)
		return;
	ib_unregister_device(&provider->ib);
	ib_dealloc_device(&provider->ib);
	provider = NULL;
}

/* Takes a QP to where ib_destroy_qp calls the provider, or else finishes that. */
static void destroy_qp(struct rdma_restrack_entry *res, bool begin)
{
	if (!begin)
		return rdma_restrack_commit_del(res);
	rdma_restrack_new(res, RDMA_RESTRACK_QP);
	rdma_restrack_add(res);
	rdma_restrack_begin_del(res);
}

static void set_stalled(bool value)
{
	WRITE_ONCE(stalled, value);
	wake_up_all(&stall);
}

static int run_command(struct message *command)
{
	int references = 0;

	switch (command->what) {
	case PLUG:
		return plug();
	case UNPLUG:
		unplug();
		return 0;
	case RAISE:
	case RELEASE:
		if (command->option == TASK)
			return use_endpoint(command);
		return use_endpoint_from_interrupt(command);
	case PREPARE:
		prepared = *command;
		return 0;
	case QP_REFERENCES:
		for (int qpn = 0; qpn < ARRAY_SIZE(qps); qpn++)
			references += atomic_read(&qps[qpn].references);
		return references;
	case IMITATE:
		if (!provider)
			return -ENODEV;
		provider->ib.ops.driver_id = command->number;
		return 0;
	case STALL:
		set_stalled(command->option);
		return 0;
	case DESTROY_QP:
		destroy_qp(&qps[command->number % ARRAY_SIZE(qps)].ib.res, command->option);
		return 0;
	}
	return -ENOTTY;
}

static void clean_up(void)
{
	struct message command = { .what = RELEASE };

	for (; command.object < MAX_OBJECTS; command.object++)
		use_endpoint(&command);
	atomic_set(&last_endpoint, 0);
	memset(&prepared, 0, sizeof(prepared));
}

static int __init provider_init(void)
{
	return misc_register(&channel);
}
module_init(provider_init);

static void __exit provider_exit(void)
{
	misc_deregister(&channel);
	unplug();
}
module_exit(provider_exit);

MODULE_DESCRIPTION("Scriptable iWARP provider, for tests");
MODULE_LICENSE("GPL");
