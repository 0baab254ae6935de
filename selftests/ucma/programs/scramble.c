// SPDX-License-Identifier: GPL-2.0
/*
 * scramble SEED CALLS REPLUG IP...: random commands of a user with no privileges.
 *
 * Four threads share three files and all their ids, whose connections loop back at an
 * IP or between the adapters of soft_hca. Most commands are sound, and most events are
 * answered, so that ids reach every state; the rest have bad sizes, pointers or bytes.
 * The process is killed again and again, and before some kills the shell command REPLUG
 * removes devices. The seed fixes each thread's choices, though not how they interleave.
 *
 * It prints how often each command has worked, each errno has come, and each event.
 */

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <infiniband/ib.h>
#include <infiniband/sa.h>
#include <rdma/rdma_user_cm_ext.h>

#include "ucma.h"

#define COUNT(array)	(sizeof(array) / sizeof(*(array)))

enum { THREADS = 4, FILES = 3, IDS = 48, GROUPS = 4, PORTS = 2, NOBODY = 65534, PAGE = 4096 };

/* Far from all other memory, so that a damaged pointer cannot hit the program. */
#define ARENAS ((char *)0x200000000000)

static struct { atomic_ulong calls, worked[COMMANDS], errnos[256], events[512]; } *totals;

struct handle { int file; __u32 number; };

static int files[FILES], hosts;
static struct in_addr ips[8];
static _Atomic struct handle ids[IDS], groups[GROUPS];
static __thread unsigned short state[3];

static __thread struct arena {
	struct rdma_ucm_cmd_hdr header;
	union {
		__u32 words[80];
		struct rdma_ucm_create_id create;
		struct rdma_ucm_query query;
		struct rdma_ucm_bind_ip bind_ip;
		struct rdma_ucm_bind bind;
		struct rdma_ucm_resolve_ip resolve_ip;
		struct rdma_ucm_resolve_addr resolve;
		struct rdma_ucm_connect connect;
		struct rdma_ucm_accept accept;
		struct rdma_ucm_set_option option;
		struct rdma_ucm_join_ip_mcast join_ip;
		struct rdma_ucm_join_mcast join;
	};
	union { __u32 number; struct rdma_ucm_event_resp event; char room[512]; };
	struct ibv_path_data value;
} *my;

static unsigned int below(unsigned int limit)
{
	return nrand48(state) % limit;
}

static union ibv_gid gid_of(unsigned char lid)
{
	return (union ibv_gid) { .raw = { 0xfe, 0x80, [8] = 2, [15] = lid } };
}

/* The host after the last IP is a port of soft_hca. Returns the size. */
static __u16 put_address(void *to, int host, int port)
{
	struct sockaddr_in ip = { AF_INET, htons(port), ips[host], {} };
	struct sockaddr_ib ib = { .sib_family = AF_IB, .sib_pkey = 0xffff, .sib_sid_mask = ~0ULL };
	union ibv_gid gid = gid_of(port ? 0x21 : 0x11);

	if (host < hosts) {
		memcpy(to, &ip, sizeof(ip));
		return sizeof(ip);
	}
	ib.sib_sid = htobe64(RDMA_PS_TCP << 16 | port);
	memcpy(&ib.sib_addr, &gid, sizeof(gid));
	memcpy(to, &ib, sizeof(ib));
	return sizeof(ib);
}

static __u16 put_group(void *to)
{
	struct sockaddr_in group = { AF_INET, 0, { htonl(0xef010200 + below(2)) }, {} };

	memcpy(to, &group, sizeof(group));
	return sizeof(group);
}

static void put_option(__u32 id)
{
	static const __u32 options[][3] = {
		{ 0, 0, 1 }, { 0, 1, 4 }, { 0, 2, 4 }, { 0, 3, 1 }, { 1, 1, 72 }, { 1, 1, 72 },
		{ RDMA_OPTION_EXT, 0, 2 }, { RDMA_OPTION_EXT, 1, 72 }, { RDMA_OPTION_EXT, 1, 0 },
		{ RDMA_OPTION_EXT, 2, 4 }, { RDMA_OPTION_EXT, 3, 4 },
	};
	const __u32 *it = options[below(COUNT(options))];
	int port = below(2);

	my->option = (struct rdma_ucm_set_option) { (__u64)&my->value, id, it[0], it[1], it[2] };
	my->value = (struct ibv_path_data) { it[2] == 72 ? 0x2b : below(18) | below(3) << 8, 0, {
		.sgid = gid_of(0x11 + port), .dgid = gid_of(0x21 + port), .pkey = 0xffff, .mtu = 0x84,
		.slid = htons(0x11 + port), .dlid = htons(0x21 + port), .reversible_numpath = 0x80,
	} };
}

