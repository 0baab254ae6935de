// SPDX-License-Identifier: GPL-2.0

#include <linux/cred.h>
#include <linux/pid_namespace.h>
#include <linux/rcupdate.h>
#include <linux/sched.h>
#include <linux/sched/mm.h>

void rust_rdma_helper_current_process_name(char *name, size_t size)
{
	strscpy_pad(name, current->group_leader->comm, min_t(size_t, size, TASK_COMM_LEN));
}

bool rust_rdma_helper_current_is_in_init_pid_ns(void)
{
	return task_is_in_init_pid_ns(current);
}

bool rust_rdma_helper_current_is_in_init_user_ns(void)
{
	return current_user_ns() == &init_user_ns;
}

void rust_rdma_helper_describe_code(char *text, size_t size, const void *code)
{
	snprintf(text, size, "%ps", code);
}

bool rust_rdma_helper_task_is_asleep(pid_t pid)
{
	struct task_struct *task;

	guard(rcu)();
	task = pid_task(find_pid_ns(pid, &init_pid_ns), PIDTYPE_PID);
	/* On PREEMPT_RT, waiting for a spinlock is a state of its own. */
	return task && !task_is_running(task) && !(READ_ONCE(task->__state) & TASK_RTLOCK_WAIT);
}

bool rust_rdma_helper_preemptible(void)
{
	return preemptible();
}

void rust_rdma_helper_wait_for_preempted_tasks(void)
{
	synchronize_rcu_tasks();
}

unsigned int rust_rdma_helper_memalloc_noio_save(void)
{
	return memalloc_noio_save();
}

void rust_rdma_helper_memalloc_noio_restore(unsigned int flags)
{
	memalloc_noio_restore(flags);
}
