// SPDX-License-Identifier: GPL-2.0
/*
 * Races ib_cm_notify in hard irq against an arriving RTU.
 *
 * The active side is a MAD agent of our own, on a loopback path, so that it goes
 * on working when ib_cm has no memory.
 *
 * "race_prepare" takes a batch of connections as far as the REP. "race_run" sends
 * each its RTU. The interrupt's delay follows the winner, which keeps it near the
 * moment at which the RTU arrives. "race_finish" destroys the ids, and only then
 * judges what each was told.
 */

#include <rdma/ib_mad.h>
#include <rdma/ibta_vol1_c12.h>

#include "probe.h"

#define SERVICE		0x7ace
#define NOWHERE_QPN	0x7777
#define REQS_AHEAD	64
#define PATIENCE	(60 * HZ)

/* A connection's number is also its id and its QP, at both ends. */
struct race_conn {
	struct ib_cm_id *cm;
	struct completion event;
	struct {
		int result, cpu;
		bool in_hardirq;
	} notify;
	/* What the handler saw. */
	int rtus, user_established, dreqs, out_of_order, others;
};

static struct {
	struct ib_cm_id *listener;
	struct ib_mad_agent *agent;
	struct ib_ah *ah;
	struct sa_path_rec path;
	struct race_conn *conns;
	unsigned int count;
	u64 delay_ns;
} race;

/*
 * Packets are what takes the time in an emulated guest. So only some connections
 * get a DREQ on the heels of the race. The rest are XRC, whose passive end is
 * destroyed without a message.
 */
static bool ends_with_dreq(unsigned int number)
{
	return number % 16 < 2;
}

static int handler(struct ib_cm_id *cm, const struct ib_cm_event *event)
{
	struct race_conn *conn = cm->context;

	switch (event->event) {
	case IB_CM_REQ_RECEIVED: {
		struct ib_cm_rep_param param = { .qp_num = event->param.req_rcvd.remote_qpn };

		if (param.qp_num >= race.count || race.conns[param.qp_num].cm)
			return -EINVAL;
		conn = &race.conns[param.qp_num];
		conn->cm = cm;
		cm->context = conn;
		/* Or ib_cm would get its own REP, and reject it. */
		cm->remote_cm_qpn = NOWHERE_QPN;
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
		break;
	default:
		conn->others++;
	}
	complete(&conn->event);
	return 0;
}

static int await_event(unsigned int number)
{
	return wait_for_completion_timeout(&race.conns[number].event, PATIENCE) ? 0 : -ETIMEDOUT;
}

static void mad_sent(struct ib_mad_agent *agent, struct ib_mad_send_wc *wc)
{
	ib_free_send_mad(wc->send_buf);
}

static void fill_req(struct cm_req_msg *req, unsigned int number)
{
	IBA_SET(CM_REQ_LOCAL_COMM_ID, req, number);
	IBA_SET(CM_REQ_LOCAL_QPN, req, number);
	IBA_SET(CM_REQ_SERVICE_ID, req, SERVICE);
	IBA_SET(CM_REQ_PARTITION_KEY, req, be16_to_cpu(race.path.pkey));
	IBA_SET(CM_REQ_PATH_PACKET_PAYLOAD_MTU, req, race.path.mtu);
	/* Minutes, so that no REP times out while it waits for its turn. */
	IBA_SET(CM_REQ_LOCAL_CM_RESPONSE_TIMEOUT, req, 27);
	*IBA_GET_MEM_PTR(CM_REQ_PRIMARY_LOCAL_PORT_GID, req) = race.path.sgid;
	*IBA_GET_MEM_PTR(CM_REQ_PRIMARY_REMOTE_PORT_GID, req) = race.path.dgid;
	if (!ends_with_dreq(number)) {
		IBA_SET(CM_REQ_TRANSPORT_SERVICE_TYPE, req, 3);
		IBA_SET(CM_REQ_EXTENDED_TRANSPORT_TYPE, req, 1);
	}
}

/* An RTU is laid out like a DREQ, with private data in place of the QP number. */
static void fill_rtu_or_dreq(struct cm_dreq_msg *msg, unsigned int number)
{
	IBA_SET(CM_DREQ_LOCAL_COMM_ID, msg, number);
	IBA_SET(CM_DREQ_REMOTE_COMM_ID, msg, be32_to_cpu(race.conns[number].cm->local_id));
	IBA_SET(CM_DREQ_REMOTE_QPN_EECN, msg, number);
}

static int send(unsigned int number, __be16 attribute)
{
	struct ib_mad_send_buf *buf;
	int ret;

	buf = ib_create_send_mad(race.agent, 1, 0, 0, IB_MGMT_MAD_HDR, IB_MGMT_MAD_DATA,
				 GFP_KERNEL, IB_MGMT_BASE_VERSION);
	if (IS_ERR(buf))
		return PTR_ERR(buf);
	buf->ah = race.ah;
	*(struct ib_mad_hdr *)buf->mad = (struct ib_mad_hdr) {
		.base_version = IB_MGMT_BASE_VERSION,
		.mgmt_class = IB_MGMT_CLASS_CM,
		.class_version = 2,
		.method = IB_MGMT_METHOD_SEND,
		/* Or a REQ would be taken for a copy of one in an earlier batch. */
		.tid = cpu_to_be64(ktime_get_ns()),
		.attr_id = attribute,
	};
	if (attribute == CM_REQ_ATTR_ID)
		fill_req(buf->mad, number);
	else
		fill_rtu_or_dreq(buf->mad, number);
	ret = ib_post_send_mad(buf, NULL);
	if (ret)
		ib_free_send_mad(buf);
	return ret;
}

/* Leaves NULL behind instead of an error pointer, for probe_race_cleanup. */
#define CREATE(field, expression) ({			\
	typeof(field) made = (expression);		\
							\
	(field) = IS_ERR(made) ? NULL : made;		\
	PTR_ERR_OR_ZERO(made);				\
})

