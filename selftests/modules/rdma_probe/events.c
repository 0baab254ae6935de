// SPDX-License-Identifier: GPL-2.0
/* The handler. */

#include "rdma_probe.h"

static DECLARE_WAIT_QUEUE_HEAD(held_handlers);
/* As in nvmet: established connections need it, and it is held to destroy their listener. */
DEFINE_MUTEX(configuration);

void set_behaviour(struct endpoint *end, const struct call *call)
{
	struct behaviour *behaviour = &end->behaviour;

	behaviour->destroy_on = ARG("destroy_on", behaviour->destroy_on);
	behaviour->proceed_as = ARG("proceed_as", behaviour->proceed_as);
	behaviour->flush_on = ARG("flush_on", behaviour->flush_on);
	behaviour->terse = ARG("terse", behaviour->terse);
	WRITE_ONCE(behaviour->hold_on, ARG("hold_on", behaviour->hold_on));
	wake_up_all(&held_handlers);
}

void release_handler(struct endpoint *end)
{
	WRITE_ONCE(end->behaviour.hold_on, 0);
	wake_up_all(&held_handlers);
}

/* Takes on the id of a new request, which comes with its listener's context. */
static struct endpoint *adopt(struct rdma_cm_id *cm, struct seq_buf *line)
{
	struct endpoint *listener = cm->context;
	struct endpoint *end = endpoint_new();

	WARN_ON(cm->event_handler != handle_event);
	seq_buf_printf(line, " listener=%u", listener->index);
	end->behaviour = listener->behaviour;
	end->cm = cm;
	cm->context = end;
	return end;
}

/* Takes the next step from within the handler, as most ULPs do. */
static int proceed(struct rdma_cm_id *cm, enum rdma_cm_event_type event, u32 qp_num)
{
	struct rdma_conn_param param = { .qp_num = qp_num, .retry_count = 7, .rnr_retry_count = 7 };

	switch (event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return rdma_resolve_route(cm, 60000);
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return rdma_connect_locked(cm, &param);
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		return rdma_accept(cm, &param);
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		return rdma_accept(cm, NULL);
	case RDMA_CM_EVENT_DISCONNECTED:
		return rdma_disconnect(cm);
	default:
		return 0;
	}
}

int handle_event(struct rdma_cm_id *cm, struct rdma_cm_event *event)
{
	/* Not a slab object, whose record in kmemleak would count as an allocation by rdma_cm. */
	char *text __free(free_page) = (char *)__get_free_page(GFP_KERNEL | __GFP_NOFAIL);
	struct endpoint *end = cm->context;
	u32 bit = BIT(event->event);
	struct seq_buf line;

	seq_buf_init(&line, text, PROBE_LINE_SIZE);
	seq_buf_printf(&line, "event type=%d status=%d", event->event, event->status);
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		end = adopt(cm, &line);
	if (event->event == RDMA_CM_EVENT_ESTABLISHED) {
		mutex_lock(&configuration);
		mutex_unlock(&configuration);
	}
	if (cm->qp_type == IB_QPT_UD &&
	    bit & (BIT(RDMA_CM_EVENT_ESTABLISHED) | BIT(RDMA_CM_EVENT_MULTICAST_JOIN))) {
		end->destination = event->param.ud;
		end->destination.ah_attr.grh.sgid_attr = NULL;
	}
	if (end->behaviour.flush_on & bit)
		flush_workqueue(plain_queue);
	seq_buf_printf(&line, " id=%u", end->index);
	if (!end->behaviour.terse)
		show_event(&line, cm, event);
	if (end->behaviour.proceed_as)
		seq_buf_printf(&line, " proceeded=%d",
			       proceed(cm, event->event, end->behaviour.proceed_as));

	if (end->behaviour.destroy_on & bit && xchg(&end->cm, NULL)) {
		/* Any other handler may be in the way of what destroying an iWARP QP waits for. */
		if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL)
			qp_free(end, cm);
		probe_emit(&channel, &line);
		return 1;
	}
	probe_emit(&channel, &line);
	wait_event(held_handlers, !(READ_ONCE(end->behaviour.hold_on) & bit));
	return 0;
}
