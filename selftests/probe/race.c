// SPDX-License-Identifier: GPL-2.0
/*
 * Races ib_cm_notify in hard irq against an arriving RTU.
 *
 * "race_prepare" takes a batch of loopback connections as far as the REP.
 * "race_run" sends each its RTU and then its DREQ through a MAD agent of our own,
 * so that it needs no allocation by ib_cm. The interrupt's delay follows the
 * winner, which keeps it near the moment at which the RTU arrives.
 * "race_finish" destroys the ids, and only then judges what each was told.
 */

#include <rdma/ib_mad.h>
#include <rdma/ibta_vol1_c12.h>

#include "probe.h"

#define SERVICE		cpu_to_be64(0x7ace)
#define FIRST_QPN	0x100
#define PATIENCE	(60 * HZ)

struct race_conn {
	struct ib_cm_id *active, *passive;
	struct completion replied, disconnected;
	struct {
		int result, cpu;
		bool in_hardirq;
	} notify;
	/* What the passive side's handler saw. */
	int rtus, user_established, dreqs, out_of_order, others;
};

static struct {
	struct ib_cm_id *listener;
	struct ib_mad_agent *agent;
	struct ib_ah *ah;
	struct race_conn *conns;
	unsigned int count;
	u64 delay_ns;
} race;

static int passive_handler(struct ib_cm_id *cm, const struct ib_cm_event *event)
{
	struct race_conn *conn = cm->context;

	switch (event->event) {
	case IB_CM_REQ_RECEIVED: {
		u32 index = event->param.req_rcvd.remote_qpn - FIRST_QPN;
		struct ib_cm_rep_param param = { .qp_num = FIRST_QPN + race.count + index };

		if (index >= race.count || race.conns[index].passive)
			return -EINVAL;
		cm->context = &race.conns[index];
		race.conns[index].passive = cm;
		WARN_ON(ib_send_cm_rep(cm, &param));
		break;
	}
	case IB_CM_RTU_RECEIVED:
		conn->rtus++;
		break;
	case IB_CM_USER_ESTABLISHED:
		conn->user_established++;
		break;
	case IB_CM_DREQ_RECEIVED:
		conn->out_of_order += !conn->rtus && !conn->user_established;
		conn->dreqs++;
		complete(&conn->disconnected);
		break;
	default:
		conn->others++;
	}
	return 0;
}

static int active_handler(struct ib_cm_id *cm, const struct ib_cm_event *event)
{
	struct race_conn *conn = cm->context;

	if (event->event == IB_CM_REP_RECEIVED)
		complete(&conn->replied);
	return 0;
}

static void mad_sent(struct ib_mad_agent *agent, struct ib_mad_send_wc *wc)
{
	ib_free_send_mad(wc->send_buf);
}

/* An RTU is laid out like a DREQ, with private data in place of the QP number. */
static int send_as_active(unsigned int index, __be16 attribute)
{
	struct ib_cm_id *passive = race.conns[index].passive;
	struct ib_mad_send_buf *buf;
	struct cm_dreq_msg *msg;
	int ret;

	buf = ib_create_send_mad(race.agent, 1, 0, 0, IB_MGMT_MAD_HDR, IB_MGMT_MAD_DATA,
				 GFP_KERNEL, IB_MGMT_BASE_VERSION);
	if (IS_ERR(buf))
		return PTR_ERR(buf);
	buf->ah = race.ah;
	msg = buf->mad;
	msg->hdr = (struct ib_mad_hdr) {
		.base_version = IB_MGMT_BASE_VERSION,
		.mgmt_class = IB_MGMT_CLASS_CM,
		.class_version = 2,
		.method = IB_MGMT_METHOD_SEND,
		.attr_id = attribute,
	};
	IBA_SET(CM_DREQ_LOCAL_COMM_ID, msg, be32_to_cpu(passive->remote_id));
	IBA_SET(CM_DREQ_REMOTE_COMM_ID, msg, be32_to_cpu(passive->local_id));
	IBA_SET(CM_DREQ_REMOTE_QPN_EECN, msg, FIRST_QPN + race.count + index);
	ret = ib_post_send_mad(buf, NULL);
	if (ret)
		ib_free_send_mad(buf);
	return ret;
}

/* Leaves NULL behind instead of an error pointer, for probe_race_cleanup. */
#define CREATE(field, expression) ({			\
	typeof(expression) made = (expression);		\
							\
	(field) = IS_ERR(made) ? NULL : made;		\
	PTR_ERR_OR_ZERO(made);				\
})

