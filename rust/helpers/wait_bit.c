// SPDX-License-Identifier: GPL-2.0

#include <linux/wait_bit.h>

static bool any_and_any(u32 word, u32 first, u32 second)
{
	return (word & first) && (word & second);
}

/*
 * Waits until the word has no bit of one of the two masks. On PREEMPT_RT an interrupt
 * cannot wake a wait queue, so there the word is looked at every tick as well.
 */
void rust_rdma_helper_wait_var_until_clear(u32 *word, u32 first, u32 second)
{
	long nap = IS_ENABLED(CONFIG_PREEMPT_RT) ? 1 : MAX_SCHEDULE_TIMEOUT;

	while (!wait_var_event_timeout(word, !any_and_any(READ_ONCE(*word), first, second), nap))
		;
}
