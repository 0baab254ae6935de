// SPDX-License-Identifier: GPL-2.0

#include <linux/sysfs.h>

void rust_rdma_helper_sysfs_attr_init(struct attribute *attr)
{
	sysfs_attr_init(attr);
}

int rust_rdma_helper_sysfs_emit_ulong(char *buf, unsigned long value)
{
	return sysfs_emit(buf, "%lu\n", value);
}
