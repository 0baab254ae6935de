// SPDX-License-Identifier: GPL-2.0
/*
 * fuzz NODE IP SEED CALLS REPLUG: random commands over both interfaces.
 *
 * Four threads share two files, whose connections loop back at IP. Most commands
 * are sound and answer the last event, so that handles reach every state; the
 * rest have bad lengths, pointers, handles or bytes. Ten times the process is
 * killed, and twice before that the shell command REPLUG removes the device.
 * The seed fixes each thread's choices, though not how the threads interleave.
 *
 * It fails on an undocumented errno. A long run also fails if some command, event
 * or errno never came up.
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
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/ib_user_cm.h>
#include <rdma/ib_user_cm_ioctl.h>

#define CMD(name)	IB_USER_CM_CMD_##name
#define EVENT(name)	IB_UCM_EVENT_##name

enum { THREADS = 4, FILES = 2, HANDLES = 16, SERVICES = 3, ROUNDS = 10, KINDS = 18, PAGE = 4096 };

/* Far from all other memory, so that a damaged pointer cannot hit the program. */
#define BUFFERS		0x10000000UL

/* A thread's memory for the kernel. Unmapped pages lie between them. */
struct buffers {
	char command[PAGE];
	union {
		__u32 id;
		struct ib_ucm_event_resp event;
	} response;
	struct ib_user_path_rec path;
	char data[256], info[256];
};

struct thread {
	struct buffers *at;
	__u64 random;
	/* Calls on a removed device come cheap, so they are not counted. */
	bool removed;
	/* The next command. */
	int file, cmd;
	__u32 id;
};

static struct {
	atomic_ulong calls, done[2][KINDS], events[KINDS], errnos[256];
} *totals;

static int files[FILES];
static atomic_uint handles[FILES][HANDLES];
static struct ib_user_path_rec loop = { .pkey = 0xffff, .mtu = 3, .packet_life_time = 12 };

/* SplitMix64. */
static __u64 below(struct thread *t, __u64 bound)
{
	__u64 z = t->random += 0x9e3779b97f4a7c15;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return (z ^ z >> 31) % bound;
}

static __be64 service(struct thread *t)
{
	return htobe64(0x100 * (1 + below(t, SERVICES)));
}

static __be64 mask(struct thread *t)
{
	return below(t, 2) ? htobe64(~0xffULL) : 0;
}

static __u32 notification(struct thread *t)
{
	return below(t, 4) ? IB_UCM_NOTIFY_COMM_EST : IB_UCM_NOTIFY_PATH_MIG;
}

/* Fills in a sound structure, and gives its size. */
#define BUILD(to, type, ...) \
	(*(struct type *)(to) = (struct type){ __VA_ARGS__ }, sizeof(struct type))
#define IOCTL(type, ...) \
	BUILD(t->at->command, ib_ucm_ioctl_##type, .size = sizeof(struct ib_ucm_ioctl_##type), \
	      __VA_ARGS__)