static void fill(int cmd, struct handle id)
{
	struct rdma_ucm_conn_param param = { .qp_num = nrand48(state), .valid = 1 };
	int host = below(hosts + 1), port = 7500 + below(PORTS);
	__u64 response = (__u64)my->room;

	memset(my->words, 0, sizeof(my->words));
	param.private_data_len = below(60);
	switch (cmd) {
	case CMD(CREATE_ID):
		my->create = (struct rdma_ucm_create_id) { below(32), response, RDMA_PS_TCP, 4, {} };
		if (!below(4))
			my->create.ps = below(4) ? RDMA_PS_UDP : RDMA_PS_IB;
		break;
	case CMD(BIND_IP):
		my->bind_ip.id = id.number;
		put_address(&my->bind_ip.addr, host % hosts, below(2) * port);
		if (!below(3))
			((struct sockaddr_in *)&my->bind_ip.addr)->sin_addr.s_addr = 0;
		break;
	case CMD(BIND):
		my->bind.id = id.number;
		my->bind.addr_size = put_address(&my->bind.addr, host, below(4) ? port : 0);
		break;
	case CMD(RESOLVE_IP):
		my->resolve_ip = (struct rdma_ucm_resolve_ip) { .id = id.number, .timeout_ms = 500 };
		put_address(&my->resolve_ip.dst_addr, host % hosts, port);
		break;
	case CMD(RESOLVE_ADDR):
		my->resolve = (struct rdma_ucm_resolve_addr) { .id = id.number, .timeout_ms = 500 };
		my->resolve.src_size = put_address(&my->resolve.src_addr, host, 0);
		my->resolve.dst_size = put_address(&my->resolve.dst_addr, host, port);
		break;
	case CMD(CONNECT):
		my->connect = (struct rdma_ucm_connect) { .conn_param = param, .id = id.number };
		break;
	case CMD(ACCEPT):
		my->accept = (struct rdma_ucm_accept) { below(32), param, id.number, 0, {} };
		break;
	case CMD(SET_OPTION):
		put_option(id.number);
		break;
	case CMD(JOIN_IP_MCAST):
		my->join_ip = (struct rdma_ucm_join_ip_mcast) { response, 1, {}, id.number };
		put_group(&my->join_ip.addr);
		break;
	case CMD(JOIN_MCAST):
		my->join = (struct rdma_ucm_join_mcast) { response, 1, id.number, 0, below(2), {} };
		my->join.addr_size = put_group(&my->join.addr);
		break;
	case CMD(MIGRATE_ID):
		my->query = (struct rdma_ucm_query) { response, id.number, files[id.file] };
		break;
	case CMD(DESTROY_ID):
	case CMD(LEAVE_MCAST):
	case CMD(GET_EVENT):
	case CMD(QUERY_ROUTE):
	case CMD(QUERY):
	case CMD(INIT_QP_ATTR):
		my->query = (struct rdma_ucm_query) { response, id.number, below(5) };
		break;
	default:
		/* A timeout, a backlog, a length of data or an event; and the kind to be written. */
		my->words[0] = id.number;
		my->words[1] = cmd == CMD(RESOLVE_ROUTE) ? 500 : below(7);
		my->words[2] = USER + below(2);
	}
}

static bool send_command(int file, int cmd)
{
	size_t size = sizeof(my->header) + sizeof(my->words);
	bool worked;

	my->header = (struct rdma_ucm_cmd_hdr) { cmd, sizeof(my->words), sizeof(my->room) };
	if (!below(12))
		((char *)my)[sizeof(__u32) + below(below(2) ? 28 : size - sizeof(__u32))] = below(256);
	if (!below(64))
		my->header.out = below(sizeof(my->room));
	worked = write(files[file], my, below(64) ? size : below(size)) > 0;
	totals->calls++;
	if (worked)
		totals->worked[cmd]++;
	else
		totals->errnos[errno % 256]++;
	return worked;
}

static bool call(int cmd, struct handle id)
{
	fill(cmd, id);
	return send_command(id.file, cmd);
}

static void keep(struct handle id)
{
	call(CMD(DESTROY_ID), atomic_exchange(&ids[below(IDS)], id));
}

static void create(void)
{
	struct handle id = { below(FILES), 0 };

	if (!call(CMD(CREATE_ID), id))
		return;
	id.number = my->number;
	if (below(3))
		call(below(2) ? CMD(RESOLVE_ADDR) : CMD(RESOLVE_IP), id);
	else if (call(below(2) ? CMD(BIND) : CMD(BIND_IP), id) && below(4))
		call(CMD(LISTEN), id);
	keep(id);
}

