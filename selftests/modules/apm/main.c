// SPDX-License-Identifier: GPL-2.0
/* The devices and endpoints that commands refer to, and the dispatch of commands. */

#include "apm_probe.h"

static DEFINE_XARRAY_ALLOC1(endpoints);
static DEFINE_XARRAY(devices);

struct ib_device *find_device(const struct call *call)
{
	const char *name = probe_string(call->args, "dev");
	struct ib_device *device;
	unsigned long index;

	xa_for_each(&devices, index, device)
		if (name && !strcmp(dev_name(&device->dev), name))
			return device;
	return NULL;
}

struct endpoint *endpoint_new(void)
{
	struct endpoint *end = kzalloc_obj(*end, GFP_KERNEL | __GFP_NOFAIL);
	static u32 next;

	end->destroy_on = -1;
	WARN_ON(xa_alloc_cyclic(&endpoints, &end->index, end, xa_limit_31b, &next,
				GFP_KERNEL | __GFP_NOFAIL) < 0);
	return end;
}

/* The QP goes first, because its events are passed on to the id. */
void endpoint_destroy(struct endpoint *end)
{
	flow_free(end);
	if (end->ib)
		ib_destroy_cm_id(end->ib);
	if (end->rdma)
		rdma_destroy_id(end->rdma);
	xa_erase(&endpoints, end->index);
	kfree(end->deferred_path);
	kfree(end);
}

/* Returns whether the handler is to have the id destroyed. The endpoint has forgotten it then. */
bool endpoint_report(struct endpoint *end, int event, struct seq_buf *line)
{
	bool doomed = event == READ_ONCE(end->destroy_on);

	if (doomed) {
		end->ib = NULL;
		end->rdma = NULL;
	}
	probe_emit(&channel, line);
	return doomed;
}

int endpoint_notify(struct endpoint *end, enum ib_event_type event)
{
	return end->ib ? ib_cm_notify(end->ib, event) : rdma_notify(end->rdma, event);
}

/* Indices grow, so the ids that a listener gains meanwhile are still reached. */
static void destroy_all(void)
{
	struct endpoint *end;
	unsigned long index;

	xa_for_each(&endpoints, index, end)
		endpoint_destroy(end);
}

static int destroy(struct call *call)
{
	endpoint_destroy(call->end);
	return 0;
}

static int behave(struct call *call)
{
	WRITE_ONCE(call->end->destroy_on, ARG("destroy_on", -1));
	return 0;
}

static int notify(struct call *call)
{
	guard(irqsave)();
	return endpoint_notify(call->end, ARG("event", IB_EVENT_PATH_MIG));
}

static const struct command own_commands[] = {
	{ "destroy", destroy, NEEDS_ID },
	{ "behave", behave, NEEDS_ID },
	{ "notify", notify, NEEDS_ID },
	{}
};

static bool applies(const struct command *command, const struct endpoint *end)
{
	switch (command->needs) {
	case NEEDS_ID:
		return end;
	case NEEDS_IB:
		return end && end->ib;
	case NEEDS_RDMA:
		return end && end->rdma;
	case NEEDS_FLOW:
		return end && end->flow;
	default:
		return true;
	}
}

static int run(const char *name, const struct probe_args *args, struct seq_buf *result)
{
	static const struct command *const tables[] = {
		own_commands, attr_commands, datagram_commands, flow_commands, ib_commands,
		rdma_commands,
	};
	struct call *call __free(kfree) = kzalloc_obj(*call, GFP_KERNEL | __GFP_NOFAIL);

	call->args = args;
	call->result = result;
	call->end = xa_load(&endpoints, ARG("id", 0));
	probe_bytes(args, "data", &call->data);
	probe_bytes(args, "info", &call->info);
	for (int i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct command *command = tables[i]; command->name; command++)
			if (!strcmp(name, command->name) && applies(command, call->end))
				return command->run(call);
	return -ENOTTY;
}

DEFINE_PROBE_CHANNEL(channel, run, destroy_all);

static int add_device(struct ib_device *device)
{
	return xa_insert(&devices, device->index, device, GFP_KERNEL);
}

static void remove_device(struct ib_device *device, void *data)
{
	guard(mutex)(&channel.command_lock);
	xa_erase(&devices, device->index);
	destroy_all();
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = add_device,
	.remove = remove_device,
};

static int __init apm_probe_init(void)
{
	int ret = ib_register_client(&client);

	if (ret)
		return ret;
	ret = probe_register(&channel);
	if (ret)
		ib_unregister_client(&client);
	return ret;
}
module_init(apm_probe_init);

static void __exit apm_probe_exit(void)
{
	probe_unregister(&channel);
	ib_unregister_client(&client);
}
module_exit(apm_probe_exit);

MODULE_DESCRIPTION("Scriptable consumer with two InfiniBand paths, for tests");
MODULE_LICENSE("GPL");
