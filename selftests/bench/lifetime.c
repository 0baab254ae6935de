// SPDX-License-Identifier: GPL-2.0
/*
 * Takes connections through their whole life, from resolving to destroy, and prints the
 * nanoseconds that the machine was busy for each. A child serves them in another namespace.
 *
 *	lifetime [OPTION...] NAMESPACE_FILE ADDRESS COUNT
 *
 *	-w WINDOW	take each step for so many at a time, instead of for all
 *	-q		give them QPs
 *	-l LISTENERS	spread them over so many ports
 *	-s SOURCE	connect from this address
 *	-a ADDRESSES	spread them over so many addresses, from SOURCE up
 *	-p		have the profiler count them
 *	-h		before the first, and when all are up, print a line and wait for one
 */

#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "profiler.h"
#include "workload.h"

#define QUEUE_DEPTH 4

static int count, window, listeners, addresses = 1;
static bool with_qps, profiled, halting;
static in_addr_t source, destination;
static struct rdma_cm_id **ids;
/* The server writes a byte when it listens, when all are established, and when all have gone. */
static int progress[2];

static void report_progress(void)
{
	MUST(write(progress[1], "", 1) != 1);
}

static void await_server(void)
{
	char byte;

	if (read(progress[0], &byte, 1) != 1)
		errx(1, "the server has failed");
}

static void open_channel(void)
{
	channel = rdma_create_event_channel();
	MUST(!channel);
}

static void add_qp(struct rdma_cm_id *id)
{
	static struct ibv_qp_init_attr shape = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = QUEUE_DEPTH, .max_send_sge = 1,
			 .max_recv_wr = QUEUE_DEPTH, .max_recv_sge = 1 },
	};
	struct ibv_qp_init_attr wanted;

	if (!shape.send_cq) {
		shape.send_cq = ibv_create_cq(id->verbs, 4 * QUEUE_DEPTH, NULL, NULL, 0);
		shape.recv_cq = shape.send_cq;
		MUST(!shape.send_cq);
	}
	wanted = shape;
	MUST(rdma_create_qp(id, NULL, &wanted));
}

static void offer(struct rdma_cm_id *id, int (*call)(struct rdma_cm_id *, struct rdma_conn_param *))
{
	struct rdma_conn_param param = terms();

	if (with_qps)
		add_qp(id);
	if (call(id, &param))
		err(1, call == rdma_accept ? "rdma_accept" : "rdma_connect");
}

static void destroy(struct rdma_cm_id *id)
{
	if (id->qp)
		rdma_destroy_qp(id);
	MUST(rdma_destroy_id(id));
}

static struct sockaddr_in endpoint(in_addr_t ip, int port)
{
	return (struct sockaddr_in){
		.sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(ip),
	};
}

static void start_listening(void)
{
	struct rdma_cm_id *id;
	int i;

	for (i = 0; i < listeners; i++) {
		struct sockaddr_in at = endpoint(destination, FIRST_PORT + i);

		MUST(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
		MUST(rdma_bind_addr(id, (struct sockaddr *)&at));
		MUST(rdma_listen(id, 0));
	}
	report_progress();
}

static void serve(void)
{
	struct pollfd events = { .fd = channel->fd, .events = POLLIN };
	int established = 0, disconnected = 0, ended = 0;
	struct rdma_cm_id *id;

	while (ended < count) {
		enum rdma_cm_event_type type;

		/* Events first: the C rdma_ucm walks the unread ones for each id that it destroys. */
		if (ended < disconnected && (disconnected == count || !poll(&events, 1, 0))) {
			destroy(ids[ended++]);
			continue;
		}
		type = next_event(&id);
		if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
			offer(id, rdma_accept);
		} else if (type == RDMA_CM_EVENT_ESTABLISHED) {
			if (++established == count)
				report_progress();
		} else if (type == RDMA_CM_EVENT_DISCONNECTED) {
			MUST(rdma_disconnect(id));
			ids[disconnected++] = id;
		} else {
			errx(1, "%s at the server", rdma_event_str(type));
		}
	}
	report_progress();
}

