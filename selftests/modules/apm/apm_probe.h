/* SPDX-License-Identifier: GPL-2.0 */
/*
 * apm_probe: a consumer of ib_cm and rdma_cm with two InfiniBand paths and a flow of
 * numbered messages. Tests drive it through /dev/apm_probe. It looks up our
 * additions for each call, so it runs on the C modules as well.
 */
#ifndef APM_PROBE_H
#define APM_PROBE_H

#include <linux/module.h>
#include <rdma/ib_cm_ext.h>
#include <rdma/rdma_cm_ext.h>

#include "../probe/core.h"

/* Has one of the two ids. */
struct endpoint {
	u32 index;
	struct ib_cm_id *ib;
	struct rdma_cm_id *rdma;
	struct flow *flow;
	/* For rdma_cm's handler to propose once the connection is established. */
	struct sa_path_rec *deferred_path;
	/* The event from which the handler returns 1, or -1. A listener's requests inherit it. */
	int destroy_on;
};

struct call {
	const struct probe_args *args;
	struct endpoint *end;
	struct probe_bytes data, info;
	struct seq_buf *result;
};

#define ARG(key, fallback) probe_number(call->args, key, fallback)

#define CALL_ADDITION(name, ...) ({					\
	typeof(name) *function = symbol_get(name);			\
	int result = function ? function(__VA_ARGS__) : -ENOPKG;	\
									\
	if (function)							\
		symbol_put_addr(function);				\
	result;								\
})

struct command {
	const char *name;
	int (*run)(struct call *call);
	enum { NEEDS_NOTHING, NEEDS_ID, NEEDS_IB, NEEDS_RDMA, NEEDS_FLOW } needs;
};

/* main.c */
extern struct probe_channel channel;
struct ib_device *find_device(const struct call *call);
struct endpoint *endpoint_new(void);
void endpoint_destroy(struct endpoint *end);
bool endpoint_report(struct endpoint *end, int event, struct seq_buf *line);
int endpoint_notify(struct endpoint *end, enum ib_event_type event);

/* attr.c */
extern const struct command attr_commands[];
struct sa_path_rec *parse_path(const struct call *call, const char *key, struct sa_path_rec *path);
void put_path(struct seq_buf *line, const char *key, struct sa_path_rec *path);

/* datagram.c */
extern const struct command datagram_commands[];

/* flow.c */
extern const struct command flow_commands[];
struct ib_qp *flow_qp(const struct endpoint *end);
void flow_free(struct endpoint *end);

/* ib.c */
extern const struct command ib_commands[];

/* rdma.c */
extern const struct command rdma_commands[];

#endif
