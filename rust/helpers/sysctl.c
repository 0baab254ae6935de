// SPDX-License-Identifier: GPL-2.0

#include <linux/sysctl.h>
#include <net/net_namespace.h>

void *rust_rdma_helper_register_init_net_sysctl(const char *path, const struct ctl_table *table,
						size_t entries)
{
	return register_net_sysctl_sz(&init_net, path, table, entries);
}

void rust_rdma_helper_unregister_net_sysctl_table(void *header)
{
	unregister_net_sysctl_table(header);
}
