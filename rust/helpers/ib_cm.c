// SPDX-License-Identifier: GPL-2.0
/*
 * bindgen misplaces a bit field that the compiler moves up to the next word, as
 * it does the REQ's rnr_retry_count, so only C touches bit fields.
 */

#include <rdma/ib_cm.h>

void rust_rdma_helper_ib_cm_set_req_bits(struct ib_cm_req_event_param *param,
					 u8 local_cm_response_timeout,
					 u8 remote_cm_response_timeout, u8 retry_count,
					 u8 rnr_retry_count, bool flow_control, bool srq)
{
	param->local_cm_response_timeout = local_cm_response_timeout;
	param->remote_cm_response_timeout = remote_cm_response_timeout;
	param->retry_count = retry_count;
	param->rnr_retry_count = rnr_retry_count;
	param->flow_control = flow_control;
	param->srq = srq;
}

void rust_rdma_helper_ib_cm_set_rep_bits(struct ib_cm_rep_event_param *param,
					 u8 target_ack_delay, u8 failover_accepted,
					 u8 rnr_retry_count, bool flow_control, bool srq)
{
	param->target_ack_delay = target_ack_delay;
	param->failover_accepted = failover_accepted;
	param->rnr_retry_count = rnr_retry_count;
	param->flow_control = flow_control;
	param->srq = srq;
}

/* The bit fields of a REQ's or a REP's event. */
struct ib_cm_event_bits {
	u8 local_cm_response_timeout;
	u8 remote_cm_response_timeout;
	u8 target_ack_delay;
	u8 failover_accepted;
	u8 retry_count;
	u8 rnr_retry_count;
	bool flow_control;
	bool srq;
};

void rust_rdma_helper_ib_cm_get_req_bits(const struct ib_cm_req_event_param *param,
					 struct ib_cm_event_bits *bits)
{
	bits->local_cm_response_timeout = param->local_cm_response_timeout;
	bits->remote_cm_response_timeout = param->remote_cm_response_timeout;
	bits->retry_count = param->retry_count;
	bits->rnr_retry_count = param->rnr_retry_count;
	bits->flow_control = param->flow_control;
	bits->srq = param->srq;
}

void rust_rdma_helper_ib_cm_get_rep_bits(const struct ib_cm_rep_event_param *param,
					 struct ib_cm_event_bits *bits)
{
	bits->target_ack_delay = param->target_ack_delay;
	bits->failover_accepted = param->failover_accepted;
	bits->rnr_retry_count = param->rnr_retry_count;
	bits->flow_control = param->flow_control;
	bits->srq = param->srq;
}