static int set_up(struct ib_device *device, struct ib_cm_req_param *param)
{
	struct rdma_ah_attr ah_attr;
	int ret;

	ret = CREATE(race.listener, ib_cm_insert_listen(device, passive_handler, SERVICE)) ?:
	      CREATE(race.agent, ib_register_mad_agent(device, 1, IB_QPT_GSI, NULL, 0, mad_sent,
						       NULL, NULL, 0)) ?:
	      ib_init_ah_attr_from_path(device, 1, param->primary_path, &ah_attr, NULL);
	if (ret)
		return ret;
	ret = CREATE(race.ah, rdma_create_ah(race.agent->qp->pd, &ah_attr,
					     RDMA_CREATE_AH_SLEEPABLE));
	rdma_destroy_ah_attr(&ah_attr);

	for (unsigned int i = 0; i < race.count && !ret; i++) {
		struct race_conn *conn = &race.conns[i];

		init_completion(&conn->replied);
		init_completion(&conn->disconnected);
		param->qp_num = FIRST_QPN + i;
		ret = CREATE(conn->active, ib_create_cm_id(device, active_handler, conn)) ?:
		      ib_send_cm_req(conn->active, param);
	}
	for (unsigned int i = 0; i < race.count && !ret; i++)
		if (!wait_for_completion_timeout(&race.conns[i].replied, PATIENCE))
			ret = -ETIMEDOUT;
	return ret;
}

int probe_race_prepare(struct probe_call *call)
{
	struct ib_device *device = probe_device(&call->args);
	struct sa_path_rec path;
	struct ib_cm_req_param param = {
		.primary_path = &path,
		.service_id = SERVICE,
		.qp_type = IB_QPT_RC,
		.remote_cm_response_timeout = 20,
		/* Minutes, so that no REP is resent while it waits for its turn. */
		.local_cm_response_timeout = 26,
		.max_cm_retries = 15,
	};
	int ret;

	if (race.conns || !device || !probe_path(&call->args, "dgid", &path))
		return -EINVAL;
	race.count = probe_number(&call->args, "count", 1);
	race.conns = kvcalloc(race.count, sizeof(*race.conns), GFP_KERNEL);
	if (!race.conns)
		return -ENOMEM;
	ret = set_up(device, &param);
	if (ret)
		probe_race_cleanup();
	return ret;
}

static int race_one(unsigned int index)
{
	struct race_conn *conn = &race.conns[index];
	struct probe_notify notify = {
		.cm = conn->passive,
		.event = IB_EVENT_COMM_EST,
		.delay_ns = race.delay_ns,
	};
	u64 step = race.delay_ns / 16 + NSEC_PER_USEC;
	int ret;

	probe_notify_start(&notify, index % num_online_cpus());
	ret = send_as_active(index, CM_RTU_ATTR_ID);
	probe_notify_wait(&notify);
	conn->notify.result = notify.result;
	conn->notify.cpu = notify.cpu;
	conn->notify.in_hardirq = notify.in_hardirq;
	if (notify.result)
		race.delay_ns -= min(step, race.delay_ns);
	else
		race.delay_ns = min(race.delay_ns + step, 100 * NSEC_PER_MSEC);

	ret = ret ?: send_as_active(index, CM_DREQ_ATTR_ID);
	if (!ret && !wait_for_completion_timeout(&conn->disconnected, PATIENCE))
		ret = -ETIMEDOUT;
	return ret;
}

int probe_race_run(struct probe_call *call)
{
	int ret = race.conns ? 0 : -EINVAL;

	for (unsigned int i = 0; i < race.count && !ret; i++)
		ret = race_one(i);
	return ret;
}

static void destroy_ids(void)
{
	if (race.listener)
		ib_destroy_cm_id(race.listener);
	race.listener = NULL;
	for (unsigned int i = 0; race.conns && i < race.count; i++) {
		struct race_conn *conn = &race.conns[i];

		if (conn->passive)
			ib_destroy_cm_id(conn->passive);
		if (conn->active)
			ib_destroy_cm_id(conn->active);
		conn->passive = NULL;
		conn->active = NULL;
	}
}

void probe_race_cleanup(void)
{
	destroy_ids();
	/* Unregistering waits for the sends that use the address handle. */
	if (race.agent)
		ib_unregister_mad_agent(race.agent);
	if (race.ah)
		rdma_destroy_ah(race.ah, RDMA_DESTROY_AH_SLEEPABLE);
	kvfree(race.conns);
	race = (typeof(race)) { .delay_ns = race.delay_ns };
}

int probe_race_finish(struct probe_call *call)
{
	unsigned int notify_won[2] = {}, rtu_won[2] = {}, wrong = 0;

	destroy_ids();
	for (unsigned int i = 0; i < race.count; i++) {
		struct race_conn *conn = &race.conns[i];
		bool sound = conn->notify.in_hardirq && conn->dreqs == 1 &&
			     !conn->out_of_order && !conn->others;
		int cpu = conn->notify.cpu % 2;

		if (sound && !conn->notify.result && conn->user_established == 1 && !conn->rtus)
			notify_won[cpu]++;
		else if (sound && conn->notify.result == -EISCONN && !conn->user_established &&
			 conn->rtus == 1)
			rtu_won[cpu]++;
		else
			wrong++;
	}
	seq_buf_printf(&call->result, " notify_cpu0=%u notify_cpu1=%u rtu_cpu0=%u rtu_cpu1=%u wrong=%u",
		       notify_won[0], notify_won[1], rtu_won[0], rtu_won[1], wrong);
	probe_race_cleanup();
	return 0;
}
