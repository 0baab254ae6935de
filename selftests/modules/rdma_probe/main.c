// SPDX-License-Identifier: GPL-2.0
/* The endpoints that commands refer to, and the dispatch of commands. */

#include <linux/delay.h>
#include <linux/module.h>
#include <linux/sched/stat.h>

#include "rdma_probe.h"

struct additions additions;
static DEFINE_XARRAY_ALLOC1(endpoints);
static u32 next_index;

struct endpoint *endpoint_new(void)
{
	struct endpoint *end = kzalloc_obj(*end, GFP_KERNEL | __GFP_NOFAIL);

	WARN_ON(xa_alloc_cyclic(&endpoints, &end->index, end, xa_limit_31b, &next_index,
				GFP_KERNEL | __GFP_NOFAIL) < 0);
	return end;
}

struct endpoint *endpoint_find(u32 index)
{
	return xa_load(&endpoints, index);
}

/* The QP goes last, because iw_cm holds on to it for as long as the id connects. */
void endpoint_destroy(struct endpoint *end)
{
	struct rdma_cm_id *cm = xchg(&end->cm, NULL);

	pest_stop(end);
	release_handler(end);
	if (cm)
		rdma_destroy_id(cm);
	qp_free(end, NULL);
	xa_erase(&endpoints, end->index);
	kfree(end);
}

/* Newest first: on iWARP, destroying a connecting id waits for the passive end to answer. */
static void destroy_all(void)
{
	release_workers();
	while (!xa_empty(&endpoints)) {
		struct endpoint *end, *newest = NULL;
		unsigned long index;

		xa_for_each(&endpoints, index, end)
			newest = end;
		endpoint_destroy(newest);
	}
	next_index = 0;
}

/* In a guest with one CPU, returns once a call has had all its immediate effects. */
static void settle(void)
{
	while (!single_task_running())
		usleep_range(2000, 2500);
}

static const struct command *find_command(const char *name)
{
	static const struct command *const tables[] = {
		cm_commands, establish_commands, qp_commands, worker_commands
	};

	for (int i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct command *command = tables[i]; command->name; command++)
			if (!strcmp(name, command->name))
				return command;
	return NULL;
}

static void name_device(struct seq_buf *result, u32 index)
{
	struct endpoint *end = endpoint_find(index);
	struct rdma_cm_id *cm = end ? READ_ONCE(end->cm) : NULL;
	struct ib_device *device = cm ? cm->device : NULL;

	if (device)
		probe_put_hex(result, "on", device->name, strlen(device->name));
}

/*
 * With "settle=1" the result comes after the events that the call causes, and names the device
 * that the id was "on" before or after.
 */
static int run(const char *name, const struct probe_args *args, struct seq_buf *result)
{
	const struct command *command = find_command(name);
	struct call call = {
		.args = args,
		.end = endpoint_find(probe_number(args, "id", 0)),
		.result = result,
	};
	int ret;

	if (!command)
		return -ENOTTY;
	call.cm = call.end ? READ_ONCE(call.end->cm) : NULL;
	if (command->needs != NEEDS_NOTHING && !call.cm)
		return -EBADF;
	if (command->needs == NEEDS_QP && !call.end->qp)
		return -ENXIO;
	if (!probe_number(args, "settle", 0))
		return command->run(&call);
	name_device(result, probe_number(args, "id", 0));
	ret = command->run(&call);
	settle();
	name_device(result, probe_number(args, "id", 0));
	return ret;
}

DEFINE_PROBE_CHANNEL(channel, run, destroy_all);

static void put_additions(void)
{
	if (additions.establish)
		symbol_put(rdma_establish);
	if (additions.get_read_depths)
		symbol_put(rdma_get_read_depths);
	if (additions.set_qp_init_time)
		symbol_put(rdma_set_qp_init_time);
	if (additions.set_cm_timeout)
		symbol_put(rdma_set_cm_timeout);
	if (additions.set_peer_timeout)
		symbol_put(rdma_set_peer_timeout);
	if (additions.set_freebind)
		symbol_put(rdma_set_freebind);
}

static int __init rdma_probe_init(void)
{
	int ret;

	plain_queue = alloc_workqueue(KBUILD_MODNAME, WQ_PERCPU, 0);
	if (!plain_queue)
		return -ENOMEM;
	ret = ib_register_client(&transition_logger);
	if (ret) {
		destroy_workqueue(plain_queue);
		return ret;
	}
	additions.establish = symbol_get(rdma_establish);
	additions.get_read_depths = symbol_get(rdma_get_read_depths);
	additions.set_qp_init_time = symbol_get(rdma_set_qp_init_time);
	additions.set_cm_timeout = symbol_get(rdma_set_cm_timeout);
	additions.set_peer_timeout = symbol_get(rdma_set_peer_timeout);
	additions.set_freebind = symbol_get(rdma_set_freebind);
	ret = probe_register(&channel);
	if (ret) {
		put_additions();
		ib_unregister_client(&transition_logger);
		destroy_workqueue(plain_queue);
	}
	return ret;
}
module_init(rdma_probe_init);

static void __exit rdma_probe_exit(void)
{
	probe_unregister(&channel);
	put_additions();
	ib_unregister_client(&transition_logger);
	destroy_workqueue(plain_queue);
}
module_exit(rdma_probe_exit);

MODULE_DESCRIPTION("Scriptable consumer of rdma_cm, for tests");
MODULE_LICENSE("GPL");
