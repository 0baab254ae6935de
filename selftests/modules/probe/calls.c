// SPDX-License-Identifier: GPL-2.0
/* The commands: one for each function of <rdma/ib_cm.h>. */

#include <rdma/ib_cache.h>

#include "probe.h"

#define ARG(key, fallback) probe_number(call->args, key, fallback)

#define OFFER									\
	.qp_num = ARG("qpn", 0x100 + call->id->index),				\
	.starting_psn = ARG("psn", 0),						\
	.responder_resources = ARG("responder_resources", 0),			\
	.initiator_depth = ARG("initiator_depth", 0),				\
	.flow_control = ARG("flow_control", 0),					\
	.rnr_retry_count = ARG("rnr_retry_count", 0),				\
	.srq = ARG("srq", 0),							\
	.ece = { ARG("vendor_id", 0), ARG("attr_mod", 0) },			\
	.private_data = call->data.data,					\
	.private_data_len = call->data.len

/* Differs from probe_handler only in its address. */
static noinline int other_handler(struct ib_cm_id *cm, const struct ib_cm_event *event)
{
	return -EPROTO;
}

static int create(struct probe_call *call)
{
	struct ib_device *device = probe_device(call->args);
	struct ib_cm_id *cm;
	struct probe_id *id;

	if (!device)
		return -ENXIO;
	id = probe_new_id();
	if (!id)
		return -ENOSPC;
	if (probe_string(call->args, "shared"))
		cm = ib_cm_insert_listen(device, ARG("other", 0) ? other_handler : probe_handler,
					 cpu_to_be64(ARG("shared", 0)));
	else
		cm = ib_create_cm_id(device, probe_handler, id);
	if (IS_ERR(cm)) {
		probe_free_id(id);
		return PTR_ERR(cm);
	}
	id->cm = cm;
	seq_buf_printf(call->result, " id=%u", id->index);
	return 0;
}

static int destroy(struct probe_call *call)
{
	ib_destroy_cm_id(call->id->cm);
	probe_free_id(call->id);
	return 0;
}

static int set(struct probe_call *call)
{
	struct probe_id *id = call->id;

	id->cm->remote_cm_qpn = ARG("cm_qpn", id->cm->remote_cm_qpn);
	id->hold_ms = ARG("hold_ms", id->hold_ms);
	id->return_value = -(int)ARG("errno", -id->return_value);
	id->return_events = ARG("on_events", id->return_events);
	return 0;
}

static int show(struct probe_call *call)
{
	struct ib_cm_id *cm = call->id->cm;

	seq_buf_printf(call->result, " state=%d lap_state=%d service=%llu", cm->state,
		       cm->lap_state, be64_to_cpu(cm->service_id));
	seq_buf_printf(call->result, " local_id=%u remote_id=%u", be32_to_cpu(cm->local_id),
		       be32_to_cpu(cm->remote_id));
	return 0;
}

static int listen(struct probe_call *call)
{
	return ib_cm_listen(call->id->cm, cpu_to_be64(ARG("service", 0)));
}

/* Returns NULL if the GID is not local or "find_source=1" leaves the search to ib_cm. */
static const struct ib_gid_attr *get_source(struct probe_call *call, struct sa_path_rec *path)
{
	const struct ib_gid_attr *attr;

	if (!path || ARG("find_source", 0))
		return NULL;
	attr = rdma_find_gid(call->id->cm->device, &path->sgid,
			     sa_conv_pathrec_to_gid_type(path), NULL);
	return IS_ERR(attr) ? NULL : attr;
}