/* The last file blocks. */
static void answer_event(void)
{
	struct handle id = { below(32) ? below(FILES - 1) : FILES - 1, 0 };

	my->event.event = ADDR_ERROR;
	if (!call(CMD(GET_EVENT), id))
		return;
	totals->events[my->event.event % COUNT(totals->events)]++;
	id.number = my->event.id;
	switch (my->event.event) {
	case ADDR_RESOLVED:
		call(below(8) ? CMD(RESOLVE_ROUTE) : CMD(SET_OPTION), id);
		break;
	case ROUTE_RESOLVED:
		call(CMD(CONNECT), id);
		break;
	case CONNECT_REQUEST:
		call(below(8) ? CMD(ACCEPT) : CMD(REJECT), id);
		keep(id);
		break;
	case CONNECT_RESPONSE:
		fill(CMD(ACCEPT), id);
		my->accept.conn_param.valid = 0;
		send_command(id.file, CMD(ACCEPT));
		break;
	case ESTABLISHED:
	case DISCONNECTED:
		call(below(2) ? CMD(DISCONNECT) : CMD(SET_OPTION), id);
		break;
	}
}

static void do_anything(void)
{
	int index = below(IDS), cmd = 1 + below(COMMANDS - 1), to = below(FILES);
	struct handle id = ids[index];

	if (cmd == CMD(GET_EVENT)) {
		answer_event();
	} else if (cmd == CMD(LEAVE_MCAST)) {
		call(cmd, groups[below(GROUPS)]);
	} else if (cmd == CMD(MIGRATE_ID)) {
		fill(cmd, id);
		if (send_command(to, cmd))
			ids[index] = (struct handle) { to, id.number };
	} else if (call(cmd, id) && (cmd == CMD(JOIN_MCAST) || cmd == CMD(JOIN_IP_MCAST))) {
		groups[below(GROUPS)] = (struct handle) { id.file, my->number };
	}
}

static void *work(void *seed)
{
	memcpy(state, &seed, sizeof(state));
	my = mmap(ARENAS + 2 * PAGE * ((long)seed % THREADS), PAGE, PROT_READ | PROT_WRITE,
		  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	for (;;) {
		int choice = below(16);

		if (choice < 1)
			create();
		else if (choice < 9)
			answer_event();
		else
			do_anything();
		/* The managers' workers need the CPU too, or no connection would get far. */
		if (!below(8))
			usleep(1000);
	}
	return NULL;
}

static void interrupt(int number)
{
	(void)number;
}

static void run_until_killed(long seed)
{
	pthread_t threads[THREADS];

	if (setgid(NOBODY) || setuid(NOBODY))
		err(1, "cannot drop the privileges");
	sigaction(SIGUSR1, &(struct sigaction) { .sa_handler = interrupt }, NULL);
	for (int i = 0; i < FILES; i++) {
		files[i] = open("/dev/infiniband/rdma_cm", O_RDWR | (i < FILES - 1) * O_NONBLOCK);
		if (files[i] < 0)
			err(1, "cannot open the node");
	}
	for (long i = 0; i < THREADS; i++)
		if (pthread_create(&threads[i], NULL, work, (void *)(seed * THREADS + i)))
			errx(1, "cannot start a thread");
	for (unsigned int i = 0;; i++) {
		usleep(10000);
		pthread_kill(threads[i % THREADS], SIGUSR1);
	}
}

static void show(atomic_ulong *counts, int length)
{
	for (int i = 0; i < length; i++)
		if (counts[i])
			printf("%d:%lu ", i, counts[i]);
	puts("");
}

int main(int argc, char **argv)
{
	long calls, rounds;

	while (hosts + 4 < argc && hosts < 7 && inet_aton(argv[hosts + 4], &ips[hosts]))
		hosts++;
	if (!hosts || hosts + 4 != argc)
		errx(2, "usage: scramble SEED CALLS REPLUG IP...");
	calls = atol(argv[2]);
	rounds = 3 + calls / 10000;
	totals = mmap(NULL, sizeof(*totals), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	for (int round = 0; round < rounds; round++) {
		unsigned long goal = totals->calls + calls / rounds + 1;
		pid_t child = fork();

		if (!child)
			run_until_killed(atol(argv[1]) * rounds + round);
		while (totals->calls < goal) {
			if (waitpid(child, NULL, WNOHANG))
				errx(1, "the worker has ended");
			usleep(10000);
		}
		if (round % 4 == 1 && system(argv[3]))
			errx(1, "cannot replug the devices");
		kill(child, SIGKILL);
		waitpid(child, NULL, 0);
	}

	show(totals->worked, COMMANDS);
	show(totals->errnos, COUNT(totals->errnos));
	show(totals->events, COUNT(totals->events));
	return 0;
}
