// SPDX-License-Identifier: GPL-2.0
/* The RDMA devices and ids that commands refer to. */

#include <linux/module.h>

#include "probe.h"

DEFINE_XARRAY_ALLOC1(probe_ids);
static DEFINE_XARRAY(devices);

struct ib_device *probe_device(const struct probe_args *args)
{
	const char *name = probe_string(args, "dev");
	struct ib_device *device;
	unsigned long index;

	xa_for_each(&devices, index, device)
		if (name && !strcmp(dev_name(&device->dev), name))
			return device;
	return NULL;
}

struct probe_id *probe_new_id(void)
{
	static u32 next;
	struct probe_id *id = kzalloc_obj(*id, GFP_KERNEL | __GFP_NOFAIL);

	if (xa_alloc_cyclic(&probe_ids, &id->index, id, xa_limit_31b, &next, GFP_KERNEL) < 0) {
		kfree(id);
		return NULL;
	}
	return id;
}

void probe_free_id(struct probe_id *id)
{
	xa_erase(&probe_ids, id->index);
	kfree(id);
}

/* Indices grow, so the ids that a listener gains meanwhile are still reached. */
static void destroy_ids(struct ib_device *device)
{
	struct probe_id *id;
	unsigned long index;

	probe_race_cleanup();
	xa_for_each(&probe_ids, index, id) {
		if (device && id->cm->device != device)
			continue;
		ib_destroy_cm_id(id->cm);
		probe_free_id(id);
	}
}

static void destroy_all_ids(void)
{
	destroy_ids(NULL);
}

DEFINE_PROBE_CHANNEL(probe_channel, probe_run, destroy_all_ids);

static int probe_add(struct ib_device *device)
{
	return xa_insert(&devices, device->index, device, GFP_KERNEL);
}

static void probe_remove(struct ib_device *device, void *data)
{
	guard(mutex)(&probe_channel.command_lock);
	xa_erase(&devices, device->index);
	destroy_ids(device);
}

static struct ib_client probe_client = {
	.name = KBUILD_MODNAME,
	.add = probe_add,
	.remove = probe_remove,
};

static int __init probe_init(void)
{
	int ret = ib_register_client(&probe_client);

	if (ret)
		return ret;
	ret = probe_register(&probe_channel);
	if (ret)
		ib_unregister_client(&probe_client);
	return ret;
}
module_init(probe_init);

static void __exit probe_exit(void)
{
	probe_unregister(&probe_channel);
	ib_unregister_client(&probe_client);
}
module_exit(probe_exit);

MODULE_DESCRIPTION("Scriptable consumer of ib_cm, for tests");
MODULE_LICENSE("GPL");
