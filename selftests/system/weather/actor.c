// SPDX-License-Identifier: GPL-2.0
/*
 * An application on librdmacm that takes any number of ids through their lives.
 *
 *	actor FIRST_QP_NUMBER
 *
 * A client's id resolves, connects, establishes and hangs up. A server's accepts, and answers the
 * hang-up. An id is destroyed after that, or at its first error. The input has a command a line:
 *
 *	listen ADDRESS PORT COUNT BACKLOG	for COUNT ids; many take several ports
 *	connect ADDRESS PORT COUNT [SOURCE]
 *	call ADDRESS PORT			connects with one id after another, until "rest"
 *	hold accept|establish|hang_up|answer	ids stop before that step, until "go"
 *	hold destroy				ids that are over stay, until "go"
 *	slow MILLISECONDS			sleeps before each of those steps
 *	qps					later ids have QPs
 *	destroy					destroys all ids but the listeners
 *	tally					prints the counts; those of errors start with "!"
 */

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define MAX_IDS 65536
/* The client's ports would run out, but each can serve one connection to each of the server's. */
#define PER_PORT 10000
/* Less than the largest backlog. */
#define MAX_CONNECTING 1000
#define RESOLVE_MS 30000
/* Calls are paced in turns of a second. Those that a starved machine misses do not count. */
#define TURNS_BETWEEN_CALLS 3
/* A call that takes more has been held up for longer than a lost message costs the C stack. */
#define TURNS_FOR_A_CALL 5

#define MUST(call) do { if (call) err(1, "%s", #call); } while (0)

enum step { WAIT, ACCEPT, ESTABLISH, HANG_UP, ANSWER, DESTROY, STEPS };

static const char *const step_names[STEPS] = {
	"", "accept", "establish", "hang_up", "answer", "destroy"
};

struct end {
	struct rdma_cm_id *id;
	enum step next;
	bool active, connecting, over;
};

struct target {
	char address[64], source[64];
	int port, count, made;
};

static struct rdma_event_channel *channel;
static struct end ends[MAX_IDS], *doomed[MAX_IDS], *call;
static int made, released, condemned, destroyed, connecting, unfinished, slow_ms, turns;
static struct target batch, callee;
static bool held[STEPS], with_qps;
static unsigned int qp_number;

static struct {
	char name[48];
	int count;
} counts[64];

static void count(const char *name)
{
	size_t i = 0;

	while (counts[i].count && strcmp(counts[i].name, name))
		MUST(++i == sizeof(counts) / sizeof(*counts));
	snprintf(counts[i].name, sizeof(counts[i].name), "%s", name);
	counts[i].count++;
}

static void tally(void)
{
	printf("open=%d", unfinished + batch.count - batch.made);
	for (int i = 0; counts[i].count; i++)
		printf(" %s=%d", counts[i].name, counts[i].count);
	putchar('\n');
}

static struct sockaddr *parse(const char *ip, int port, struct sockaddr_storage *address)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST }, *found;
	char service[12];

	snprintf(service, sizeof(service), "%d", port);
	MUST(getaddrinfo(ip, service, &hints, &found));
	memcpy(address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return (struct sockaddr *)address;
}

static struct end *begin(struct rdma_cm_id *id, bool active)
{
	MUST(made == MAX_IDS);
	ends[made] = (struct end){ .id = id, .active = active, .connecting = active };
	id->context = &ends[made];
	connecting += active;
	unfinished++;
	return &ends[made++];
}

static void stop_connecting(struct end *end)
{
	connecting -= end->connecting;
	end->connecting = false;
}

static void finish(struct end *end, const char *how)
{
	count(how);
	stop_connecting(end);
	end->next = WAIT;
	end->over = true;
	unfinished--;
	doomed[condemned++] = end;
}

static void fail(struct end *end, const char *what, int status)
{
	char how[48];

	snprintf(how, sizeof(how), "!%s:%d", what, status);
	finish(end, how);
}

static void destroy_next(void)
{
	struct rdma_cm_id *id = doomed[destroyed++]->id;

	if (id->qp)
		rdma_destroy_qp(id);
	rdma_destroy_id(id);
}

static struct rdma_conn_param terms(struct rdma_cm_id *id)
{
	static struct ibv_cq *cq;

	if (with_qps) {
		struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1, 0 } };

		if (!cq)
			cq = ibv_create_cq(id->verbs, 1, NULL, NULL, 0);
		attr.send_cq = cq;
		attr.recv_cq = cq;
		MUST(!cq || rdma_create_qp(id, NULL, &attr));
	}
	return (struct rdma_conn_param){ .qp_num = qp_number++ };
}

static struct end *resolve(struct target *to)
{
	struct sockaddr_storage near, far;
	struct rdma_cm_id *id;
	struct end *end;