#define WRITE(type, ...) \
	BUILD(t->at->command + sizeof(struct ib_ucm_cmd_hdr), ib_ucm_##type, __VA_ARGS__)

static size_t build_ioctl(struct thread *t, __u32 id, __u8 len, __u32 qpn)
{
	switch (t->cmd) {
	case CMD(CREATE_ID):
		return IOCTL(create_id, .uid = qpn);
	case CMD(DESTROY_ID):
		return IOCTL(destroy_id, .id = id);
	case CMD(ATTR_ID):
		return IOCTL(attr_id, .id = id);
	case CMD(LISTEN):
		return IOCTL(listen, .id = id, .service_id = service(t), .service_mask = mask(t));
	case CMD(NOTIFY):
		return IOCTL(notify, .id = id, .event = notification(t));
	case CMD(SEND_REQ):
		return IOCTL(req, .id = id, .qpn = qpn, .service_id = service(t), .data_len = len,
			     .qp_type = IB_UCM_QPT_RC, .remote_cm_response_timeout = 17,
			     .local_cm_response_timeout = 17, .max_cm_retries = 1,
			     .primary_path = loop);
	case CMD(SEND_REP):
		return IOCTL(rep, .id = id, .qpn = qpn, .data_len = len);
	case CMD(SEND_RTU) ... CMD(SEND_DREP):
		return IOCTL(data, .id = id, .data_len = len);
	case CMD(SEND_REJ):
	case CMD(SEND_APR):
		return IOCTL(info, .id = id, .status = 10, .data_len = len, .info_len = len);
	case CMD(SEND_MRA):
		return IOCTL(mra, .id = id, .data_len = len);
	case CMD(SEND_LAP):
		return IOCTL(lap, .id = id, .path = loop, .data_len = len);
	case CMD(SEND_SIDR_REQ):
		return IOCTL(sidr_req, .id = id, .timeout_ms = 500, .service_id = service(t),
			     .path = loop, .data_len = len);
	case CMD(SEND_SIDR_REP):
		return IOCTL(sidr_rep, .id = id, .qpn = qpn, .data_len = len, .info_len = len);
	case CMD(EVENT):
		return IOCTL(event, .new_uid = qpn);
	default:
		return IOCTL(qp_attr, .id = id, .qp_state = 1 + below(t, 3));
	}
}

static __u64 pointer(struct thread *t, void *good)
{
	const __u64 bad[] = { 0, 8, (__u64)t->at + 2 * PAGE - 1, 1ULL << 47, -PAGE, -1 };

	return below(t, 32) ? (__u64)good : bad[below(t, sizeof(bad) / sizeof(*bad))];
}

static size_t build_write(struct thread *t, __u32 id, __u8 len, __u32 qpn)
{
	__u64 response = pointer(t, &t->at->response), path = pointer(t, &t->at->path);
	__u64 data = pointer(t, t->at->data), info = pointer(t, t->at->info);

	t->at->path = loop;
	switch (t->cmd) {
	case CMD(CREATE_ID):
		return WRITE(create_id, .uid = qpn, .response = response);
	case CMD(DESTROY_ID):
		return WRITE(destroy_id, .id = id, .response = response);
	case CMD(ATTR_ID):
		return WRITE(attr_id, .id = id, .response = response);
	case CMD(LISTEN):
		return WRITE(listen, .id = id, .service_id = service(t), .service_mask = mask(t));
	case CMD(NOTIFY):
		return WRITE(notify, .id = id, .event = notification(t));
	case CMD(SEND_REQ):
		return WRITE(req, .id = id, .qpn = qpn, .sid = service(t), .data = data, .len = len,
			     .qp_type = IB_UCM_QPT_UC, .remote_cm_response_timeout = 17,
			     .local_cm_response_timeout = 17, .primary_path = path);
	case CMD(SEND_REP):
		return WRITE(rep, .id = id, .uid = qpn, .qpn = qpn, .data = data, .len = len);
	case CMD(SEND_RTU) ... CMD(SEND_DREP):
		return WRITE(private_data, .id = id, .data = data, .len = len);
	case CMD(SEND_REJ):
	case CMD(SEND_APR):
		return WRITE(info, .id = id, .status = 3, .data = data, .data_len = len,
			     .info = info, .info_len = len);
	case CMD(SEND_MRA):
		return WRITE(mra, .id = id, .data = data, .len = len);
	case CMD(SEND_LAP):
		return WRITE(lap, .id = id, .path = path, .data = data, .len = len);
	case CMD(SEND_SIDR_REQ):
		return WRITE(sidr_req, .id = id, .timeout = 500, .sid = service(t), .path = path,
			     .data = data, .len = len);
	case CMD(SEND_SIDR_REP):
		return WRITE(sidr_rep, .id = id, .qpn = qpn, .data = data, .data_len = len,
			     .info = info, .info_len = len);
	case CMD(EVENT):
		return WRITE(event_get, .response = response, .data = data, .info = info,
			     .data_len = below(t, 16) ? 255 : len, .info_len = 255);
	default:
		return WRITE(init_qp_attr, .id = id, .response = response,
			     .qp_state = 1 + below(t, 3));
	}
}

/* Makes the next call. Returns whether it was sent undamaged, and worked. */
static bool call(struct thread *t, bool by_write)
{
	__u8 len = below(t, below(t, 16) ? 73 : 256);
	__u32 qpn = below(t, 1 << 24);
	bool damaged = !below(t, 8);
	char *command = t->at->command;
	size_t size;
	long result;

	memset(command, 0, 1024);
	if (by_write) {
		size = build_write(t, t->id, len, qpn);
		size += BUILD(command, ib_ucm_cmd_hdr, .cmd = t->cmd, .in = size, .out = 192);
	} else {
		size = build_ioctl(t, t->id, len, qpn);
	}
	if (damaged) {
		/* Half of the damage is to the header or the size. */
		command[below(t, below(t, 2) ? 8 : size)] = below(t, 256);
		if (!below(t, 4))
			size = below(t, 2 * size);
	}
	command = (char *)pointer(t, command);
	if (by_write)
		result = write(files[t->file], command, size);
	else
		result = ioctl(files[t->file], IB_UCM_IOCTL_CREATE_ID + t->cmd, command);

	t->removed |= result < 0 && errno == ENODEV;
	totals->calls += !t->removed;
	if (result < 0)
		totals->errnos[errno < 256 ? errno : 255]++;
	else if (result != (by_write ? (long)size : 0))
		errx(1, "command %d returned %ld", t->cmd, result);
	return result >= 0 && !damaged && command == t->at->command;
}

/* What a program would do about an event, give or take. */
static int answer(struct thread *t, __u32 event)
{
	switch (event) {
	case EVENT(REQ_RECEIVED):
		return below(t, 6) ? CMD(SEND_REP) : CMD(SEND_REJ);
	case EVENT(REP_RECEIVED):
		return CMD(SEND_RTU);
	case EVENT(RTU_RECEIVED):
	case EVENT(USER_ESTABLISHED):
		return CMD(SEND_DREQ);
	case EVENT(DREQ_RECEIVED):
		return CMD(SEND_DREP);
	case EVENT(SIDR_REQ_RECEIVED):
		return CMD(SEND_SIDR_REP);
	default:
		return below(t, 2) ? CMD(DESTROY_ID) : CMD(SEND_REQ);
	}
}

/* Chooses what follows a command that worked. Returns false to leave it to chance. */
static bool follow_up(struct thread *t, bool by_write)
{
	static const int uses[] = { CMD(SEND_REQ), CMD(SEND_REQ), CMD(SEND_SIDR_REQ), CMD(LISTEN) };
	const struct ib_ucm_ioctl_create_id *created = (void *)t->at->command;
	const struct ib_ucm_ioctl_event *fetched = (void *)t->at->command;
	__u32 event = by_write ? t->at->response.event.event : fetched->event;

	switch (t->cmd) {
	case CMD(CREATE_ID):
		t->id = by_write ? t->at->response.id : created->id;
		t->cmd = uses[below(t, 4)];
		break;
	case CMD(EVENT):
		if (event >= KINDS)
			errx(1, "event %u", event);
		totals->events[event]++;
		t->id = by_write ? t->at->response.event.id : fetched->id;
		t->cmd = answer(t, event);
		break;
	case CMD(SEND_REP):
		t->cmd = below(t, 2) ? CMD(NOTIFY) : CMD(INIT_QP_ATTR);
		break;
	default:
		return false;
	}
	handles[t->file][below(t, HANDLES)] = t->id;
	return below(t, 8);
}

static void *work(void *argument)
{
	struct thread *t = argument;
	bool chosen = false;

	for (;;) {
		bool by_write = below(t, 2);

		if (!chosen) {
			t->file = below(t, FILES);
			t->cmd = below(t, 3) ? below(t, KINDS + 2) : CMD(EVENT);
			t->cmd = t->cmd < KINDS ? t->cmd : CMD(CREATE_ID);
			/* Now and then it is the other file's. */
			t->id = handles[t->file ^ !below(t, 16)][below(t, HANDLES)];
		}
		if (t->removed)
			usleep(50000);
		chosen = call(t, by_write);
		if (chosen) {
			totals->done[by_write][t->cmd]++;
			chosen = follow_up(t, by_write);
		}
	}
	return NULL;
}

static void interrupted(int number)
{
	(void)number;
}

/* One file blocks, so signals keep the threads going. */
static void run_until_killed(const char *node, __u64 seed)
{
	struct sigaction action = { .sa_handler = interrupted };
	struct thread threads[THREADS] = {};
	pthread_t ids[THREADS];

	sigaction(SIGUSR1, &action, NULL);
	for (int i = 0; i < FILES; i++) {
		files[i] = open(node, O_RDWR | (i ? O_NONBLOCK : 0));
		if (files[i] < 0)
			err(1, "%s", node);
	}
	for (int i = 0; i < THREADS; i++) {
		threads[i].random = seed * THREADS + i;
		threads[i].at = mmap((void *)(BUFFERS + 4 * PAGE * i), 2 * PAGE,
				     PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
		if (threads[i].at == MAP_FAILED || pthread_create(&ids[i], NULL, work, &threads[i]))
			errx(1, "cannot start a thread");
	}
	for (unsigned int i = 0;; i++) {
		usleep(10000);
		pthread_kill(ids[i % THREADS], SIGUSR1);
	}
}

static void wait_for_calls(pid_t child, unsigned long calls)
{
	while (totals->calls < calls) {
		if (waitpid(child, NULL, WNOHANG))
			errx(1, "the worker has ended");
		usleep(10000);
	}
}

static void check_totals(bool long_run)
{
	static const int needed[] = { ENOENT, EINTR, E2BIG, EAGAIN, EFAULT, EBUSY, ENODEV, EINVAL,
				      ENOSPC };
	static const int possible[] = { EPERM, ENOMEM, ENETUNREACH, EISCONN, EHOSTUNREACH };
	static const int events[] = { EVENT(REQ_RECEIVED), EVENT(REP_RECEIVED), EVENT(REJ_RECEIVED),
				      EVENT(DREQ_RECEIVED), EVENT(DREP_RECEIVED),
				      EVENT(SIDR_REQ_RECEIVED), EVENT(SIDR_REP_RECEIVED) };

	if (!totals->errnos[ENODEV] || !totals->events[EVENT(REQ_RECEIVED)])
		errx(1, "no removal was seen, or no request");
	for (size_t i = 0; i < sizeof(needed) / sizeof(*needed); i++)
		if (!atomic_exchange(&totals->errnos[needed[i]], 0) && long_run)
			errx(1, "no call gave %s", strerrorname_np(needed[i]));
	for (size_t i = 0; i < sizeof(possible) / sizeof(*possible); i++)
		totals->errnos[possible[i]] = 0;
	for (int i = 0; i < 256; i++)
		if (totals->errnos[i])
			errx(1, "a call gave errno %d", i);
	if (!long_run)
		return;
	for (size_t i = 0; i < sizeof(events) / sizeof(*events); i++)
		if (!totals->events[events[i]])
			errx(1, "event %d never came", events[i]);
	for (int cmd = 0; cmd < KINDS; cmd++)
		/* There are no alternate paths on RoCE. */
		if (cmd != CMD(SEND_LAP) && cmd != CMD(SEND_APR) &&
		    !(totals->done[0][cmd] + totals->done[1][cmd]))
			errx(1, "command %d never worked", cmd);
}

int main(int argc, char **argv)
{
	unsigned long worked = 0;

	loop.sgid[10] = 0xff;
	loop.sgid[11] = 0xff;
	if (argc != 6 || inet_pton(AF_INET, argv[2], loop.sgid + 12) != 1)
		errx(2, "usage: fuzz NODE IP SEED CALLS REPLUG");
	memcpy(loop.dgid, loop.sgid, sizeof(loop.dgid));
	totals = mmap(NULL, sizeof(*totals), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	for (int round = 0; round < ROUNDS; round++) {
		unsigned long goal = totals->calls + atol(argv[4]) / ROUNDS;
		pid_t child = fork();

		if (!child)
			run_until_killed(argv[1], atol(argv[3]) * ROUNDS + round);
		wait_for_calls(child, goal);
		if (round % 5 == 2 && system(argv[5]))
			errx(1, "cannot replug the device");
		kill(child, SIGKILL);
		waitpid(child, NULL, 0);
	}

	for (int cmd = 0; cmd < KINDS; cmd++)
		worked += totals->done[0][cmd] + totals->done[1][cmd];
	printf("%lu calls, of which %lu worked and %lu fetched events\n", totals->calls, worked,
	       totals->done[0][CMD(EVENT)] + totals->done[1][CMD(EVENT)]);
	check_totals(totals->calls >= 100000);
	return 0;
}
