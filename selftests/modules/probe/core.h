/* SPDX-License-Identifier: GPL-2.0 */
/*
 * probe_core: what the scriptable consumers share. It uses no RDMA module.
 *
 * Each consumer has a device file. A write is one command, "name key=value ...".
 * A read returns lines of the same form: "result" for each command, and others,
 * such as "event" for each call of a handler.
 */
#ifndef PROBE_CORE_H
#define PROBE_CORE_H

#include <linux/hrtimer.h>
#include <linux/kfifo.h>
#include <linux/miscdevice.h>
#include <linux/seq_buf.h>
#include <rdma/ib_sa.h>

#define PROBE_MAX_ARGS	40
#define PROBE_LINE_SIZE	2048

/* args.c */
struct probe_args {
	int count;
	const char *key[PROBE_MAX_ARGS];
	const char *value[PROBE_MAX_ARGS];
};

/* Bytes from a command, as the pointer and length that the managers take. */
struct probe_bytes {
	u8 buf[U8_MAX];
	void *data;
	u8 len;
};

int probe_parse(char *text, struct probe_args *args);
const char *probe_string(const struct probe_args *args, const char *key);
u64 probe_number(const struct probe_args *args, const char *key, u64 fallback);
size_t probe_copy(const struct probe_args *args, const char *key, void *to, size_t max);
void probe_bytes(const struct probe_args *args, const char *key, struct probe_bytes *bytes);
bool probe_path(const struct probe_args *args, const char *dgid_key, struct sa_path_rec *path);
void probe_put_hex(struct seq_buf *line, const char *key, const void *data, size_t len);
void probe_put_path(struct seq_buf *line, const struct sa_path_rec *path);

#define PUT(line, from, field) seq_buf_printf(line, " " #field "=%u", (from)->field)

/* channel.c */
struct probe_channel {
	struct module *owner;
	/* Both are called under @command_lock. */
	int (*run)(const char *name, const struct probe_args *args, struct seq_buf *result);
	void (*closed)(void);
	struct mutex command_lock;

	struct miscdevice misc;
	unsigned long in_use;
	DECLARE_KFIFO_PTR(output, char);
	struct mutex output_lock;
	wait_queue_head_t output_wait;
};

#define DEFINE_PROBE_CHANNEL(channel, run_fn, closed_fn)			\
	struct probe_channel channel = {					\
		.owner = THIS_MODULE,						\
		.run = run_fn,							\
		.closed = closed_fn,						\
		.command_lock = __MUTEX_INITIALIZER((channel).command_lock),	\
		.misc.name = KBUILD_MODNAME,					\
	}

int probe_register(struct probe_channel *channel);
void probe_unregister(struct probe_channel *channel);
void probe_emit(struct probe_channel *channel, struct seq_buf *line);

/* irq.c */
struct probe_irq {
	int (*call)(void *arg);
	void *arg;
	u64 delay_ns;

	int result;
	int cpu;
	bool in_hardirq;

	struct hrtimer timer;
	struct completion done;
};

/* PREEMPT_RT runs a timer in a thread unless it is marked. Elsewhere the mark upsets lockdep. */
#define PROBE_TIMER_MODE \
	(IS_ENABLED(CONFIG_PREEMPT_RT) ? HRTIMER_MODE_REL_PINNED_HARD : HRTIMER_MODE_REL_PINNED)

void probe_irq_start(struct probe_irq *irq, int cpu);
void probe_irq_wait(struct probe_irq *irq);
u64 probe_next_delay(u64 delay_ns, bool irq_won);

#endif
