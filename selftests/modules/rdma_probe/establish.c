// SPDX-License-Identifier: GPL-2.0
/* rdma_establish and rdma_notify: from a task, from an interrupt, and against an RTU. */

#include <linux/net.h>

#include "rdma_probe.h"

#define PEST_PERIOD_NS	(2 * NSEC_PER_MSEC)
#define MAX_PACKET	320

/* With "event", the call is rdma_notify. */
static int establish_here(void *arg)
{
	struct call *call = arg;

	if (probe_string(call->args, "event"))
		return rdma_notify(call->cm, ARG("event", 0));
	return additions.establish ? additions.establish(call->cm) : -ENOPKG;
}

static int irq_result(struct call *call, struct probe_irq *irq)
{
	seq_buf_printf(call->result, " in_hardirq=%d cpu=%d", irq->in_hardirq, irq->cpu);
	return irq->result;
}

static int establish(struct call *call)
{
	struct probe_irq irq = { .call = establish_here, .arg = call };

	if (!ARG("irq", 0))
		return establish_here(call);
	probe_irq_start(&irq, ARG("cpu", 0));
	probe_irq_wait(&irq);
	return irq_result(call, &irq);
}

/* Sends the bytes of an argument to the address "to". */
static void send_packet(struct call *call, struct socket *socket, const char *key)
{
	struct sockaddr_storage to;
	u8 bytes[MAX_PACKET];
	struct kvec packet = { bytes, probe_copy(call->args, key, bytes, sizeof(bytes)) };
	struct msghdr message = {
		.msg_name = &to,
		.msg_namelen = probe_copy(call->args, "to", &to, sizeof(to)),
	};

	WARN_ON(kernel_sendmsg(socket, &message, &packet, 1, packet.iov_len) < 0);
}

/*
 * The test's scripted peer lends its "socket". The packet "rival" is sent while the
 * interrupt is due, and "then" as soon as it is over.
 */
static int race(struct call *call)
{
	static u64 delay_ns = NSEC_PER_MSEC;
	struct probe_irq irq = { .call = establish_here, .arg = call, .delay_ns = delay_ns };
	struct socket *socket;
	int ret;

	socket = sockfd_lookup(ARG("socket", 0), &ret);
	if (!socket)
		return ret;
	probe_irq_start(&irq, ARG("cpu", 0));
	send_packet(call, socket, "rival");
	probe_irq_wait(&irq);
	send_packet(call, socket, "then");
	sockfd_put(socket);
	delay_ns = probe_next_delay(delay_ns, !irq.result);
	return irq_result(call, &irq);
}

/* A timer that calls both functions in turn, over and over, whatever the id is doing. */
struct pest {
	struct hrtimer timer;
	struct rdma_cm_id *cm;
	unsigned int calls, succeeded, strange;
};

static enum hrtimer_restart pester_once(struct hrtimer *timer)
{
	struct pest *pest = container_of(timer, struct pest, timer);
	int ret = pest->calls++ % 2 ? rdma_notify(pest->cm, IB_EVENT_COMM_EST) :
				      additions.establish(pest->cm);

	pest->succeeded += !ret;
	pest->strange += !in_hardirq() || (ret && ret != -EISCONN && ret != -EINVAL && ret != -ENODEV);
	hrtimer_forward_now(timer, PEST_PERIOD_NS);
	return HRTIMER_RESTART;
}

static void pester_here(void *arg)
{
	struct pest *pest = arg;

	hrtimer_start(&pest->timer, 0, PROBE_TIMER_MODE);
}

static int pester(struct call *call)
{
	struct pest *pest;

	if (!additions.establish || call->end->pest)
		return -ENOPKG;
	pest = kzalloc_obj(*pest, GFP_KERNEL | __GFP_NOFAIL);
	pest->cm = call->cm;
	hrtimer_setup(&pest->timer, pester_once, CLOCK_MONOTONIC, PROBE_TIMER_MODE);
	call->end->pest = pest;
	return smp_call_function_single(ARG("cpu", 1), pester_here, pest, true);
}

void pest_stop(struct endpoint *end)
{
	if (end->pest)
		hrtimer_cancel(&end->pest->timer);
	kfree(end->pest);
	end->pest = NULL;
}

static int stop_pestering(struct call *call)
{
	struct pest *pest = call->end->pest;

	if (!pest)
		return -ENXIO;
	hrtimer_cancel(&pest->timer);
	PUT(call->result, pest, calls);
	PUT(call->result, pest, succeeded);
	PUT(call->result, pest, strange);
	pest_stop(call->end);
	return 0;
}

const struct command establish_commands[] = {
	{ "establish", establish },
	{ "race", race },
	{ "pester", pester },
	{ "stop_pestering", stop_pestering },
	{}
};