static int req(struct probe_call *call)
{
	struct sa_path_rec primary, alternate;
	struct ib_cm_req_param param = {
		OFFER,
		.primary_path = probe_path(call->args, "dgid", &primary) ? &primary : NULL,
		.service_id = cpu_to_be64(ARG("service", 0)),
		.qp_type = ARG("qp_type", IB_QPT_RC),
		.remote_cm_response_timeout = ARG("remote_timeout", 20),
		.local_cm_response_timeout = ARG("local_timeout", 20),
		.retry_count = ARG("retry_count", 0),
		.max_cm_retries = ARG("cm_retries", 15),
	};
	int ret;

	if (probe_path(call->args, "alt_dgid", &alternate)) {
		alternate.mtu = ARG("alt_mtu", alternate.mtu);
		probe_copy(call->args, "alt_sgid", &alternate.sgid, sizeof(alternate.sgid));
		if (!sa_path_is_roce(&alternate)) {
			sa_path_set_slid(&alternate, ARG("alt_slid", 0));
			sa_path_set_dlid(&alternate, ARG("alt_dlid", 0));
		}
		param.alternate_path = &alternate;
	}
	param.ppath_sgid_attr = get_source(call, param.primary_path);
	ret = ib_send_cm_req(call->id->cm, &param);
	if (param.ppath_sgid_attr)
		rdma_put_gid_attr(param.ppath_sgid_attr);
	return ret;
}

static int rep(struct probe_call *call)
{
	struct ib_cm_rep_param param = {
		OFFER,
		.failover_accepted = ARG("failover_accepted", 0),
	};

	return ib_send_cm_rep(call->id->cm, &param);
}

static int rtu(struct probe_call *call)
{
	return ib_send_cm_rtu(call->id->cm, call->data.data, call->data.len);
}

static int dreq(struct probe_call *call)
{
	return ib_send_cm_dreq(call->id->cm, call->data.data, call->data.len);
}

static int drep(struct probe_call *call)
{
	return ib_send_cm_drep(call->id->cm, call->data.data, call->data.len);
}

static int rej(struct probe_call *call)
{
	return ib_send_cm_rej(call->id->cm, ARG("reason", IB_CM_REJ_CONSUMER_DEFINED),
			      call->info.data, call->info.len, call->data.data, call->data.len);
}

static int mra(struct probe_call *call)
{
	return ib_prepare_cm_mra(call->id->cm);
}

static int sidr_req(struct probe_call *call)
{
	struct sa_path_rec path;
	struct ib_cm_sidr_req_param param = {
		.path = probe_path(call->args, "dgid", &path) ? &path : NULL,
		.service_id = cpu_to_be64(ARG("service", 0)),
		.timeout_ms = ARG("timeout_ms", 4000),
		.max_cm_retries = ARG("cm_retries", 15),
		.private_data = call->data.data,
		.private_data_len = call->data.len,
	};
	int ret;

	param.sgid_attr = get_source(call, param.path);
	ret = ib_send_cm_sidr_req(call->id->cm, &param);
	if (param.sgid_attr)
		rdma_put_gid_attr(param.sgid_attr);
	return ret;
}

static int sidr_rep(struct probe_call *call)
{
	struct ib_cm_sidr_rep_param param = {
		.qp_num = ARG("qpn", 0),
		.qkey = ARG("qkey", 0),
		.status = ARG("status", IB_SIDR_SUCCESS),
		.info = call->info.data,
		.info_length = call->info.len,
		.private_data = call->data.data,
		.private_data_len = call->data.len,
		.ece = { ARG("vendor_id", 0), ARG("attr_mod", 0) },
	};

	return ib_send_cm_sidr_rep(call->id->cm, &param);
}

static int notify_event(void *arg)
{
	struct probe_call *call = arg;

	return ib_cm_notify(call->id->cm, ARG("event", IB_EVENT_COMM_EST));
}

static int notify(struct probe_call *call)
{
	struct probe_irq irq = { .call = notify_event, .arg = call };

	if (!ARG("irq", 0))
		return notify_event(call);
	probe_irq_start(&irq, raw_smp_processor_id());
	probe_irq_wait(&irq);
	seq_buf_printf(call->result, " in_hardirq=%d", irq.in_hardirq);
	return irq.result;
}

static void put_ah_attr(struct seq_buf *line, const struct rdma_ah_attr *ah)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(ah);

	probe_put_hex(line, "sgid", grh->sgid_attr ? &grh->sgid_attr->gid : NULL,
		      grh->sgid_attr ? sizeof(grh->dgid) : 0);
	probe_put_hex(line, "dgid", &grh->dgid, sizeof(grh->dgid));
	if (ah->type == RDMA_AH_ATTR_TYPE_ROCE)
		probe_put_hex(line, "dmac", ah->roce.dmac, ETH_ALEN);
	else
		seq_buf_printf(line, " dlid=%u path_bits=%u ah_flags=%u ah_port=%u",
			       rdma_ah_get_dlid(ah), rdma_ah_get_path_bits(ah), ah->ah_flags,
			       ah->port_num);
	seq_buf_printf(line, " flow_label=%u hop_limit=%u traffic_class=%u sl=%u rate=%u",
		       grh->flow_label, grh->hop_limit, grh->traffic_class, ah->sl,
		       ah->static_rate);
}

