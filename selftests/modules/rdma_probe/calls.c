// SPDX-License-Identifier: GPL-2.0
/* The commands for the functions of <rdma/rdma_cm.h> that do not concern a QP. */

#include <rdma/rdma_cm_ib.h>

#include "rdma_probe.h"

/* An address is the bytes of its struct sockaddr. Returns NULL if none was given. */
static struct sockaddr *address(struct call *call, const char *key, struct sockaddr_storage *to)
{
	*to = (struct sockaddr_storage) {};
	return probe_copy(call->args, key, to, sizeof(*to)) ? (struct sockaddr *)to : NULL;
}

#define ADDRESS(key) address(call, key, &(struct sockaddr_storage) {})

/* "netns" is a file descriptor. A user's id is in the namespace of the caller. */
static struct rdma_cm_id *create_id(struct call *call, struct endpoint *end)
{
	enum rdma_ucm_port_space ps = ARG("ps", RDMA_PS_TCP);
	enum ib_qp_type qp_type = ARG("qp_type", IB_QPT_RC);
	struct rdma_cm_id *cm;
	struct net *net;

	if (ARG("user", 0))
		return rdma_create_user_id(handle_event, end, ps, qp_type);
	net = get_net_ns_by_fd(ARG("netns", 0));
	if (IS_ERR(net))
		return ERR_CAST(net);
	cm = rdma_create_id(net, handle_event, end, ps, qp_type);
	put_net(net);
	return cm;
}

static int create(struct call *call)
{
	struct endpoint *end = endpoint_new();
	struct rdma_cm_id *cm = create_id(call, end);

	if (IS_ERR(cm)) {
		endpoint_destroy(end);
		return PTR_ERR(cm);
	}
	set_behaviour(end, call);
	end->cm = cm;
	seq_buf_printf(call->result, " id=%u", end->index);
	return 0;
}

static int destroy(struct call *call)
{
	bool configuring = ARG("configuring", 0);

	if (configuring)
		mutex_lock(&configuration);
	endpoint_destroy(call->end);
	if (configuring)
		mutex_unlock(&configuration);
	return 0;
}

static int behave(struct call *call)
{
	set_behaviour(call->end, call);
	return 0;
}

static int show(struct call *call)
{
	show_id(call->result, call->cm);
	return 0;
}

static int nothing(struct call *call)
{
	return 0;
}

static int restrict_node_type(struct call *call)
{
	return rdma_restrict_node_type(call->cm, ARG("value", 0));
}

static int set_service_type(struct call *call)
{
	rdma_set_service_type(call->cm, ARG("value", 0));
	return 0;
}

static int set_reuseaddr(struct call *call)
{
	return rdma_set_reuseaddr(call->cm, ARG("value", 1));
}

static int set_afonly(struct call *call)
{
	return rdma_set_afonly(call->cm, ARG("value", 1));
}

static int set_ack_timeout(struct call *call)
{
	return rdma_set_ack_timeout(call->cm, ARG("value", 0));
}

static int set_min_rnr_timer(struct call *call)
{
	return rdma_set_min_rnr_timer(call->cm, ARG("value", 0));
}

static int set_ib_path(struct call *call)
{
	struct sa_path_rec path;

	return probe_path(call->args, "dgid", &path) ? rdma_set_ib_path(call->cm, &path) : -EFAULT;
}

static int bind(struct call *call)
{
	return rdma_bind_addr(call->cm, ADDRESS("addr"));
}

static int listen(struct call *call)
{
	return rdma_listen(call->cm, ARG("backlog", 16));
}

static int resolve_addr(struct call *call)
{
	return rdma_resolve_addr(call->cm, ADDRESS("src"), ADDRESS("dst"), ARG("timeout_ms", 60000));
}

static int resolve_route(struct call *call)
{
	return rdma_resolve_route(call->cm, ARG("timeout_ms", 60000));
}

static int resolve_ib_service(struct call *call)
{
	struct rdma_ucm_ib_service service = {
		.service_id = ARG("service", 0),
		.flags = RDMA_USER_CM_IB_SERVICE_FLAG_ID,
	};

	return rdma_resolve_ib_service(call->cm, &service);
}

struct offer {
	struct rdma_conn_param param;
	struct rdma_ucm_ece ece;
	struct probe_bytes data;
};

/* Returns whether the offer has ECE. */
static bool parse_offer(struct call *call, struct offer *offer)
{
	probe_bytes(call->args, "data", &offer->data);
	offer->param = (struct rdma_conn_param) {
		.private_data = offer->data.data,
		.private_data_len = offer->data.len,
		.responder_resources = ARG("responder_resources", 0),
		.initiator_depth = ARG("initiator_depth", 0),
		.flow_control = ARG("flow_control", 0),
		.retry_count = ARG("retry_count", 7),
		.rnr_retry_count = ARG("rnr_retry_count", 7),
		.srq = ARG("srq", 0),
		.qp_num = ARG("qp_num", 0),
		.qkey = ARG("qkey", 0),
	};
	offer->ece = (struct rdma_ucm_ece) { ARG("vendor_id", 0), ARG("attr_mod", 0) };
	return probe_string(call->args, "vendor_id");
}

static int connect(struct call *call)
{
	struct offer offer;
	int ret;

	if (parse_offer(call, &offer))
		return rdma_connect_ece(call->cm, &offer.param, &offer.ece);
	if (!ARG("locked", 0))
		return rdma_connect(call->cm, ARG("bare", 0) ? NULL : &offer.param);
	rdma_lock_handler(call->cm);
	ret = rdma_connect_locked(call->cm, &offer.param);
	rdma_unlock_handler(call->cm);
	return ret;
}