static int set_up(struct ib_device *device)
{
	struct rdma_ah_attr ah_attr;
	int ret;

	ret = CREATE(race.listener, ib_cm_insert_listen(device, handler, cpu_to_be64(SERVICE))) ?:
	      CREATE(race.agent, ib_register_mad_agent(device, 1, IB_QPT_GSI, NULL, 0, mad_sent,
						       NULL, NULL, 0)) ?:
	      ib_init_ah_attr_from_path(device, 1, &race.path, &ah_attr, NULL);
	if (ret)
		return ret;
	ret = CREATE(race.ah, rdma_create_ah(race.agent->qp->pd, &ah_attr,
					     RDMA_CREATE_AH_SLEEPABLE));
	rdma_destroy_ah_attr(&ah_attr);

	for (unsigned int i = 0; i < race.count + REQS_AHEAD && !ret; i++) {
		if (i < race.count) {
			init_completion(&race.conns[i].event);
			ret = send(i, CM_REQ_ATTR_ID);
		}
		if (i >= REQS_AHEAD && !ret)
			ret = await_event(i - REQS_AHEAD);
	}
	return ret;
}

int probe_race_prepare(struct probe_call *call)
{
	struct ib_device *device = probe_device(call->args);
	int ret;

	if (race.conns || !device || !probe_path(call->args, "dgid", &race.path))
		return -EINVAL;
	race.count = probe_number(call->args, "count", 1);
	race.conns = kvcalloc(race.count, sizeof(*race.conns), GFP_KERNEL);
	ret = race.conns ? set_up(device) : -ENOMEM;
	if (ret)
		probe_race_cleanup();
	return ret;
}

static int notify_established(void *cm)
{
	return ib_cm_notify(cm, IB_EVENT_COMM_EST);
}

static int race_one(unsigned int number)
{
	struct race_conn *conn = &race.conns[number];
	struct probe_irq notify = {
		.call = notify_established,
		.arg = conn->cm,
		.delay_ns = race.delay_ns,
	};
	int ret;

	probe_irq_start(&notify, number % num_online_cpus());
	ret = send(number, CM_RTU_ATTR_ID);
	probe_irq_wait(&notify);
	conn->notify.result = notify.result;
	conn->notify.cpu = notify.cpu;
	conn->notify.in_hardirq = notify.in_hardirq;
	race.delay_ns = probe_next_delay(race.delay_ns, !notify.result);

	if (ends_with_dreq(number))
		ret = ret ?: send(number, CM_DREQ_ATTR_ID) ?: await_event(number);
	return ret ?: await_event(number);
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
		if (race.conns[i].cm)
			ib_destroy_cm_id(race.conns[i].cm);
		race.conns[i].cm = NULL;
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
		bool sound = conn->notify.in_hardirq && conn->dreqs == ends_with_dreq(i) &&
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
	seq_buf_printf(call->result, " notify_cpu0=%u notify_cpu1=%u rtu_cpu0=%u rtu_cpu1=%u wrong=%u",
		       notify_won[0], notify_won[1], rtu_won[0], rtu_won[1], wrong);
	probe_race_cleanup();
	return 0;
}