	MUST(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	end = begin(id, true);
	if (rdma_resolve_addr(id, *to->source ? parse(to->source, 0, &near) : NULL,
			      parse(to->address, to->port + to->made++ / PER_PORT, &far),
			      RESOLVE_MS))
		fail(end, "resolve_addr", errno);
	return end;
}

static void advance(struct end *end, enum step step)
{
	struct rdma_conn_param offer;

	end->next = held[step] ? step : WAIT;
	if (step == WAIT || held[step])
		return;
	if (slow_ms)
		usleep(1000 * slow_ms);
	if (step == ACCEPT) {
		offer = terms(end->id);
		if (rdma_accept(end->id, &offer))
			fail(end, "accept", errno);
	} else if (step == ESTABLISH) {
		if (rdma_establish(end->id)) {
			fail(end, "establish", errno);
			return;
		}
		count("established");
		advance(end, HANG_UP);
	} else if (step == HANG_UP) {
		if (rdma_disconnect(end->id))
			fail(end, "disconnect", errno);
	} else {
		/* The peer's tally shows whether this got through. */
		rdma_disconnect(end->id);
		finish(end, "ok");
	}
}

static void react(struct end *end, enum rdma_cm_event_type type, int status)
{
	struct rdma_conn_param offer;

	if (type == RDMA_CM_EVENT_ADDR_RESOLVED) {
		if (rdma_resolve_route(end->id, RESOLVE_MS))
			fail(end, "resolve_route", errno);
	} else if (type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
		offer = terms(end->id);
		if (rdma_connect(end->id, &offer))
			fail(end, "connect", errno);
	} else if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
		count("requests");
		advance(end, ACCEPT);
	} else if (type == RDMA_CM_EVENT_CONNECT_RESPONSE) {
		count("responses");
		stop_connecting(end);
		advance(end, ESTABLISH);
	} else if (type == RDMA_CM_EVENT_ESTABLISHED) {
		count("established");
		stop_connecting(end);
		advance(end, end->active ? HANG_UP : WAIT);
	} else if (type == RDMA_CM_EVENT_DISCONNECTED && !status) {
		count("disconnected");
		advance(end, ANSWER);
	} else if (type != RDMA_CM_EVENT_TIMEWAIT_EXIT) {
		fail(end, rdma_event_str(type) + strlen("RDMA_CM_EVENT_"), status);
	}
}

static void take_event(void)
{
	struct rdma_cm_event *event, copy;
	struct end *end;

	if (rdma_get_cm_event(channel, &event)) {
		MUST(errno != EAGAIN);
		return;
	}
	copy = *event;
	rdma_ack_cm_event(event);
	end = copy.event == RDMA_CM_EVENT_CONNECT_REQUEST ? begin(copy.id, false) : copy.id->context;
	if (end && !end->over)
		react(end, copy.event, copy.status);
}

static void take_turn(int timer)
{
	uint64_t missed;

	MUST(read(timer, &missed, sizeof(missed)) < 0);
	turns++;
	if (call && !call->over) {
		if (turns > TURNS_FOR_A_CALL)
			finish(call, "!overdue");
	} else if (callee.port && (!call || turns >= TURNS_BETWEEN_CALLS)) {
		call = resolve(&callee);
		turns = 0;
	}
}

static void listen_at(const struct target *at, int backlog)
{
	struct sockaddr_storage address;
	struct rdma_cm_id *id;

	for (int i = 0; i * PER_PORT < at->count; i++) {
		MUST(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
		MUST(rdma_bind_addr(id, parse(at->address, at->port + i, &address)));
		MUST(rdma_listen(id, backlog));
	}
}

static void obey(int timer)
{
	struct itimerspec each_turn = { .it_interval.tv_sec = 1, .it_value.tv_nsec = 1 };
	char line[256], verb[16] = "";
	struct target it = {};

	if (!fgets(line, sizeof(line), stdin))
		exit(0);
	MUST(sscanf(line, "%15s %63s %d %d %63s", verb, it.address, &it.port, &it.count,
		    it.source) < 1);
	if (!strcmp(verb, "listen")) {
		listen_at(&it, atoi(it.source));
	} else if (!strcmp(verb, "connect")) {
		batch = it;
		while (batch.made < batch.count && connecting < MAX_CONNECTING)
			resolve(&batch);
	} else if (!strcmp(verb, "call")) {
		callee = it;
		MUST(timerfd_settime(timer, 0, &each_turn, NULL));
	} else if (!strcmp(verb, "rest")) {
		callee.port = 0;
	} else if (!strcmp(verb, "hold")) {
		for (int step = ACCEPT; step < STEPS; step++)
			held[step] |= !strcmp(it.address, step_names[step]);
	} else if (!strcmp(verb, "go")) {
		memset(held, 0, sizeof(held));
		released = 0;
	} else if (!strcmp(verb, "slow")) {
		slow_ms = atoi(it.address);
	} else if (!strcmp(verb, "qps")) {
		with_qps = true;
	} else if (!strcmp(verb, "destroy")) {
		for (int i = 0; i < made; i++)
			if (!ends[i].over)
				finish(&ends[i], "destroyed");
		while (destroyed < condemned)
			destroy_next();
	} else if (!strcmp(verb, "tally")) {
		tally();
	} else {
		errx(2, "no such command: %s", verb);
	}
}

int main(int argc, char **argv)
{
	struct pollfd files[3] = { { .events = POLLIN }, { .events = POLLIN }, { .events = POLLIN } };
	struct pollfd *input = &files[0], *events = &files[1], *timer = &files[2];

	if (argc != 2)
		errx(2, "usage: actor FIRST_QP_NUMBER");
	qp_number = atoi(argv[1]);
	/* A buffer would hide lines from poll. */
	setbuf(stdin, NULL);
	setlinebuf(stdout);
	channel = rdma_create_event_channel();
	MUST(!channel || fcntl(channel->fd, F_SETFL, O_NONBLOCK));
	events->fd = channel->fd;
	timer->fd = timerfd_create(CLOCK_MONOTONIC, 0);

	for (;;) {
		bool more = batch.made < batch.count && connecting < MAX_CONNECTING;
		bool due = destroyed < condemned && !held[DESTROY];

		MUST(poll(files, 3, more || released < made || due ? 0 : -1) < 0);
		if (timer->revents)
			take_turn(timer->fd);
		if (more)
			resolve(&batch);
		/* Events first: the C rdma_ucm walks the unread ones for each id that it destroys. */
		if (events->revents)
			take_event();
		else if (due)
			destroy_next();
		if (released < made) {
			advance(&ends[released], ends[released].next);
			released++;
		}
		if (input->revents)
			obey(timer->fd);
	}
}
