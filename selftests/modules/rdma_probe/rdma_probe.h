/* SPDX-License-Identifier: GPL-2.0 */
/*
 * rdma_probe: a consumer of rdma_cm that tests drive through /dev/rdma_probe. It
 * looks up our additions when it is loaded, so it runs on the C module as well.
 */
#ifndef RDMA_PROBE_H
#define RDMA_PROBE_H

#include <rdma/rdma_cm_ext.h>

#include "../probe/core.h"

/* How the handler behaves; the ids of a listener's requests inherit it. */
struct behaviour {
	/* Masks of events: to return 1 from, and to wait in until the bit is cleared. */
	u32 destroy_on, hold_on;
	/* Events in which to flush a work queue that has no rescuer. */
	u32 flush_on;
	/* Accept or connect from the handler, as this QP number. */
	u32 proceed_as;
	/* Report only the type and status of events. */
	bool terse;
};

struct endpoint {
	u32 index;
	/* Whoever clears this destroys the id. */
	struct rdma_cm_id *cm;
	struct behaviour behaviour;
	struct queue_pair *qp;
	struct pest *pest;
	/* Where its datagrams go: the group that it has joined last, or the service. */
	struct rdma_ud_param destination;
};

struct call {
	const struct probe_args *args;
	struct endpoint *end;
	struct rdma_cm_id *cm;
	struct seq_buf *result;
};

#define ARG(key, fallback) probe_number(call->args, key, fallback)

struct command {
	const char *name;
	int (*run)(struct call *call);
	enum { NEEDS_ID, NEEDS_QP, NEEDS_NOTHING } needs;
};

/* main.c */
extern struct probe_channel channel;
extern struct additions {
	typeof(rdma_establish) *establish;
	typeof(rdma_get_read_depths) *get_read_depths;
	typeof(rdma_set_qp_init_time) *set_qp_init_time;
	typeof(rdma_set_cm_timeout) *set_cm_timeout;
	typeof(rdma_set_peer_timeout) *set_peer_timeout;
	typeof(rdma_set_freebind) *set_freebind;
} additions;
struct endpoint *endpoint_new(void);
struct endpoint *endpoint_find(u32 index);
void endpoint_destroy(struct endpoint *end);

/* calls.c */
extern const struct command cm_commands[];

/* establish.c */
extern const struct command establish_commands[];
void pest_stop(struct endpoint *end);

/* events.c */
extern struct mutex configuration;
int handle_event(struct rdma_cm_id *cm, struct rdma_cm_event *event);
void set_behaviour(struct endpoint *end, const struct call *call);
void release_handler(struct endpoint *end);

/* qp.c */
extern const struct command qp_commands[];
extern struct ib_client transition_logger;
void qp_free(struct endpoint *end, struct rdma_cm_id *cm);

/* show.c */
void show_id(struct seq_buf *line, struct rdma_cm_id *cm);
void show_event(struct seq_buf *line, struct rdma_cm_id *cm, struct rdma_cm_event *event);
void show_qp_attr(struct seq_buf *line, const struct ib_qp_attr *attr, int mask);

/* workers.c */
extern const struct command worker_commands[];
extern struct workqueue_struct *plain_queue;
void release_workers(void);

#endif
