// SPDX-License-Identifier: GPL-2.0
/* Calling a function from a real interrupt: a chosen CPU's timer. */

#include "core.h"

static enum hrtimer_restart fire(struct hrtimer *timer)
{
	struct probe_irq *irq = container_of(timer, struct probe_irq, timer);

	irq->in_hardirq = in_hardirq();
	irq->cpu = smp_processor_id();
	irq->result = irq->call(irq->arg);
	complete(&irq->done);
	return HRTIMER_NORESTART;
}

static void start_here(void *arg)
{
	struct probe_irq *irq = arg;

	hrtimer_start(&irq->timer, irq->delay_ns, PROBE_TIMER_MODE);
}

/* @irq must be on the stack. */
void probe_irq_start(struct probe_irq *irq, int cpu)
{
	init_completion(&irq->done);
	hrtimer_setup_on_stack(&irq->timer, fire, CLOCK_MONOTONIC, PROBE_TIMER_MODE);
	WARN_ON(smp_call_function_single(cpu, start_here, irq, true));
}

void probe_irq_wait(struct probe_irq *irq)
{
	wait_for_completion(&irq->done);
	hrtimer_cancel(&irq->timer);
	destroy_hrtimer_on_stack(&irq->timer);
}

/* Handicaps the winner of a race, which keeps the interrupt near its rival. */
u64 probe_next_delay(u64 delay_ns, bool irq_won)
{
	u64 step = delay_ns / 16 + NSEC_PER_USEC;

	return irq_won ? min(delay_ns + step, 100 * NSEC_PER_MSEC) : delay_ns - min(step, delay_ns);
}
