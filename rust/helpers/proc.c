// SPDX-License-Identifier: GPL-2.0
/* The void pointers are to structures that the kernel crate has bindings of. */

#include <linux/proc_fs.h>

void *rust_rdma_helper_proc_mkdir(const char *path)
{
	return proc_mkdir(path, NULL);
}

void *rust_rdma_helper_proc_create_seq(const char *path, const void *operations)
{
	return proc_create_seq(path, 0444, NULL, operations);
}

void rust_rdma_helper_proc_remove(void *entry)
{
	proc_remove(entry);
}
