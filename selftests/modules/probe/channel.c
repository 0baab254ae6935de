// SPDX-License-Identifier: GPL-2.0
/* A consumer's device file, which one test at a time may have open. */

#include <linux/module.h>
#include <linux/poll.h>

#include "core.h"

static struct probe_channel *channel_of(struct file *file)
{
	return container_of(file->private_data, struct probe_channel, misc);
}

/* May sleep. */
void probe_emit(struct probe_channel *channel, struct seq_buf *line)
{
	seq_buf_putc(line, '\n');
	guard(mutex)(&channel->output_lock);
	if (!WARN_ON(seq_buf_has_overflowed(line) || kfifo_avail(&channel->output) < line->len))
		kfifo_in(&channel->output, line->buffer, line->len);
	wake_up(&channel->output_wait);
}

static ssize_t channel_write(struct file *file, const char __user *from, size_t len, loff_t *pos)
{
	struct probe_args *args __free(kfree) = kzalloc_obj(*args);
	char *line __free(kfree) = kmalloc(PROBE_LINE_SIZE, GFP_KERNEL);
	char *text __free(kfree) = memdup_user_nul(from, min(len, PAGE_SIZE));
	struct probe_channel *channel = channel_of(file);
	char *rest = text, *name;
	struct seq_buf result;
	int ret;

	if (IS_ERR(text))
		return PTR_ERR(text);
	if (!args || !line)
		return -ENOMEM;
	name = strsep(&rest, " ");
	ret = probe_parse(rest, args);
	if (ret)
		return ret;

	seq_buf_init(&result, line, PROBE_LINE_SIZE);
	seq_buf_puts(&result, "result");
	scoped_guard(mutex, &channel->command_lock)
		ret = channel->run(name, args, &result);
	seq_buf_printf(&result, " ret=%d", ret);
	probe_emit(channel, &result);
	return len;
}

static ssize_t channel_read(struct file *file, char __user *to, size_t len, loff_t *pos)
{
	struct probe_channel *channel = channel_of(file);
	unsigned int copied;

	guard(mutex)(&channel->output_lock);
	return kfifo_to_user(&channel->output, to, len, &copied) ?: copied;
}

static __poll_t channel_poll(struct file *file, poll_table *wait)
{
	struct probe_channel *channel = channel_of(file);

	poll_wait(file, &channel->output_wait, wait);
	return kfifo_is_empty(&channel->output) ? 0 : EPOLLIN;
}

static int channel_open(struct inode *inode, struct file *file)
{
	struct probe_channel *channel = channel_of(file);

	if (!try_module_get(channel->owner))
		return -ENODEV;
	if (test_and_set_bit(0, &channel->in_use)) {
		module_put(channel->owner);
		return -EBUSY;
	}
	kfifo_reset(&channel->output);
	return 0;
}

static int channel_release(struct inode *inode, struct file *file)
{
	struct probe_channel *channel = channel_of(file);

	scoped_guard(mutex, &channel->command_lock)
		channel->closed();
	clear_bit(0, &channel->in_use);
	module_put(channel->owner);
	return 0;
}

static const struct file_operations channel_fops = {
	.owner = THIS_MODULE,
	.open = channel_open,
	.release = channel_release,
	.read = channel_read,
	.write = channel_write,
	.poll = channel_poll,
};

int probe_register(struct probe_channel *channel)
{
	int ret = kfifo_alloc(&channel->output, SZ_2M, GFP_KERNEL);

	if (ret)
		return ret;
	mutex_init(&channel->output_lock);
	init_waitqueue_head(&channel->output_wait);
	channel->misc.minor = MISC_DYNAMIC_MINOR;
	channel->misc.fops = &channel_fops;
	ret = misc_register(&channel->misc);
	if (ret)
		kfifo_free(&channel->output);
	return ret;
}

void probe_unregister(struct probe_channel *channel)
{
	misc_deregister(&channel->misc);
	kfifo_free(&channel->output);
}