/* "bare=1" passes no parameters, as an active end does to answer a response. */
static int accept(struct call *call)
{
	struct offer offer;
	bool ece = parse_offer(call, &offer);
	struct rdma_conn_param *param = ARG("bare", 0) ? NULL : &offer.param;
	int ret;

	rdma_lock_handler(call->cm);
	ret = ece ? rdma_accept_ece(call->cm, param, &offer.ece) : rdma_accept(call->cm, param);
	rdma_unlock_handler(call->cm);
	return ret;
}

static int reject(struct call *call)
{
	struct probe_bytes data;

	probe_bytes(call->args, "data", &data);
	return rdma_reject(call->cm, data.data, data.len, ARG("reason", 28));
}

static int disconnect(struct call *call)
{
	return rdma_disconnect(call->cm);
}

/* As rdma_ucm does for each join, keeps the address in a place of its own: the "slot". */
static struct sockaddr *group(struct call *call)
{
	static struct sockaddr_storage slots[2];

	return address(call, "addr", &slots[ARG("slot", 0) % ARRAY_SIZE(slots)]);
}

static int join(struct call *call)
{
	return rdma_join_multicast(call->cm, group(call), ARG("join_state", BIT(FULLMEMBER_JOIN)),
				   (void *)(unsigned long)ARG("context", 0));
}

static int leave(struct call *call)
{
	rdma_leave_multicast(call->cm, group(call));
	return 0;
}

static int service_id(struct call *call)
{
	seq_buf_printf(call->result, " service=%llu",
		       be64_to_cpu(rdma_get_service_id(call->cm, ADDRESS("addr"))));
	return 0;
}

static int put_text(struct call *call, const char *text)
{
	probe_put_hex(call->result, "text", text, strlen(text));
	return 0;
}

static int event_msg(struct call *call)
{
	return put_text(call, rdma_event_msg(ARG("value", 0)));
}

static int reject_msg(struct call *call)
{
	return put_text(call, rdma_reject_msg(call->cm, ARG("value", 0)));
}

static int reject_data(struct call *call)
{
	struct rdma_cm_event event = {
		.event = RDMA_CM_EVENT_REJECTED,
		.status = ARG("status", 0),
		.param.conn = { .private_data = "no", .private_data_len = 2 },
	};
	u8 len = U8_MAX;
	const void *data = rdma_consumer_reject_data(call->cm, &event, &len);

	seq_buf_printf(call->result, " given=%d len=%u", !!data, len);
	return 0;
}

static int iw_cm_id(struct call *call)
{
	seq_buf_printf(call->result, " given=%d", !!rdma_iw_cm_id(call->cm));
	return 0;
}

static int set_qp_init_time(struct call *call)
{
	if (!additions.set_qp_init_time)
		return -ENOPKG;
	return additions.set_qp_init_time(call->cm, ARG("value", 0));
}

static int set_cm_timeout(struct call *call)
{
	if (!additions.set_cm_timeout)
		return -ENOPKG;
	guard(irqsave)();
	return additions.set_cm_timeout(call->cm, ARG("timeout", 0), ARG("retries", 0));
}

static int set_peer_timeout(struct call *call)
{
	if (!additions.set_peer_timeout)
		return -ENOPKG;
	guard(irqsave)();
	return additions.set_peer_timeout(call->cm, ARG("value", 0));
}

static int set_freebind(struct call *call)
{
	if (!additions.set_freebind)
		return -ENOPKG;
	guard(irqsave)();
	return additions.set_freebind(call->cm, ARG("value", 1));
}

static int read_depths(struct call *call)
{
	u8 ord, ird;
	int ret;

	if (!additions.get_read_depths)
		return -ENOPKG;
	scoped_guard(irqsave)
		ret = additions.get_read_depths(call->cm, &ord, &ird);
	if (!ret)
		seq_buf_printf(call->result, " initiator_depth=%u responder_resources=%u", ord, ird);
	return ret;
}

const struct command cm_commands[] = {
	{ "create", create, NEEDS_NOTHING },
	{ "nothing", nothing, NEEDS_NOTHING },
	{ "event_msg", event_msg, NEEDS_NOTHING },
	{ "reject_msg", reject_msg },
	{ "reject_data", reject_data },
	{ "iw_cm_id", iw_cm_id },
	{ "destroy", destroy },
	{ "behave", behave },
	{ "show", show },
	{ "restrict_node_type", restrict_node_type },
	{ "set_service_type", set_service_type },
	{ "set_reuseaddr", set_reuseaddr },
	{ "set_afonly", set_afonly },
	{ "set_ack_timeout", set_ack_timeout },
	{ "set_min_rnr_timer", set_min_rnr_timer },
	{ "set_ib_path", set_ib_path },
	{ "bind", bind },
	{ "listen", listen },
	{ "resolve_addr", resolve_addr },
	{ "resolve_route", resolve_route },
	{ "resolve_ib_service", resolve_ib_service },
	{ "connect", connect },
	{ "accept", accept },
	{ "reject", reject },
	{ "disconnect", disconnect },
	{ "join", join },
	{ "leave", leave },
	{ "service_id", service_id },
	{ "set_qp_init_time", set_qp_init_time },
	{ "set_cm_timeout", set_cm_timeout },
	{ "set_peer_timeout", set_peer_timeout },
	{ "set_freebind", set_freebind },
	{ "read_depths", read_depths },
	{}
};
