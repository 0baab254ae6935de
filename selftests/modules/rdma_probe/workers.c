// SPDX-License-Identifier: GPL-2.0
/* Keeping every worker of the CPUs' pools busy, as memory reclaim can. */

#include "rdma_probe.h"

/* More than a pool has idle. */
#define HOGS_PER_CPU 256

struct workqueue_struct *plain_queue;
static struct work_struct hogs[2][HOGS_PER_CPU];
static DECLARE_COMPLETION(released);

static void hog(struct work_struct *work)
{
	wait_for_completion(&released);
}

void release_workers(void)
{
	complete_all(&released);
	flush_workqueue(plain_queue);
}

/* The test has to keep the kernel from starting more. */
static int occupy(struct call *call)
{
	if (nr_cpu_ids > ARRAY_SIZE(hogs))
		return -E2BIG;
	release_workers();
	reinit_completion(&released);
	for (int cpu = 0; cpu < nr_cpu_ids; cpu++) {
		for (int i = 0; i < HOGS_PER_CPU; i++) {
			INIT_WORK(&hogs[cpu][i], hog);
			queue_work_on(cpu, plain_queue, &hogs[cpu][i]);
		}
	}
	return 0;
}

/* Fails unless each CPU still had work that no worker had taken. */
static int release(struct call *call)
{
	bool starved = true;

	for (int cpu = 0; cpu < min(nr_cpu_ids, ARRAY_SIZE(hogs)); cpu++)
		starved &= work_pending(&hogs[cpu][HOGS_PER_CPU - 1]);
	complete_all(&released);
	return starved ? 0 : -ESRCH;
}

const struct command worker_commands[] = {
	{ "occupy_workers", occupy, NEEDS_NOTHING },
	{ "release_workers", release, NEEDS_NOTHING },
	{}
};
