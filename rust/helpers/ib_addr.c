// SPDX-License-Identifier: GPL-2.0

#include <rdma/ib_addr.h>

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
