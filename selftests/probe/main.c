// SPDX-License-Identifier: GPL-2.0
/* The device file, and the RDMA devices and ids that commands refer to. */

#include <linux/kfifo.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/poll.h>

#include "probe.h"

DEFINE_XARRAY_ALLOC1(probe_ids);
static DEFINE_XARRAY(devices);

/* Serialises commands with each other and with device removal. */
static DEFINE_MUTEX(command_lock);
static unsigned long in_use;

static DECLARE_KFIFO_PTR(output, char);
static DEFINE_MUTEX(output_lock);
static DECLARE_WAIT_QUEUE_HEAD(output_wait);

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
	struct probe_id *id = kzalloc_obj(*id);

	if (id && xa_alloc_cyclic(&probe_ids, &id->index, id, xa_limit_31b, &next,
				  GFP_KERNEL) < 0) {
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

void probe_emit(struct seq_buf *line)
{
	seq_buf_putc(line, '\n');
	guard(mutex)(&output_lock);
	if (!WARN_ON(seq_buf_has_overflowed(line) || kfifo_avail(&output) < line->len))
		kfifo_in(&output, line->buffer, line->len);
	wake_up(&output_wait);
}

static ssize_t probe_write(struct file *file, const char __user *from, size_t len, loff_t *pos)
{
	struct probe_call *call __free(kfree) = kzalloc_obj(*call);
	char *line __free(kfree) = kmalloc(PROBE_LINE_SIZE, GFP_KERNEL);
	char *text __free(kfree) = memdup_user_nul(from, min(len, PAGE_SIZE));
	char *rest = text, *name;
	int ret;

	if (IS_ERR(text))
		return PTR_ERR(text);
	if (!call || !line)
		return -ENOMEM;
	name = strsep(&rest, " ");
	ret = probe_parse(rest, &call->args);
	if (ret)
		return ret;

	seq_buf_init(&call->result, line, PROBE_LINE_SIZE);
	seq_buf_puts(&call->result, "result");
	scoped_guard(mutex, &command_lock)
		ret = probe_run(name, call);
	seq_buf_printf(&call->result, " ret=%d", ret);
	probe_emit(&call->result);
	return len;
}

static ssize_t probe_read(struct file *file, char __user *to, size_t len, loff_t *pos)
{
	unsigned int copied;

	guard(mutex)(&output_lock);
	return kfifo_to_user(&output, to, len, &copied) ?: copied;
}

static __poll_t probe_poll(struct file *file, poll_table *wait)
{
	poll_wait(file, &output_wait, wait);
	return kfifo_is_empty(&output) ? 0 : EPOLLIN;
}

static int probe_open(struct inode *inode, struct file *file)
{
	if (test_and_set_bit(0, &in_use))
		return -EBUSY;
	kfifo_reset(&output);
	return 0;
}

static int probe_release(struct inode *inode, struct file *file)
{
	guard(mutex)(&command_lock);
	destroy_ids(NULL);
	clear_bit(0, &in_use);
	return 0;
}

static const struct file_operations probe_fops = {
	.owner = THIS_MODULE,
	.open = probe_open,
	.release = probe_release,
	.read = probe_read,
	.write = probe_write,
	.poll = probe_poll,
};

static struct miscdevice probe_misc = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &probe_fops,
};

static int probe_add(struct ib_device *device)
{
	return xa_insert(&devices, device->index, device, GFP_KERNEL);
}

static void probe_remove(struct ib_device *device, void *data)
{
	guard(mutex)(&command_lock);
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
	int ret = kfifo_alloc(&output, SZ_2M, GFP_KERNEL);

	if (ret)
		return ret;
	ret = ib_register_client(&probe_client);
	if (ret)
		goto free;
	ret = misc_register(&probe_misc);
	if (!ret)
		return 0;
	ib_unregister_client(&probe_client);
free:
	kfifo_free(&output);
	return ret;
}
module_init(probe_init);

static void __exit probe_exit(void)
{
	misc_deregister(&probe_misc);
	ib_unregister_client(&probe_client);
	kfifo_free(&output);
}
module_exit(probe_exit);

MODULE_DESCRIPTION("Scriptable consumer of ib_cm, for tests");
MODULE_LICENSE("GPL");
