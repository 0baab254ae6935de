// SPDX-License-Identifier: GPL-2.0
/* The handler, which reports every field of every event. */

#include <linux/delay.h>

#include "probe.h"

static void put_source(struct seq_buf *line, const struct ib_gid_attr *attr)
{
	probe_put_hex(line, "source", attr ? &attr->gid : NULL, attr ? sizeof(attr->gid) : 0);
}

#define PUT_OFFER(line, from) do {							\
	typeof(from) offer = (from);							\
	struct seq_buf *to = (line);							\
											\
	seq_buf_printf(to, " guid=%llu", be64_to_cpu(offer->remote_ca_guid));		\
	PUT(to, offer, remote_qkey);							\
	PUT(to, offer, remote_qpn);							\
	PUT(to, offer, starting_psn);							\
	PUT(to, offer, responder_resources);						\
	PUT(to, offer, initiator_depth);						\
	PUT(to, offer, flow_control);							\
	PUT(to, offer, rnr_retry_count);						\
	PUT(to, offer, srq);								\
	PUT(to, offer, ece.vendor_id);							\
	PUT(to, offer, ece.attr_mod);							\
} while (0)

static void put_req(struct seq_buf *line, const struct ib_cm_req_event_param *req)
{
	PUT_OFFER(line, req);
	PUT(line, req, bth_pkey);
	PUT(line, req, port);
	PUT(line, req, qp_type);
	PUT(line, req, local_cm_response_timeout);
	PUT(line, req, remote_cm_response_timeout);
	PUT(line, req, retry_count);
	seq_buf_printf(line, " alternate=%d", !!req->alternate_path);
	probe_put_path(line, req->primary_path);
	put_source(line, req->ppath_sgid_attr);
	if (req->alternate_path) {
		size_t from = line->len;

		probe_put_path(line, req->alternate_path);
		probe_mark_alternate(line, from);
	}
}

/* Returns the size of the event's private data. */
static size_t put_params(struct seq_buf *line, const struct ib_cm_event *event)
{
	typeof(event->param) *param = &event->param;

	switch (event->event) {
	case IB_CM_REQ_RECEIVED:
		put_req(line, &param->req_rcvd);
		return IB_CM_REQ_PRIVATE_DATA_SIZE;
	case IB_CM_REP_RECEIVED:
		PUT_OFFER(line, &param->rep_rcvd);
		PUT(line, &param->rep_rcvd, target_ack_delay);
		PUT(line, &param->rep_rcvd, failover_accepted);
		return IB_CM_REP_PRIVATE_DATA_SIZE;
	case IB_CM_RTU_RECEIVED:
		return IB_CM_RTU_PRIVATE_DATA_SIZE;
	case IB_CM_DREQ_RECEIVED:
		return IB_CM_DREQ_PRIVATE_DATA_SIZE;
	case IB_CM_DREP_RECEIVED:
		return IB_CM_DREP_PRIVATE_DATA_SIZE;
	case IB_CM_MRA_RECEIVED:
		PUT(line, &param->mra_rcvd, service_timeout);
		return IB_CM_MRA_PRIVATE_DATA_SIZE;
	case IB_CM_REJ_RECEIVED:
		PUT(line, &param->rej_rcvd, reason);
		probe_put_hex(line, "info", param->rej_rcvd.ari, param->rej_rcvd.ari_length);
		return IB_CM_REJ_PRIVATE_DATA_SIZE;
	case IB_CM_LAP_RECEIVED:
		probe_put_path(line, param->lap_rcvd.alternate_path);
		return IB_CM_LAP_PRIVATE_DATA_SIZE;
	case IB_CM_SIDR_REQ_RECEIVED:
		seq_buf_printf(line, " service=%llu", be64_to_cpu(param->sidr_req_rcvd.service_id));
		PUT(line, &param->sidr_req_rcvd, bth_pkey);
		PUT(line, &param->sidr_req_rcvd, port);
		PUT(line, &param->sidr_req_rcvd, pkey);
		put_source(line, param->sidr_req_rcvd.sgid_attr);
		return IB_CM_SIDR_REQ_PRIVATE_DATA_SIZE;
	case IB_CM_SIDR_REP_RECEIVED:
		PUT(line, &param->sidr_rep_rcvd, status);
		PUT(line, &param->sidr_rep_rcvd, qkey);
		PUT(line, &param->sidr_rep_rcvd, qpn);
		probe_put_hex(line, "info", param->sidr_rep_rcvd.info,
			      param->sidr_rep_rcvd.info_len);
		put_source(line, param->sidr_rep_rcvd.sgid_attr);
		return IB_CM_SIDR_REP_PRIVATE_DATA_SIZE;
	case IB_CM_REQ_ERROR:
	case IB_CM_REP_ERROR:
	case IB_CM_DREQ_ERROR:
	case IB_CM_SIDR_REQ_ERROR:
		PUT(line, param, send_status);
		return 0;
	default:
		return 0;
	}
}

/* Takes on the id of a new request. Shared listeners have no context. */
static struct probe_id *adopt(struct ib_cm_id *cm, struct ib_cm_id *listen_cm, struct seq_buf *line)
{
	struct probe_id *listener = listen_cm->context;
	struct probe_id *id = probe_new_id();

	WARN_ON(cm->context != listener || cm->cm_handler != listen_cm->cm_handler);
	if (!id)
		return NULL;
	if (listener) {
		id->hold_ms = listener->hold_ms;
		id->return_value = listener->return_value;
		id->return_events = listener->return_events;
	}
	seq_buf_printf(line, " listener=%u", listener ? listener->index : 0);
	id->cm = cm;
	cm->context = id;
	return id;
}

int probe_handler(struct ib_cm_id *cm, const struct ib_cm_event *event)
{
	char *text __free(kfree) = kmalloc(PROBE_LINE_SIZE, GFP_KERNEL | __GFP_NOFAIL);
	struct probe_id *id = cm->context;
	struct seq_buf line;
	unsigned int hold_ms;
	int ret;

	seq_buf_init(&line, text, PROBE_LINE_SIZE);
	seq_buf_printf(&line, "event type=%d", event->event);
	if (event->event == IB_CM_REQ_RECEIVED)
		id = adopt(cm, event->param.req_rcvd.listen_id, &line);
	else if (event->event == IB_CM_SIDR_REQ_RECEIVED)
		id = adopt(cm, event->param.sidr_req_rcvd.listen_id, &line);
	if (!id)
		return -ENOMEM;
	seq_buf_printf(&line, " id=%u", id->index);
	probe_put_hex(&line, "data", event->private_data, put_params(&line, event));

	hold_ms = id->hold_ms;
	ret = id->return_events & BIT(event->event) ? id->return_value : 0;
	if (ret)
		probe_free_id(id);
	probe_emit(&probe_channel, &line);
	if (hold_ms) {
		msleep(hold_ms);
		seq_buf_clear(&line);
		seq_buf_puts(&line, "returning");
		probe_emit(&probe_channel, &line);
	}
	return ret;
}
