// SPDX-License-Identifier: GPL-2.0
/* Paths and QP attributes. A path is the bytes of a struct ib_user_path_rec. */

#include <uapi/rdma/ib_user_sa.h>

#include "apm_probe.h"

#define COPY_COMMON(to, from) do {				\
	typeof(to) a = (to);					\
	typeof(from) b = (from);				\
								\
	memcpy(&a->sgid, &b->sgid, sizeof(a->sgid));		\
	memcpy(&a->dgid, &b->dgid, sizeof(a->dgid));		\
	a->flow_label = b->flow_label;				\
	a->hop_limit = b->hop_limit;				\
	a->traffic_class = b->traffic_class;			\
	a->reversible = b->reversible;				\
	a->pkey = b->pkey;					\
	a->sl = b->sl;						\
	a->mtu = b->mtu;					\
	a->rate = b->rate;					\
	a->packet_life_time = b->packet_life_time;		\
} while (0)

/* Returns NULL if none was given. */
struct sa_path_rec *parse_path(const struct call *call, const char *key, struct sa_path_rec *path)
{
	struct ib_user_path_rec given;

	if (probe_copy(call->args, key, &given, sizeof(given)) != sizeof(given))
		return NULL;
	*path = (struct sa_path_rec) {
		.rec_type = SA_PATH_REC_TYPE_IB,
		.ib = { .dlid = given.dlid, .slid = given.slid },
	};
	COPY_COMMON(path, &given);
	return path;
}

void put_path(struct seq_buf *line, const char *key, struct sa_path_rec *path)
{
	struct ib_user_path_rec shown = {};

	if (!path)
		return;
	shown.dlid = path->ib.dlid;
	shown.slid = path->ib.slid;
	COPY_COMMON(&shown, path);
	probe_put_hex(line, key, &shown, sizeof(shown));
}

static void put_attr(struct seq_buf *line, const struct ib_qp_attr *attr, int mask)
{
	if (mask & IB_QP_PORT)
		PUT(line, attr, port_num);
	if (mask & IB_QP_PKEY_INDEX)
		PUT(line, attr, pkey_index);
	if (mask & IB_QP_AV)
		seq_buf_printf(line, " dlid=%u", attr->ah_attr.ib.dlid);
	if (mask & IB_QP_TIMEOUT)
		PUT(line, attr, timeout);
	if (mask & IB_QP_PATH_MIG_STATE)
		PUT(line, attr, path_mig_state);
	if (mask & IB_QP_ALT_PATH) {
		seq_buf_printf(line, " alt_dlid=%u", attr->alt_ah_attr.ib.dlid);
		PUT(line, attr, alt_port_num);
		PUT(line, attr, alt_pkey_index);
		PUT(line, attr, alt_timeout);
	}
}

/* With "apply=1", changes the QP. What the manager leaves alone is 0x5a bytes. */
static int qp_attr(struct call *call)
{
	struct endpoint *end = call->end;
	struct ib_qp_attr attr;
	int mask = 0, ret;

	memset(&attr, 0x5a, sizeof(attr));
	attr.qp_state = ARG("state", IB_QPS_RTS);
	ret = end->ib ? ib_cm_init_qp_attr(end->ib, &attr, &mask) :
			rdma_init_qp_attr(end->rdma, &attr, &mask);
	if (ret)
		return ret;
	seq_buf_printf(call->result, " mask=%d", mask);
	put_attr(call->result, &attr, mask);
	if (!ARG("apply", 0))
		return 0;
	return end->flow ? ib_modify_qp(flow_qp(end), &attr, mask & ~ARG("omit", 0)) : -ENXIO;
}

static int query_qp(struct call *call)
{
	struct ib_qp_init_attr init_attr;
	struct ib_qp_attr attr;
	int ret = ib_query_qp(flow_qp(call->end), &attr, IB_QP_ATTR_STANDARD_BITS, &init_attr);

	if (ret)
		return ret;
	PUT(call->result, &attr, qp_state);
	put_attr(call->result, &attr, IB_QP_ATTR_STANDARD_BITS);
	return 0;
}

const struct command attr_commands[] = {
	{ "qp_attr", qp_attr, NEEDS_ID },
	{ "query_qp", query_qp, NEEDS_FLOW },
	{}
};
