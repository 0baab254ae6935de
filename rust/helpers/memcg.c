// SPDX-License-Identifier: GPL-2.0
/* The cgroup is a void pointer, which keeps its structure out of the bindings. */

#include <linux/memcontrol.h>
#include <linux/sched/mm.h>

/* Nothing is charged to the root cgroup, so null stands for it. */
void *rust_rdma_helper_get_current_mem_cgroup(void)
{
	struct mem_cgroup *memcg = get_mem_cgroup_from_mm(current->mm);

	if (!mem_cgroup_is_root(memcg))
		return memcg;
	mem_cgroup_put(memcg);
	return NULL;
}

void rust_rdma_helper_mem_cgroup_get(void *memcg)
{
#ifdef CONFIG_MEMCG
	css_get(&((struct mem_cgroup *)memcg)->css);
#endif
}

void rust_rdma_helper_mem_cgroup_put(void *memcg)
{
	mem_cgroup_put(memcg);
}

void *rust_rdma_helper_set_active_memcg(void *memcg)
{
	return set_active_memcg(memcg);
}

void *rust_rdma_helper_active_memcg(void)
{
#ifdef CONFIG_MEMCG
	if (in_task())
		return current->active_memcg;
#endif
	return NULL;
}

bool rust_rdma_helper_current_is_in_mem_cgroup(void *memcg)
{
#ifdef CONFIG_MEMCG
	guard(rcu)();
	return mem_cgroup_from_task(current) == memcg;
#else
	return false;
#endif
}

/* The pages that are left below the nearest limit, or LONG_MAX if no charge would ever wait. */
long rust_rdma_helper_mem_cgroup_room(void *cgroup)
{
	long room = LONG_MAX;
#ifdef CONFIG_MEMCG
	for (struct mem_cgroup *memcg = cgroup; memcg; memcg = parent_mem_cgroup(memcg)) {
		unsigned long limit = READ_ONCE(memcg->memory.max);
		unsigned long high = min(READ_ONCE(memcg->memory.high),
					 READ_ONCE(memcg->swap.high));

		if (min(limit, high) != PAGE_COUNTER_MAX)
			room = min_t(long, room, limit - page_counter_read(&memcg->memory));
	}
#endif
	return room;
}
