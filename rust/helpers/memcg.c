// SPDX-License-Identifier: GPL-2.0
/* The cgroup is a void pointer, which keeps its structure out of the bindings. */

#include <linux/memcontrol.h>
#include <linux/sched/mm.h>

void *rust_rdma_helper_get_current_mem_cgroup(void)
{
	return get_mem_cgroup_from_mm(current->mm);
}

void rust_rdma_helper_mem_cgroup_put(void *memcg)
{
	mem_cgroup_put(memcg);
}

void *rust_rdma_helper_set_active_memcg(void *memcg)
{
	return set_active_memcg(memcg);
}
