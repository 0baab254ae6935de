// SPDX-License-Identifier: GPL-2.0
/*
 * Makes connections without QPs through librdmacm, and times them.
 *
 *	workload serve ADDRESS COUNT
 *	workload connect ADDRESS COUNT [SILENT_ADDRESS SILENT_COUNT]
 *
 * The server tells the client over TCP when all are established at its end, and when all
 * have ended. The client prints the time until the first, and waits for its input to end.
 * Then it exits with its connections up, and its parent prints the time until the second.
 */

#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

/* How many connects are made between looks at the answers. */
#define BATCH 256
/* The C stack holds an address handle for each unanswered REQ, and rxe has 32,767. */
#define MAX_UNANSWERED 10000
/* More than two resend intervals of the C stack. */
#define END_MS 10000
#define END_MS_EACH 1

static void serve(int line, const char *ip, int count)
{
	int established = 0, disconnected = 0, ended = 0, yes = 1, i;
	struct rdma_cm_id *id, **gone = calloc(count, sizeof(*gone));
	struct pollfd events = { .events = POLLIN };

	channel = rdma_create_event_channel();
	events.fd = channel->fd;
	for (i = 0; i * PER_PORT < count; i++) {
		MUST(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
		MUST(rdma_bind_addr(id, address(ip, FIRST_PORT + i)));
		MUST(rdma_listen(id, 0));
	}
	MUST(setsockopt(line, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)));
	MUST(setsockopt(line, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes)));
	MUST(bind(line, address(ip, FIRST_PORT), sizeof(struct sockaddr_in)));
	MUST(listen(line, 1));
	puts("listening");
	line = accept(line, NULL, NULL);

	while (ended < count) {
		enum rdma_cm_event_type type;

		/* Events first: the C rdma_ucm walks the unread ones for each id that it destroys. */
		if (ended < disconnected && !poll(&events, 1, 0)) {
			MUST(rdma_destroy_id(gone[ended++]));
			continue;
		}
		type = next_event(&id);
		if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
			struct rdma_conn_param offer = terms();

			MUST(rdma_accept(id, &offer));
		} else if (type == RDMA_CM_EVENT_ESTABLISHED) {
			MUST(++established == count && write(line, "e", 1) != 1);
		} else if (type == RDMA_CM_EVENT_DISCONNECTED) {
			gone[disconnected++] = id;
		} else {
			errx(1, "%s at the server", rdma_event_str(type));
		}
	}
	MUST(write(line, "d", 1) != 1);
}

static struct rdma_cm_id **resolve(const char *ip, int count)
{
	struct rdma_cm_id **ids = calloc(count, sizeof(*ids));
	int i;

	for (i = 0; i < count; i++) {
		struct sockaddr *to = address(ip, FIRST_PORT + i % ((count - 1) / PER_PORT + 1));

		MUST(rdma_create_id(channel, &ids[i], NULL, RDMA_PS_TCP));
		MUST(rdma_resolve_addr(ids[i], NULL, to, RESOLVE_MS));
	}
	for (i = 0; i < count; i++)
		expect(RDMA_CM_EVENT_ADDR_RESOLVED);
	for (i = 0; i < count; i++)
		MUST(rdma_resolve_route(ids[i], RESOLVE_MS));
	for (i = 0; i < count; i++)
		expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
	return ids;
}

static void request(struct rdma_cm_id *id)
{
	struct rdma_conn_param offer = terms();

	MUST(rdma_connect(id, &offer));
}

static void connect_all(int line, const char *ip, int count, const char *silent, int unanswered)
{
	struct pollfd events = { .events = POLLIN };
	struct rdma_cm_id **ids, **doomed;
	double started, resolved;
	int asked = 0, done = 0, i;
	char byte;

	channel = rdma_create_event_channel();
	events.fd = channel->fd;
	/* The first id also opens the devices. */
	resolve(ip, 1);
	doomed = resolve(silent, unanswered);
	started = now();
	ids = resolve(ip, count);
	for (i = 0; i < unanswered; i++)
		request(doomed[i]);

	resolved = now();
	while (done < count) {
		int limit = MIN(count, done + MAX_UNANSWERED);

		for (i = 0; i < BATCH && asked < limit; i++)
			request(ids[asked++]);
		while (done < asked && poll(&events, 1, asked < limit ? 0 : -1) > 0) {
			MUST(rdma_establish(expect(RDMA_CM_EVENT_CONNECT_RESPONSE)));
			done++;
		}
	}
	MUST(read(line, &byte, 1) != 1);
	printf("resolve=%f connect=%f\n", resolved - started, now() - resolved);
	while (read(0, &byte, 1) > 0)
		;
}

int main(int argc, char **argv)
{
	struct pollfd line = { .fd = socket(AF_INET, SOCK_STREAM, 0), .events = POLLIN };
	int count = argc > 3 ? atoi(argv[3]) : 0, status;
	double left;

	if (count <= 0)
		errx(2, "usage: serve|connect ADDRESS COUNT [SILENT_ADDRESS SILENT_COUNT]");
	setlinebuf(stdout);
	if (!strcmp(argv[1], "serve")) {
		serve(line.fd, argv[2], count);
		return 0;
	}
	MUST(connect(line.fd, address(argv[2], FIRST_PORT), sizeof(struct sockaddr_in)));
	if (!fork()) {
		connect_all(line.fd, argv[2], count, argv[4], argc > 5 ? atoi(argv[5]) : 0);
		return 0;
	}
	if (wait(&status) < 0 || status)
		return 1;
	left = now();
	if (poll(&line, 1, END_MS + count * END_MS_EACH) > 0)
		printf("told=%f\n", now() - left);
	else
		puts("told=inf");
	return 0;
}
