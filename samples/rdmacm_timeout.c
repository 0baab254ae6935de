// SPDX-License-Identifier: GPL-2.0
/*
 * Connects through the stock librdmacm, with a patience of its own for a silent peer.
 *
 *	cc -o rdmacm_timeout rdmacm_timeout.c -lrdmacm
 *	rdmacm_timeout HOST PORT RESPONSE_TIMEOUT RETRIES
 *
 * With 17 and 2, it gives up after three waits of 4.096 us * 2^17, which is half a
 * second, and the path's round trip each.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_user_cm_ext.h>

static __u8 parse(const char *text)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	if (end == text || *end || value > 255)
		errx(2, "'%s' is not a number from 0 to 255", text);
	return value;
}

int main(int argc, char **argv)
{
	struct ibv_qp_init_attr qp = { .cap = { .max_send_wr = 1, .max_recv_wr = 1 } };
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP }, *peer;
	struct rdma_ucm_cm_timeout timeout;
	struct rdma_cm_id *id;

	if (argc != 5)
		errx(2, "usage: rdmacm_timeout HOST PORT RESPONSE_TIMEOUT RETRIES");
	timeout.response_timeout = parse(argv[3]);
	timeout.retries = parse(argv[4]);
	if (rdma_getaddrinfo(argv[1], argv[2], &hints, &peer))
		errx(1, "cannot find port %s of %s", argv[2], argv[1]);
	if (rdma_create_ep(&id, peer, NULL, &qp))
		err(1, "cannot reach %s", argv[1]);

	/* On the C modules this fails, and the id keeps the usual timeout. */
	if (rdma_set_option(id, RDMA_OPTION_EXT, RDMA_OPTION_EXT_CM_TIMEOUT, &timeout,
			    sizeof(timeout)))
		err(1, "cannot set the timeout");

	if (rdma_connect(id, NULL))
		err(1, "cannot connect");
	puts("connected");
	rdma_disconnect(id);
	rdma_destroy_ep(id);
	rdma_freeaddrinfo(peer);
	return 0;
}
