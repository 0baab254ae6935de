// SPDX-License-Identifier: GPL-2.0
/*
 * hoard idle|connected|unread COUNT IP: keeps that many ids, or as many as it gets.
 *
 * Connections loop back at IP. Each id of the last kind has an unread event. It waits
 * for a line before it begins, and for another before it ends. In between it needs no
 * memory of its own, so that it can fill its cgroup with ids alone.
 */

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "ucma.h"

enum { AT_ONCE = 16, SAMPLE = 100 };

static int fd;
static struct sockaddr_in where = { .sin_family = AF_INET };

static bool send_command(__u32 cmd, const void *body, __u16 size)
{
	struct { struct rdma_ucm_cmd_hdr header; char body[320]; } all = { { cmd, size, 512 }, {} };

	memcpy(all.body, body, size);
	return write(fd, &all, sizeof(all.header) + size) > 0;
}

#define TRY(name, type, ...) \
	send_command(RDMA_USER_CM_CMD_##name, &(struct rdma_ucm_##type) { __VA_ARGS__ }, \
		     sizeof(struct rdma_ucm_##type))
#define MUST(name, ...) (TRY(name, __VA_ARGS__) ? (void)0 : err(1, #name))

static bool create(__u32 *id)
{
	return TRY(CREATE_ID, create_id, .uid = 1, .response = (__u64)id, .ps = RDMA_PS_TCP);
}

static void start_connection(void)
{
	struct rdma_ucm_resolve_ip resolve = { .timeout_ms = 60000 };

	memcpy(&resolve.dst_addr, &where, sizeof(where));
	if (!create(&resolve.id) ||
	    !send_command(CMD(RESOLVE_IP), &resolve, sizeof(resolve)))
		err(1, "cannot start a connection");
}

/* Returns whether that has completed a connection. */
static bool take_event(void)
{
	struct rdma_ucm_event_resp event;
	struct rdma_ucm_conn_param param = { .valid = 1 };

	MUST(GET_EVENT, get_event, .response = (__u64)&event);
	param.qp_num = event.id;
	if (event.event == ADDR_RESOLVED)
		MUST(RESOLVE_ROUTE, resolve_route, .id = event.id, .timeout_ms = 60000);
	else if (event.event == ROUTE_RESOLVED)
		MUST(CONNECT, connect, .id = event.id, .conn_param = param);
	else if (event.event == CONNECT_REQUEST)
		MUST(ACCEPT, accept, .id = event.id, .uid = 1, .conn_param = param);
	else if (event.event == CONNECT_RESPONSE)
		MUST(ACCEPT, accept, .id = event.id);
	else if (event.event != ESTABLISHED)
		errx(1, "event %u with status %d", event.event, event.status);
	return event.event == ESTABLISHED;
}

static long connect_pairs(long pairs)
{
	struct rdma_ucm_bind_ip bind = {};
	long started = 0, done = 0;

	memcpy(&bind.addr, &where, sizeof(where));
	if (!create(&bind.id) || !send_command(CMD(BIND_IP), &bind, sizeof(bind)))
		err(1, "cannot bind");
	MUST(LISTEN, listen, .id = bind.id);
	while (done < pairs) {
		for (; started < pairs && started < done + AT_ONCE; started++)
			start_connection();
		done += take_event();
	}
	return 2 * done;
}

static bool post(__u32 id)
{
	const __u32 command[80] = { id, 0, USER };

	return send_command(CMD(WRITE_CM_EVENT), command, sizeof(command));
}

/* Returns how many microseconds this process has run. */
static long microseconds(void)
{
	return clock() * (1000000 / CLOCKS_PER_SEC);
}

static void pause_with(const char *line)
{
	char answer;

	if (write(1, line, strlen(line)) < 0 || read(0, &answer, 1) < 0)
		err(1, "cannot talk");
}

int main(int argc, char **argv)
{
	long count = 0, began, destroyed;
	__u32 latest[SAMPLE], reported;
	char line[100];

	if (argc != 4 || !inet_aton(argv[3], &where.sin_addr))
		errx(2, "usage: hoard idle|connected|unread COUNT IP");
	where.sin_port = htons(7400);
	fd = open("/dev/infiniband/rdma_cm", O_RDWR);
	if (fd < 0 || mlockall(MCL_CURRENT))
		err(1, "cannot start");
	pause_with("ready\n");

	errno = 0;
	if (!strcmp(argv[1], "connected"))
		count = connect_pairs(atol(argv[2]) / 2);
	else
		while (count < atol(argv[2]) && create(&latest[count % SAMPLE]) &&
		       (strcmp(argv[1], "unread") || post(latest[count % SAMPLE])))
			count++;
	snprintf(line, sizeof(line), "%ld %d\n", count, errno);
	pause_with(line);

	began = microseconds();
	for (int i = 0; i < SAMPLE && i < count && !strcmp(argv[1], "unread"); i++)
		MUST(DESTROY_ID, destroy_id, .id = latest[i], .response = (__u64)&reported);
	destroyed = microseconds();
	close(fd);
	printf("%ld %ld\n", (destroyed - began) / SAMPLE, (microseconds() - destroyed) / (count ?: 1));
	return 0;
}
