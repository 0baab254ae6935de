// SPDX-License-Identifier: GPL-2.0
/* Endpoints of rdma_cm. */

#include "apm_probe.h"

static int handle_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct endpoint *end = id->context;
	DECLARE_SEQ_BUF(line, 128);

	seq_buf_printf(&line, "event type=%d status=%d", event->event, event->status);
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		seq_buf_printf(&line, " listener=%u", end->index);
		end = endpoint_new();
		end->rdma = id;
		end->destroy_on = ((struct endpoint *)id->context)->destroy_on;
		id->context = end;
	}
	seq_buf_printf(&line, " id=%u", end->index);
	if (event->event == RDMA_CM_EVENT_ESTABLISHED && end->deferred_path)
		seq_buf_printf(&line, " proposed=%d",
			       CALL_ADDITION(rdma_set_alt_path, id, end->deferred_path));
	return endpoint_report(end, event->event, &line);
}

static int create(struct call *call)
{
	struct endpoint *end = endpoint_new();
	struct rdma_cm_id *id = rdma_create_id(&init_net, handle_event, end, RDMA_PS_IB, IB_QPT_RC);

	if (IS_ERR(id)) {
		endpoint_destroy(end);
		return PTR_ERR(id);
	}
	end->rdma = id;
	seq_buf_printf(call->result, " id=%u", end->index);
	return 0;
}

/* An address is the bytes of its struct sockaddr. Returns NULL if none was given. */
static struct sockaddr *address(struct call *call, const char *key, struct sockaddr_storage *to)
{
	return probe_copy(call->args, key, to, sizeof(*to)) ? (struct sockaddr *)to : NULL;
}

#define ADDRESS(key) address(call, key, &(struct sockaddr_storage) {})

static int listen(struct call *call)
{
	return rdma_bind_addr(call->end->rdma, ADDRESS("addr")) ?: rdma_listen(call->end->rdma, 8);
}

static int resolve_addr(struct call *call)
{
	return rdma_resolve_addr(call->end->rdma, ADDRESS("src"), ADDRESS("dst"), 60000);
}

static int resolve_route(struct call *call)
{
	return rdma_resolve_route(call->end->rdma, ARG("timeout_ms", 60000));
}

static int show(struct call *call)
{
	struct rdma_cm_id *id = call->end->rdma;
	int paths = id->route.num_pri_alt_paths;

	PUT(call->result, id, port_num);
	put_path(call->result, "path", paths > 0 ? &id->route.path_rec[0] : NULL);
	put_path(call->result, "alternate", paths > 1 ? &id->route.path_rec[1] : NULL);
	return 0;
}

/* With "deferred=1" the handler makes the call. */
static int set_alt_path(struct call *call)
{
	struct sa_path_rec storage, *path = parse_path(call, "alternate", &storage);

	if (!ARG("deferred", 0))
		return CALL_ADDITION(rdma_set_alt_path, call->end->rdma, path);
	if (!path || call->end->deferred_path)
		return -ENXIO;
	call->end->deferred_path = kmemdup(path, sizeof(*path), GFP_KERNEL | __GFP_NOFAIL);
	return 0;
}

static struct rdma_conn_param offer(struct call *call)
{
	return (struct rdma_conn_param) {
		.qp_num = call->end->flow ? flow_qp(call->end)->qp_num : 0x800000 + call->end->index,
		.retry_count = 2,
		.rnr_retry_count = 7,
	};
}

static int connect(struct call *call)
{
	struct rdma_conn_param param = offer(call);

	return rdma_connect(call->end->rdma, &param);
}

/* "bare=1" passes no parameters, as an active end does to answer a response. */
static int accept(struct call *call)
{
	struct rdma_conn_param param = offer(call);
	int ret;

	rdma_lock_handler(call->end->rdma);
	ret = rdma_accept(call->end->rdma, ARG("bare", 0) ? NULL : &param);
	rdma_unlock_handler(call->end->rdma);
	return ret;
}

static int disconnect(struct call *call)
{
	return rdma_disconnect(call->end->rdma);
}

const struct command rdma_commands[] = {
	{ "create_rdma", create, NEEDS_NOTHING },
	{ "listen", listen, NEEDS_RDMA },
	{ "resolve_addr", resolve_addr, NEEDS_RDMA },
	{ "resolve_route", resolve_route, NEEDS_RDMA },
	{ "show", show, NEEDS_RDMA },
	{ "set_alt_path", set_alt_path, NEEDS_RDMA },
	{ "connect", connect, NEEDS_RDMA },
	{ "accept", accept, NEEDS_RDMA },
	{ "disconnect", disconnect, NEEDS_RDMA },
	{}
};
