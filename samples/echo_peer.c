// SPDX-License-Identifier: GPL-2.0
/*
 * A librdmacm peer for the echo samples.
 *
 *	cc -o echo_peer echo_peer.c -lrdmacm -libverbs
 *	echo_peer server ADDRESS PORT COUNT
 *	echo_peer client ADDRESS PORT COUNT [DEPTH]
 *
 * The server sends COUNT messages of one client back. The client sends COUNT
 * messages, keeping DEPTH of them outstanding, and checks their echoes.
 */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <rdma/rdma_verbs.h>

#define MESSAGE_SIZE	4096
#define MAX_DEPTH	64

static struct buffers { char in[MESSAGE_SIZE], out[MESSAGE_SIZE]; } slots[MAX_DEPTH];
static struct rdma_cm_id *id;
static struct ibv_mr *region;

static void must(bool failed, const char *what)
{
	if (failed)
		err(1, "%s", what);
}

static size_t wait_for(int (*next)(struct rdma_cm_id *, struct ibv_wc *))
{
	struct ibv_wc wc;

	must(next(id, &wc) < 1, "poll");
	if (wc.status)
		errx(1, "%s", ibv_wc_status_str(wc.status));
	return wc.byte_len;
}

static void expect_message(struct buffers *slot)
{
	must(rdma_post_recv(id, NULL, slot->in, MESSAGE_SIZE, region), "receive");
}

static void send_message(struct buffers *slot, size_t size)
{
	must(rdma_post_send(id, NULL, slot->out, size, region, 0), "send");
}

static void serve(int count)
{
	expect_message(slots);
	must(rdma_accept(id, NULL), "accept");
	for (int number = 0; number < count; number++) {
		size_t size = wait_for(rdma_get_recv_comp);

		if (number)
			wait_for(rdma_get_send_comp);
		memcpy(slots->out, slots->in, size);
		expect_message(slots);
		send_message(slots, size);
	}
}

static size_t size_of(int number)
{
	return MESSAGE_SIZE - number * 997U % MESSAGE_SIZE;
}

static void ping(int count, int depth)
{
	for (int i = 0; i < depth; i++)
		expect_message(&slots[i]);
	must(rdma_connect(id, NULL), "connect");
	for (int number = 0, sent = 0; number < count; number++) {
		struct buffers *slot = &slots[number % depth];
		size_t size = size_of(number);

		for (; sent < count && sent - number < depth; sent++) {
			memset(slots[sent % depth].out, sent + 1, size_of(sent));
			send_message(&slots[sent % depth], size_of(sent));
		}
		wait_for(rdma_get_send_comp);
		if (wait_for(rdma_get_recv_comp) != size || memcmp(slot->in, slot->out, size))
			errx(1, "message %d came back changed", number);
		expect_message(slot);
	}
}

int main(int argc, char **argv)
{
	int depth = argc == 6 ? atoi(argv[5]) : 1;
	struct ibv_qp_init_attr attrs = {
		.cap = { .max_send_wr = depth, .max_send_sge = 1,
			 .max_recv_wr = depth, .max_recv_sge = 1 },
		.sq_sig_all = 1,
	};
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP }, *address;
	bool server = argc == 5 && !strcmp(argv[1], "server");
	struct rdma_cm_event *goodbye;

	if (argc < 5 || argc > 6 || (!server && strcmp(argv[1], "client")))
		errx(2, "usage: echo_peer server|client ADDRESS PORT COUNT [DEPTH, of a client]");
	if (depth < 1 || depth > MAX_DEPTH)
		errx(2, "DEPTH is 1 to %d", MAX_DEPTH);
	hints.ai_flags = server ? RAI_PASSIVE : 0;
	if (rdma_getaddrinfo(argv[2], argv[3], &hints, &address))
		errx(1, "cannot resolve %s", argv[2]);
	must(rdma_create_ep(&id, address, NULL, &attrs), argv[2]);
	if (server)
		must(rdma_listen(id, 1) || rdma_get_request(id, &id), "listen");
	region = rdma_reg_msgs(id, slots, depth * sizeof(*slots));
	must(!region, "register");

	if (server) {
		serve(atoi(argv[4]));
		must(rdma_get_cm_event(id->channel, &goodbye), "disconnect");
	} else {
		ping(atoi(argv[4]), depth);
	}
	printf("%s messages echoed\n", argv[4]);
	return 0;
}
