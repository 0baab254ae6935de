/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The device file of either module: an ioctl gives a command, and a read returns
 * what has happened. lib/iwarp.py is the other end.
 */
#ifndef IWARP_CHANNEL_H
#define IWARP_CHANNEL_H

#include <linux/kfifo.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <rdma/iw_cm.h>

#define MAX_OBJECTS 1024

struct message {
	u32 what;
	u32 object;
	s32 status;
	u32 number;
	u32 cookie;
	u8 option;
	u8 ord;
	u8 ird;
	u8 length;
	struct sockaddr_storage local;
	struct sockaddr_storage remote;
	u8 data[256];
};

/* Defined by the module. Commands may run side by side. */
static int run_command(struct message *command);
static void clean_up(void);

static DEFINE_KFIFO(reports, struct message, 256);
static DEFINE_MUTEX(reports_lock);
static DECLARE_WAIT_QUEUE_HEAD(reports_wait);
static unsigned long channel_in_use;

/* Allocates nothing, so that it works while allocations are made to fail. */
static void report(struct message *message, const void *data, u8 length)
{
	message->length = length;
	if (length)
		memcpy(message->data, data, length);
	guard(mutex)(&reports_lock);
	kfifo_in(&reports, message, 1);
	wake_up(&reports_wait);
}

static long channel_ioctl(struct file *file, unsigned int number, unsigned long from)
{
	struct message command;

	if (copy_from_user(&command, (void __user *)from, sizeof(command)))
		return -EFAULT;
	return command.object < MAX_OBJECTS ? run_command(&command) : -ERANGE;
}

static ssize_t channel_read(struct file *file, char __user *to, size_t len, loff_t *pos)
{
	unsigned int copied;

	guard(mutex)(&reports_lock);
	if (kfifo_is_full(&reports))
		return -EOVERFLOW;
	return kfifo_to_user(&reports, to, len, &copied) ?: copied;
}

static __poll_t channel_poll(struct file *file, poll_table *wait)
{
	poll_wait(file, &reports_wait, wait);
	return kfifo_is_empty(&reports) ? 0 : EPOLLIN;
}

static int channel_open(struct inode *inode, struct file *file)
{
	if (test_and_set_bit(0, &channel_in_use))
		return -EBUSY;
	guard(mutex)(&reports_lock);
	kfifo_reset(&reports);
	return 0;
}

static int channel_release(struct inode *inode, struct file *file)
{
	clean_up();
	clear_bit(0, &channel_in_use);
	return 0;
}

static const struct file_operations channel_fops = {
	.owner = THIS_MODULE,
	.open = channel_open,
	.release = channel_release,
	.read = channel_read,
	.poll = channel_poll,
	.unlocked_ioctl = channel_ioctl,
};

static struct miscdevice channel = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &channel_fops,
};

#endif
