// SPDX-License-Identifier: GPL-2.0
/* Only C touches bit fields; see ib_cm.c. */

#include <linux/configfs.h>
#include <rdma/rdma_cm.h>

#include "cma_priv.h"

void rust_rdma_helper_rdma_id_init_handler_mutex(struct rdma_id_private *id)
{
	mutex_init(&id->handler_mutex);
}

u32 rust_rdma_helper_rdma_id_number(const struct rdma_id_private *id)
{
	return READ_ONCE(id->res.id);
}

const char *rust_rdma_helper_rdma_restrack_kern_name(const struct rdma_restrack_entry *res)
{
	return READ_ONCE(res->kern_name);
}

void rust_rdma_helper_rdma_id_lock_handler(struct rdma_id_private *id, unsigned int subclass)
{
	mutex_lock_nested(&id->handler_mutex, subclass);
}

bool rust_rdma_helper_rdma_id_trylock_handler(struct rdma_id_private *id)
{
	return mutex_trylock(&id->handler_mutex);
}

void rust_rdma_helper_rdma_id_unlock_handler(struct rdma_id_private *id)
{
	mutex_unlock(&id->handler_mutex);
}

void rust_rdma_helper_rdma_id_assert_handler_locked(struct rdma_id_private *id)
{
	lockdep_assert_held(&id->handler_mutex);
}

void rust_rdma_helper_configfs_init_subsystem_mutex(struct configfs_subsystem *subsystem)
{
	mutex_init(&subsystem->su_mutex);
}

void rust_rdma_helper_configfs_add_default_group(struct config_group *child,
						 struct config_group *parent)
{
	configfs_add_default_group(child, parent);
}

static DEVICE_STRING_ATTR_RO(abi_version, 0444, __stringify(RDMA_USER_CM_ABI_VERSION));
static struct attribute *rdma_cm_node_attrs[] = { &dev_attr_abi_version.attr.attr, NULL };
ATTRIBUTE_GROUPS(rdma_cm_node);

const void *rust_rdma_helper_rdma_cm_node_groups(void)
{
	return rdma_cm_node_groups;
}
