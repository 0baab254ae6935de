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

bool rust_rdma_helper_rdma_cap_ib_cm(const struct ib_device *device, u32 port)
{
	return rdma_cap_ib_cm(device, port);
}

bool rust_rdma_helper_rdma_cap_opa_ah(struct ib_device *device, u32 port)
{
	return rdma_cap_opa_ah(device, port);
}

enum rdma_driver_id rust_rdma_helper_ib_device_driver_id(const struct ib_device *device)
{
	return device->ops.driver_id;
}

bool rust_rdma_helper_ib_gid_attr_has_ndev(const struct ib_gid_attr *attr)
{
	return rcu_access_pointer(attr->ndev);
}

u32 rust_rdma_helper_rdma_ah_get_dlid(const struct rdma_ah_attr *attr)
{
	return rdma_ah_get_dlid(attr);
}
