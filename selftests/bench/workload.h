/* SPDX-License-Identifier: GPL-2.0 */
/* What workload.c and lifetime.c share. A process has one event channel. */

#ifndef WORKLOAD_H
#define WORKLOAD_H

#include <arpa/inet.h>
#include <err.h>
#include <rdma/rdma_cma.h>
#include <time.h>
#include <unistd.h>

#define FIRST_PORT 7000
/* The client's ports would run out, but each can serve one connection to each of the server's. */
#define PER_PORT 10000
#define RESOLVE_MS 60000

#define MUST(call) do { if (call) err(1, "%s", #call); } while (0)

static struct rdma_event_channel *channel;

static inline double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static inline struct sockaddr *address(const char *ip, int port)
{
	static struct sockaddr_in it = { .sin_family = AF_INET };

	it.sin_port = htons(port);
	it.sin_addr.s_addr = inet_addr(ip);
	return (struct sockaddr *)&it;
}

/* A connection from a QP number that is in use would look stale. */
static inline struct rdma_conn_param terms(void)
{
	static unsigned int made;

	return (struct rdma_conn_param){ .qp_num = (getpid() % 64 + 1) << 17 | made++ };
}

static inline enum rdma_cm_event_type next_event(struct rdma_cm_id **id)
{
	enum rdma_cm_event_type type;
	struct rdma_cm_event *event;

	do {
		MUST(rdma_get_cm_event(channel, &event));
		type = event->event;
		*id = event->id;
		rdma_ack_cm_event(event);
	} while (type == RDMA_CM_EVENT_TIMEWAIT_EXIT);
	return type;
}

static inline struct rdma_cm_id *expect(enum rdma_cm_event_type wanted)
{
	struct rdma_cm_id *id;
	enum rdma_cm_event_type type = next_event(&id);

	if (type != wanted)
		errx(1, "%s instead of %s", rdma_event_str(type), rdma_event_str(wanted));
	return id;
}

#endif
