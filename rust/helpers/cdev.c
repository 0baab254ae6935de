// SPDX-License-Identifier: GPL-2.0

#include <linux/device.h>
#include <linux/fs.h>
#include <linux/poll.h>
#include <rdma/ib.h>

bool rust_rdma_helper_ib_safe_file_access(struct file *file)
{
	return ib_safe_file_access(file);
}

u32 rust_rdma_helper_MKDEV(unsigned int major, unsigned int minor)
{
	return MKDEV(major, minor);
}

unsigned int rust_rdma_helper_epoll_readable(void)
{
	return (__force unsigned int)(EPOLLIN | EPOLLRDNORM);
}

unsigned int rust_rdma_helper_epoll_hung_up(void)
{
	return (__force unsigned int)(EPOLLERR | EPOLLHUP);
}

const char *rust_rdma_helper_class_dev_name(const struct device *dev)
{
	return dev_name(dev);
}
