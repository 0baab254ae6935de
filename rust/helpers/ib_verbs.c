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

int rust_rdma_helper_ib_poll_cq(struct ib_cq *cq, int count, struct ib_wc *wc)
{
	return ib_poll_cq(cq, count, wc);
}

int rust_rdma_helper_ib_req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags)
{
	return ib_req_notify_cq(cq, flags);
}

int rust_rdma_helper_ib_dma_map(struct ib_device *device, void *bytes, size_t size,
				enum dma_data_direction direction, u64 *address)
{
	*address = ib_dma_map_single(device, bytes, size, direction);
	return ib_dma_mapping_error(device, *address);
}

void rust_rdma_helper_ib_dma_unmap(struct ib_device *device, u64 address, size_t size,
				   enum dma_data_direction direction)
{
	ib_dma_unmap_single(device, address, size, direction);
}

void rust_rdma_helper_ib_dma_sync_for_cpu(struct ib_device *device, u64 address, size_t size,
					  enum dma_data_direction direction)
{
	ib_dma_sync_single_for_cpu(device, address, size, direction);
}

void rust_rdma_helper_ib_dma_sync_for_device(struct ib_device *device, u64 address, size_t size,
					     enum dma_data_direction direction)
{
	ib_dma_sync_single_for_device(device, address, size, direction);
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
