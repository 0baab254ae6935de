// SPDX-License-Identifier: GPL-2.0
/* Endpoints of ib_cm. */

#include "apm_probe.h"

#define OFFER									\
	.qp_num = call->end->flow ? flow_qp(call->end)->qp_num :		\
				    0x800000 + call->end->index,		\
	.starting_psn = ARG("psn", 0),						\
	.rnr_retry_count = 7

static void put_params(struct seq_buf *line, const struct ib_cm_event *event)
{
	typeof(event->param) *param = &event->param;

	switch (event->event) {
	case IB_CM_REQ_RECEIVED:
		put_path(line, "path", param->req_rcvd.primary_path);
		put_path(line, "alternate", param->req_rcvd.alternate_path);
		break;
	case IB_CM_LAP_RECEIVED:
		put_path(line, "alternate", param->lap_rcvd.alternate_path);
		probe_put_hex(line, "data", event->private_data, IB_CM_LAP_PRIVATE_DATA_SIZE);
		break;
	case IB_CM_APR_RECEIVED:
		seq_buf_printf(line, " status=%d", param->apr_rcvd.ap_status);
		probe_put_hex(line, "info", param->apr_rcvd.apr_info, param->apr_rcvd.info_len);
		probe_put_hex(line, "data", event->private_data, IB_CM_APR_PRIVATE_DATA_SIZE);
		break;
	case IB_CM_MRA_RECEIVED:
		PUT(line, &param->mra_rcvd, service_timeout);
		probe_put_hex(line, "data", event->private_data, IB_CM_MRA_PRIVATE_DATA_SIZE);
		break;
	case IB_CM_REJ_RECEIVED:
		PUT(line, &param->rej_rcvd, reason);
		break;
	case IB_CM_DREQ_RECEIVED:
	case IB_CM_LAP_ERROR:
		PUT(line, param, send_status);
		break;
	default:
		break;
	}
}

static int handle_event(struct ib_cm_id *id, const struct ib_cm_event *event)
{
	char *text __free(kfree) = kmalloc(PROBE_LINE_SIZE, GFP_KERNEL | __GFP_NOFAIL);
	struct endpoint *end = id->context;
	struct seq_buf line;

	seq_buf_init(&line, text, PROBE_LINE_SIZE);
	seq_buf_printf(&line, "event type=%d", event->event);
	if (event->event == IB_CM_REQ_RECEIVED) {
		seq_buf_printf(&line, " listener=%u", end->index);
		end = endpoint_new();
		end->ib = id;
		end->destroy_on = ((struct endpoint *)id->context)->destroy_on;
		id->context = end;
	}
	seq_buf_printf(&line, " id=%u", end->index);
	put_params(&line, event);
	return endpoint_report(end, event->event, &line);
}

static int create(struct call *call)
{
	struct ib_device *device = find_device(call);
	struct endpoint *end = endpoint_new();
	struct ib_cm_id *id = device ? ib_create_cm_id(device, handle_event, end) : ERR_PTR(-ENXIO);

	if (IS_ERR(id)) {
		endpoint_destroy(end);
		return PTR_ERR(id);
	}
	end->ib = id;
	seq_buf_printf(call->result, " id=%u", end->index);
	return 0;
}

static int show(struct call *call)
{
	struct ib_cm_id *id = call->end->ib;

	PUT(call->result, id, state);
	PUT(call->result, id, lap_state);
	return 0;
}

static int listen(struct call *call)
{
	return ib_cm_listen(call->end->ib, cpu_to_be64(ARG("service", 0)));
}

static int req(struct call *call)
{
	struct sa_path_rec primary, alternate;
	struct ib_cm_req_param param = {
		OFFER,
		.primary_path = parse_path(call, "path", &primary),
		.alternate_path = parse_path(call, "alternate", &alternate),
		.service_id = cpu_to_be64(ARG("service", 0)),
		.qp_type = IB_QPT_RC,
		.remote_cm_response_timeout = ARG("cm_timeout", 22),
		.local_cm_response_timeout = ARG("cm_timeout", 22),
		.max_cm_retries = ARG("cm_retries", 15),
		.retry_count = ARG("retry_count", 2),
	};

	return ib_send_cm_req(call->end->ib, &param);
}

static int rep(struct call *call)
{
	struct ib_cm_rep_param param = { OFFER };

	return ib_send_cm_rep(call->end->ib, &param);
}

static int rtu(struct call *call)
{
	return ib_send_cm_rtu(call->end->ib, NULL, 0);
}

static int dreq(struct call *call)
{
	return ib_send_cm_dreq(call->end->ib, NULL, 0);
}

static int drep(struct call *call)
{
	return ib_send_cm_drep(call->end->ib, NULL, 0);
}

static int lap(struct call *call)
{
	struct sa_path_rec path;

	return CALL_ADDITION(ib_send_cm_lap, call->end->ib, parse_path(call, "alternate", &path),
			     call->data.data, call->data.len);
}

static int apr(struct call *call)
{
	return CALL_ADDITION(ib_send_cm_apr, call->end->ib, ARG("status", IB_CM_APR_SUCCESS),
			     call->info.data, call->info.len, call->data.data, call->data.len);
}

static int mra(struct call *call)
{
	return CALL_ADDITION(ib_send_cm_mra, call->end->ib, ARG("service_timeout", 0),
			     call->data.data, call->data.len);
}

static int set_timeout(struct call *call)
{
	return CALL_ADDITION(ib_cm_set_timeout, call->end->ib, ARG("timeout", 0), ARG("retries", 0));
}

static int set_peer_timeout(struct call *call)
{
	return CALL_ADDITION(ib_cm_set_peer_timeout, call->end->ib, ARG("value", 0));
}

const struct command ib_commands[] = {
	{ "create_ib", create, NEEDS_NOTHING },
	{ "show", show, NEEDS_IB },
	{ "listen", listen, NEEDS_IB },
	{ "req", req, NEEDS_IB },
	{ "rep", rep, NEEDS_IB },
	{ "rtu", rtu, NEEDS_IB },
	{ "dreq", dreq, NEEDS_IB },
	{ "drep", drep, NEEDS_IB },
	{ "lap", lap, NEEDS_IB },
	{ "apr", apr, NEEDS_IB },
	{ "mra", mra, NEEDS_IB },
	{ "set_timeout", set_timeout, NEEDS_IB },
	{ "set_peer_timeout", set_peer_timeout, NEEDS_IB },
	{}
};
