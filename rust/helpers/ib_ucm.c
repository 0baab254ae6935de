// SPDX-License-Identifier: GPL-2.0
/* For rust/rdma/{access,roce}.rs and ib_ucm. Only C touches bit fields; see ib_cm.c. */

#include <rdma/ib_addr.h>
#include <rdma/ib_cm.h>
#include <uapi/rdma/ib_user_cm.h>

void *rust_rdma_helper_ib_device_parent(struct ib_device *device)
{
	return device->dev.parent;
}

bool rust_rdma_helper_ib_device_has_ucontexts(const struct ib_device *device)
{
	return device->ops.alloc_ucontext;
}

int rust_rdma_helper_rdma_resolve_gids(const union ib_gid *sgid, const union ib_gid *dgid,
				       struct rdma_dev_addr *addr, unsigned long timeout_ms,
				       void (*callback)(int status, struct sockaddr *src_addr,
							struct rdma_dev_addr *addr, void *context),
				       void *context)
{
	struct sockaddr_in6 src, dst;

	rdma_gid2ip((struct sockaddr *)&src, sgid);
	rdma_gid2ip((struct sockaddr *)&dst, dgid);
	return rdma_resolve_ip((struct sockaddr *)&src, (struct sockaddr *)&dst, addr, timeout_ms,
			       callback, true, context);
}

void rust_rdma_helper_ib_ucm_copy_req_bits(struct ib_ucm_req_event_resp *to,
					   const struct ib_cm_req_event_param *from)
{
	to->local_cm_response_timeout = from->local_cm_response_timeout;
	to->remote_cm_response_timeout = from->remote_cm_response_timeout;
	to->flow_control = from->flow_control;
	to->retry_count = from->retry_count;
	to->rnr_retry_count = from->rnr_retry_count;
	to->srq = from->srq;
}

void rust_rdma_helper_ib_ucm_copy_rep_bits(struct ib_ucm_rep_event_resp *to,
					   const struct ib_cm_rep_event_param *from)
{
	to->target_ack_delay = from->target_ack_delay;
	to->failover_accepted = from->failover_accepted;
	to->flow_control = from->flow_control;
	to->rnr_retry_count = from->rnr_retry_count;
	to->srq = from->srq;
}

u8 rust_rdma_helper_rdma_ah_get_path_bits(const struct rdma_ah_attr *attr)
{
	return rdma_ah_get_path_bits(attr);
}
