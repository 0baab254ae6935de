// SPDX-License-Identifier: GPL-2.0
/*
 * One end of a connection through librdmacm, for rc_end.py.
 *
 * A function that returns an int gives a negative number for a failure.
 */
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <string.h>

#define DEPTH		256
#define RESOLVE_MS	60000
#define RECEIVE		(-1)

struct end {
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id;
	struct ibv_comp_channel *bell;
	struct ibv_cq *cq;
	/* The peer can reach only the second. */
	struct ibv_mr *messages, *window;
};

struct news {
	/* An event's type, or else -1 and the tag of a completion. */
	int event, tag;
	int status, length, reads;
	unsigned char data[256];
};

struct end *end_open(void)
{
	struct end *end = calloc(1, sizeof(*end));

	end->channel = rdma_create_event_channel();
	if (!end->channel || rdma_create_id(end->channel, &end->id, NULL, RDMA_PS_TCP))
		abort();
	return end;
}

void end_close(struct end *end)
{
	if (end->cq) {
		rdma_destroy_qp(end->id);
		ibv_destroy_cq(end->cq);
		ibv_destroy_comp_channel(end->bell);
		ibv_dereg_mr(end->messages);
		ibv_dereg_mr(end->window);
	}
	rdma_destroy_id(end->id);
	rdma_destroy_event_channel(end->channel);
	free(end);
}

int end_listen(struct end *end, struct sockaddr *local)
{
	return rdma_bind_addr(end->id, local) ?: rdma_listen(end->id, 1);
}

int end_resolve_addr(struct end *end, struct sockaddr *local, struct sockaddr *peer)
{
	return rdma_resolve_addr(end->id, local, peer, RESOLVE_MS);
}

int end_resolve_route(struct end *end)
{
	return rdma_resolve_route(end->id, RESOLVE_MS);
}

/* The window follows the messages in memory. Its key is stored in *key. */
int end_equip(struct end *end, char *memory, int messages, int window, uint32_t *key)
{
	int local = IBV_ACCESS_LOCAL_WRITE;
	int remote = local | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
	struct ibv_qp_init_attr attr = {
		.cap = { DEPTH, DEPTH, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};

	end->bell = ibv_create_comp_channel(end->id->verbs);
	end->cq = ibv_create_cq(end->id->verbs, 2 * DEPTH, NULL, end->bell, 0);
	attr.send_cq = end->cq;
	attr.recv_cq = end->cq;
	if (!end->cq || rdma_create_qp(end->id, NULL, &attr))
		abort();
	end->messages = ibv_reg_mr(end->id->pd, memory, messages, local);
	end->window = ibv_reg_mr(end->id->pd, memory + messages, window, remote);
	if (!end->messages || !end->window)
		abort();
	*key = end->window->rkey;
	return 0;
}

int end_join(struct end *end, int accepts, const void *data, int length, int reads)
{
	struct rdma_conn_param param = {
		.private_data = data,
		.private_data_len = length,
		.responder_resources = reads,
		.initiator_depth = 1,
		.retry_count = 7,
		.rnr_retry_count = 7,
	};

	return accepts ? rdma_accept(end->id, &param) : rdma_connect(end->id, &param);
}

/* The place is among the messages. */
int end_post(struct end *end, int opcode, int tag, void *place, int length, uint64_t address,
	     uint32_t key)
{
	struct ibv_sge span = { (uintptr_t)place, length, end->messages->lkey };
	struct ibv_recv_wr *bad_receive, receive = { tag, NULL, &span, 1 };
	struct ibv_send_wr *bad_send, send = {
		.wr_id = tag,
		.sg_list = &span,
		.num_sge = 1,
		.opcode = opcode,
		.invalidate_rkey = key,
		.wr.rdma = { address, key },
	};

	if (opcode == RECEIVE)
		return -ibv_post_recv(end->id->qp, &receive, &bad_receive);
	return -ibv_post_send(end->id->qp, &send, &bad_send);
}

/* A listener becomes the id of its first request. */
static int take_event(struct end *end, struct news *news)
{
	struct rdma_cm_id *before = end->id;
	struct rdma_cm_event *event;

	if (rdma_get_cm_event(end->channel, &event))
		return -1;
	news->event = event->event;
	news->status = event->status;
	news->length = event->param.conn.private_data_len;
	news->reads = event->param.conn.responder_resources;
	if (news->length)
		memcpy(news->data, event->param.conn.private_data, news->length);
	end->id = event->id;
	rdma_ack_cm_event(event);
	return end->id == before ? 0 : rdma_destroy_id(before);
}

/* Waits for an event or, if those are wanted, a completion. */
int end_wait(struct end *end, struct news *news, int completions, int milliseconds)
{
	struct pollfd files[] = {
		{ end->channel->fd, POLLIN, 0 },
		{ completions ? end->bell->fd : -1, POLLIN, 0 },
	};
	struct ibv_cq *cq;
	struct ibv_wc done;
	void *context;

	for (;;) {
		if (completions && !ibv_req_notify_cq(end->cq, 0) &&
		    ibv_poll_cq(end->cq, 1, &done) > 0) {
			*news = (struct news){ -1, done.wr_id, done.status, done.byte_len, 0, {} };
			return 0;
		}
		if (poll(files, 2, milliseconds) <= 0)
			return -1;
		if (!files[1].revents)
			return take_event(end, news);
		if (!ibv_get_cq_event(end->bell, &cq, &context))
			ibv_ack_cq_events(cq, 1);
	}
}