static pid_t start_server(const char *namespace)
{
	pid_t server;

	MUST(pipe(progress));
	server = fork();
	MUST(server < 0);
	if (!server) {
		MUST(prctl(PR_SET_PDEATHSIG, SIGKILL));
		MUST(setns(open(namespace, O_RDONLY), CLONE_NEWNET));
		open_channel();
		start_listening();
		serve();
		/* Its exit is no part of a connection's life. */
		pause();
	}
	close(progress[1]);
	await_server();
	return server;
}

static void resolve(int first, int end)
{
	int i;

	for (i = first; i < end; i++) {
		struct sockaddr_in from = endpoint(source + i % addresses, 0);
		struct sockaddr_in to = endpoint(destination, FIRST_PORT + i % listeners);

		MUST(rdma_create_id(channel, &ids[i], NULL, RDMA_PS_TCP));
		MUST(rdma_resolve_addr(ids[i], source ? (struct sockaddr *)&from : NULL,
				       (struct sockaddr *)&to, RESOLVE_MS));
	}
	for (i = first; i < end; i++)
		expect(RDMA_CM_EVENT_ADDR_RESOLVED);
	for (i = first; i < end; i++)
		MUST(rdma_resolve_route(ids[i], RESOLVE_MS));
	for (i = first; i < end; i++)
		expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
}

static void establish(int first, int end)
{
	int i;

	for (i = first; i < end; i++)
		offer(ids[i], rdma_connect);
	for (i = first; i < end; i++) {
		if (with_qps)
			expect(RDMA_CM_EVENT_ESTABLISHED);
		else
			MUST(rdma_establish(expect(RDMA_CM_EVENT_CONNECT_RESPONSE)));
	}
}

static void finish(int first, int end)
{
	int i;

	for (i = first; i < end; i++)
		MUST(rdma_disconnect(ids[i]));
	for (i = first; i < end; i++)
		expect(RDMA_CM_EVENT_DISCONNECTED);
	for (i = first; i < end; i++)
		destroy(ids[i]);
}

static void by_windows(void (*step)(int first, int end))
{
	int first;

	for (first = 0; first < count; first += window)
		step(first, MIN(first + window, count));
}

static void halt(void)
{
	if (halting) {
		puts("halted");
		getchar();
	}
}

static double idle_seconds(void)
{
	FILE *uptime = fopen("/proc/uptime", "r");
	double idle;

	MUST(!uptime || fscanf(uptime, "%*f %lf", &idle) != 1);
	fclose(uptime);
	return idle;
}

static double busy_seconds(void)
{
	/* The clock of VM_COUNT leaps over a wait, which must not pass for instructions. */
	double idle = idle_seconds(), started = now(), took;

	if (profiled)
		profiler_start();
	by_windows(resolve);
	by_windows(establish);
	await_server();
	halt();
	by_windows(finish);
	await_server();
	if (profiled)
		profiler_stop();
	took = now() - started;
	return took - (idle_seconds() - idle);
}

/* Returns the namespace's file. */
static const char *parse(int argc, char **argv)
{
	int option;

	while ((option = getopt(argc, argv, "w:ql:s:a:ph")) != -1) {
		if (option == 'w')
			window = atoi(optarg);
		else if (option == 'q')
			with_qps = true;
		else if (option == 'l')
			listeners = atoi(optarg);
		else if (option == 's')
			source = inet_network(optarg);
		else if (option == 'a')
			addresses = atoi(optarg);
		else if (option == 'p')
			profiled = true;
		else if (option == 'h')
			halting = true;
		else
			exit(2);
	}
	count = argc - optind == 3 ? atoi(argv[optind + 2]) : 0;
	if (count <= 0 || window < 0 || listeners < 0 || addresses <= 0)
		errx(2, "usage: [OPTION...] NAMESPACE_FILE ADDRESS COUNT");
	destination = inet_network(argv[optind + 1]);
	window = window ?: count;
	listeners = listeners ?: howmany(count, PER_PORT);
	return argv[optind];
}

int main(int argc, char **argv)
{
	const char *namespace = parse(argc, argv);
	pid_t server;

	setlinebuf(stdout);
	ids = calloc(count, sizeof(*ids));
	MUST(!ids);
	server = start_server(namespace);
	open_channel();
	/* The first id also opens the devices. */
	resolve(0, 1);
	destroy(ids[0]);
	halt();
	printf("%.0f\n", busy_seconds() * 1e9 / count);
	kill(server, SIGKILL);
	wait(NULL);
	return 0;
}