/* Fields that ib_cm leaves alone show as 0x5a bytes. */
static int qp_attr(struct probe_call *call)
{
	struct seq_buf *line = call->result;
	struct ib_qp_attr attr;
	int mask = 0, ret;

	memset(&attr, 0x5a, sizeof(attr));
	attr.qp_state = ARG("state", IB_QPS_INIT);
	ret = ib_cm_init_qp_attr(call->id->cm, &attr, &mask);
	if (ret)
		return ret;
	seq_buf_printf(line, " mask=%d access=%d pkey_index=%u port=%u mtu=%u dest_qpn=%u",
		       mask, attr.qp_access_flags, attr.pkey_index, attr.port_num, attr.path_mtu,
		       attr.dest_qp_num);
	seq_buf_printf(line, " rq_psn=%u sq_psn=%u max_dest_rd_atomic=%u max_rd_atomic=%u",
		       attr.rq_psn, attr.sq_psn, attr.max_dest_rd_atomic, attr.max_rd_atomic);
	seq_buf_printf(line, " min_rnr_timer=%u timeout=%u retry_cnt=%u rnr_retry=%u alt_timeout=%u",
		       attr.min_rnr_timer, attr.timeout, attr.retry_cnt, attr.rnr_retry,
		       attr.alt_timeout);
	if (mask & IB_QP_AV)
		put_ah_attr(line, &attr.ah_attr);
	if (mask & IB_QP_PATH_MIG_STATE)
		PUT(line, &attr, path_mig_state);
	if (mask & IB_QP_ALT_PATH) {
		size_t from = line->len;

		seq_buf_printf(line, " port=%u pkey_index=%u", attr.alt_port_num,
			       attr.alt_pkey_index);
		put_ah_attr(line, &attr.alt_ah_attr);
		probe_mark_alternate(line, from);
	}
	return 0;
}

static int reject_msg(struct probe_call *call)
{
	const char *text = ibcm_reject_msg(ARG("reason", 0));

	probe_put_hex(call->result, "text", text, strlen(text));
	return 0;
}

static const struct {
	const char *name;
	int (*run)(struct probe_call *call);
	bool takes_id;
} commands[] = {
	{ "create", create },
	{ "disguise", probe_disguise },
	{ "reject_msg", reject_msg },
	{ "race_prepare", probe_race_prepare },
	{ "race_run", probe_race_run },
	{ "race_finish", probe_race_finish },
	{ "destroy", destroy, true },
	{ "set", set, true },
	{ "show", show, true },
	{ "listen", listen, true },
	{ "req", req, true },
	{ "rep", rep, true },
	{ "rtu", rtu, true },
	{ "dreq", dreq, true },
	{ "drep", drep, true },
	{ "rej", rej, true },
	{ "mra", mra, true },
	{ "sidr_req", sidr_req, true },
	{ "sidr_rep", sidr_rep, true },
	{ "notify", notify, true },
	{ "qp_attr", qp_attr, true },
};

/* With "atomic=1" the call is made with interrupts off. */
int probe_run(const char *name, const struct probe_args *args, struct seq_buf *result)
{
	struct probe_call *call __free(kfree) = kzalloc_obj(*call);

	if (!call)
		return -ENOMEM;
	call->args = args;
	call->result = result;
	call->id = xa_load(&probe_ids, ARG("id", 0));
	probe_bytes(call->args, "data", &call->data);
	probe_bytes(call->args, "info", &call->info);

	for (int i = 0; i < ARRAY_SIZE(commands); i++) {
		if (strcmp(name, commands[i].name))
			continue;
		if (commands[i].takes_id && !call->id)
			return -EBADF;
		if (ARG("atomic", 0)) {
			guard(irqsave)();
			return commands[i].run(call);
		}
		return commands[i].run(call);
	}
	return -ENOTTY;
}
