// SPDX-License-Identifier: GPL-2.0

#include <rdma/ib_verbs.h>

bool rust_rdma_helper_ib_device_try_get(struct ib_device *device)
{
	return ib_device_try_get(device);
}

u32 rust_rdma_helper_rdma_start_port(const struct ib_device *device)
{
	return rdma_start_port(device);
}

u32 rust_rdma_helper_rdma_end_port(const struct ib_device *device)
{
	return rdma_end_port(device);
}

enum rdma_driver_id rust_rdma_helper_ib_device_driver_id(const struct ib_device *device)
{
	return device->ops.driver_id;
}

/* Outside RCU the result is good only for a comparison. */
struct net_device *rust_rdma_helper_ib_gid_attr_ndev_rcu(const struct ib_gid_attr *attr)
{
	return rcu_dereference_raw(attr->ndev);
}

u32 rust_rdma_helper_rdma_ah_get_dlid(const struct rdma_ah_attr *attr)
{
	return rdma_ah_get_dlid(attr);
}

int rust_rdma_helper_ib_post_send(struct ib_qp *qp, const struct ib_send_wr *wr)
{
	return ib_post_send(qp, wr, NULL);
}

int rust_rdma_helper_ib_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr)
{
	return ib_post_recv(qp, wr, NULL);
}

struct ib_srq *rust_rdma_helper_ib_create_srq(struct ib_pd *pd, struct ib_srq_init_attr *attr)
{
	return ib_create_srq(pd, attr);
}

int rust_rdma_helper_ib_post_srq_recv(struct ib_srq *srq, const struct ib_recv_wr *wr)
{
	return ib_post_srq_recv(srq, wr, NULL);
}

/* For a QP in the error state that has an SRQ. The time is that of ib_drain_rq(). */
void rust_rdma_helper_ib_wait_for_last_wqe(struct ib_qp *qp)
{
	wait_for_completion_timeout(&qp->srq_completion, 60 * HZ);
}

void rust_rdma_helper_ib_renew_fast_reg_key(struct ib_mr *mr)
{
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
}

void *rust_rdma_helper_ib_device_parent(struct ib_device *device)
{
	return device->dev.parent;
}

bool rust_rdma_helper_ib_device_has_ucontexts(const struct ib_device *device)
{
	return device->ops.alloc_ucontext;
}

u8 rust_rdma_helper_rdma_ah_get_path_bits(const struct rdma_ah_attr *attr)
{
	return rdma_ah_get_path_bits(attr);
}

bool rust_rdma_helper_netdev_carries_rdma(struct net_device *dev)
{
	struct ib_device *device = ib_device_get_by_netdev(dev, RDMA_DRIVER_UNKNOWN);

	if (device)
		ib_device_put(device);
	return device || dev->type == ARPHRD_INFINIBAND;
}
