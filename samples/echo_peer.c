// SPDX-License-Identifier: GPL-2.0
/*
 * A librdmacm peer for the echo samples.
 *
 *	cc -o echo_peer echo_peer.c -lrdmacm -libverbs
 *	echo_peer server ADDRESS PORT COUNT	sends COUNT messages of one client back
 *	echo_peer client ADDRESS PORT COUNT	sends COUNT messages, and checks their echoes
 */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <rdma/rdma_verbs.h>

#define MESSAGE_SIZE 4096

static struct { char in[MESSAGE_SIZE], out[MESSAGE_SIZE]; } buffers;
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

static void expect_message(void)
{
	must(rdma_post_recv(id, NULL, buffers.in, MESSAGE_SIZE, region), "receive");
}

static void send_message(size_t size)
{
	must(rdma_post_send(id, NULL, buffers.out, size, region, 0), "send");
}

static void serve(int count)
{
	expect_message();
	must(rdma_accept(id, NULL), "accept");
	for (int number = 0; number < count; number++) {
		size_t size = wait_for(rdma_get_recv_comp);

		if (number)
			wait_for(rdma_get_send_comp);
		memcpy(buffers.out, buffers.in, size);
		expect_message();
		send_message(size);
	}
}

static void ping(int count)
{
	expect_message();
	must(rdma_connect(id, NULL), "connect");
	for (int number = 0; number < count; number++) {
		size_t size = MESSAGE_SIZE - number * 997U % MESSAGE_SIZE;

		memset(buffers.out, number + 1, size);
		send_message(size);
		wait_for(rdma_get_send_comp);
		if (wait_for(rdma_get_recv_comp) != size || memcmp(buffers.in, buffers.out, size))
			errx(1, "message %d came back changed", number);
		expect_message();
	}
}

int main(int argc, char **argv)
{
	struct ibv_qp_init_attr attrs = {
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_all = 1,
	};
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP }, *address;
	bool server = argc == 5 && !strcmp(argv[1], "server");
	struct rdma_cm_event *goodbye;

	if (argc != 5 || (!server && strcmp(argv[1], "client")))
		errx(2, "usage: echo_peer server|client ADDRESS PORT COUNT");
	hints.ai_flags = server ? RAI_PASSIVE : 0;
	if (rdma_getaddrinfo(argv[2], argv[3], &hints, &address))
		errx(1, "cannot resolve %s", argv[2]);
	must(rdma_create_ep(&id, address, NULL, &attrs), argv[2]);
	if (server)
		must(rdma_listen(id, 1) || rdma_get_request(id, &id), "listen");
	region = rdma_reg_msgs(id, &buffers, sizeof(buffers));
	must(!region, "register");

	if (server) {
		serve(atoi(argv[4]));
		must(rdma_get_cm_event(id->channel, &goodbye), "disconnect");
	} else {
		ping(atoi(argv[4]));
	}
	printf("%s messages echoed\n", argv[4]);
	return 0;
}
