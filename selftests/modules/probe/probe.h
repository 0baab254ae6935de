/* SPDX-License-Identifier: GPL-2.0 */
/*
 * cm_probe: a consumer of ib_cm that tests drive through /dev/cm_probe. It uses
 * only <rdma/ib_cm.h>, so it runs on the C module as well.
 */
#ifndef CM_PROBE_H
#define CM_PROBE_H

#include <linux/xarray.h>
#include <linux/ctype.h>
#include <rdma/ib_cm.h>

#include "core.h"

/* Tells an alternate path from the primary: the keys from @from on start with a capital. */
static inline void probe_mark_alternate(struct seq_buf *line, size_t from)
{
	for (size_t i = from + 1; i < seq_buf_used(line); i++)
		if (line->buffer[i - 1] == ' ')
			line->buffer[i] = toupper(line->buffer[i]);
}

struct probe_id {
	u32 index;
	struct ib_cm_id *cm;
	/* How the handler behaves; the ids of a listener's requests inherit it. */
	unsigned int hold_ms;
	int return_value;
	u32 return_events;
};

struct probe_call {
	const struct probe_args *args;
	struct probe_id *id;
	struct probe_bytes data, info;
	struct seq_buf *result;
};

/* main.c */
extern struct probe_channel probe_channel;
extern struct xarray probe_ids;
struct ib_device *probe_device(const struct probe_args *args);
struct probe_id *probe_new_id(void);
void probe_free_id(struct probe_id *id);

/* calls.c */
int probe_run(const char *name, const struct probe_args *args, struct seq_buf *result);

/* events.c */
int probe_handler(struct ib_cm_id *cm, const struct ib_cm_event *event);

/* race.c */
int probe_disguise(struct probe_call *call);
int probe_race_prepare(struct probe_call *call);
int probe_race_run(struct probe_call *call);
int probe_race_finish(struct probe_call *call);
void probe_race_cleanup(void);

#endif
