// SPDX-License-Identifier: GPL-2.0
/* Calling ib_cm_notify from a real interrupt: a chosen CPU's timer. */

#include "probe.h"

static enum hrtimer_restart fire(struct hrtimer *timer)
{
	struct probe_notify *notify = container_of(timer, struct probe_notify, timer);

	notify->in_hardirq = in_hardirq();
	notify->cpu = smp_processor_id();
	notify->result = ib_cm_notify(notify->cm, notify->event);
	complete(&notify->done);
	return HRTIMER_NORESTART;
}

static void start_here(void *arg)
{
	struct probe_notify *notify = arg;

	hrtimer_start(&notify->timer, notify->delay_ns, HRTIMER_MODE_REL_PINNED);
}

/* @notify must be on the stack. */
void probe_notify_start(struct probe_notify *notify, int cpu)
{
	init_completion(&notify->done);
	hrtimer_setup_on_stack(&notify->timer, fire, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED);
	WARN_ON(smp_call_function_single(cpu, start_here, notify, true));
}

void probe_notify_wait(struct probe_notify *notify)
{
	wait_for_completion(&notify->done);
	hrtimer_cancel(&notify->timer);
	destroy_hrtimer_on_stack(&notify->timer);
}
