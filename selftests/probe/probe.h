/* SPDX-License-Identifier: GPL-2.0 */
/*
 * cm_probe: a consumer of ib_cm that tests drive through /dev/cm_probe. It uses
 * only <rdma/ib_cm.h>, so it runs on the C module as well.
 *
 * A write is one command, "name key=value ...". A read returns lines of the same
 * form: "result" for each command, and "event" for each call of a handler.
 */
#ifndef CM_PROBE_H
#define CM_PROBE_H

#include <linux/seq_buf.h>
#include <linux/xarray.h>
#include <rdma/ib_cm.h>

#define PROBE_MAX_ARGS	40
#define PROBE_LINE_SIZE	1536

struct probe_args {
	int count;
	const char *key[PROBE_MAX_ARGS];
	const char *value[PROBE_MAX_ARGS];
};

/* Bytes from a command, as the pointer and length that ib_cm takes. */
struct probe_bytes {
	u8 buf[U8_MAX];
	void *data;
	u8 len;
};

struct probe_id {
	u32 index;
	struct ib_cm_id *cm;
	/* How the handler behaves; the ids of a listener's requests inherit it. */
	unsigned int hold_ms;
	int return_value;
	u32 return_events;
};

struct probe_call {
	struct probe_args args;
	struct probe_id *id;
	struct probe_bytes data, info;
	struct seq_buf result;
};

/* main.c */
extern struct xarray probe_ids;
struct ib_device *probe_device(const struct probe_args *args);
struct probe_id *probe_new_id(void);
void probe_free_id(struct probe_id *id);
void probe_emit(struct seq_buf *line);

/* args.c */
int probe_parse(char *text, struct probe_args *args);
const char *probe_string(const struct probe_args *args, const char *key);
u64 probe_number(const struct probe_args *args, const char *key, u64 fallback);
void probe_bytes(const struct probe_args *args, const char *key, struct probe_bytes *bytes);
bool probe_path(const struct probe_args *args, const char *dgid_key, struct sa_path_rec *path);
void probe_put_hex(struct seq_buf *line, const char *key, const void *data, size_t len);

/* calls.c */
int probe_run(const char *name, struct probe_call *call);

/* events.c */
int probe_handler(struct ib_cm_id *cm, const struct ib_cm_event *event);

/* irq.c */
struct probe_notify {
	struct hrtimer timer;
	struct completion done;
	struct ib_cm_id *cm;
	enum ib_event_type event;
	u64 delay_ns;
	int result;
	int cpu;
	bool in_hardirq;
};

void probe_notify_start(struct probe_notify *notify, int cpu);
void probe_notify_wait(struct probe_notify *notify);

/* race.c */
int probe_race_prepare(struct probe_call *call);
int probe_race_run(struct probe_call *call);
int probe_race_finish(struct probe_call *call);
void probe_race_cleanup(void);

#endif
