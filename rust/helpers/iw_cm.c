// SPDX-License-Identifier: GPL-2.0
/* A device's operations are opaque to the bindings, and only C touches bit fields. */

#include <rdma/iw_cm.h>

#include "core_priv.h"

void rust_rdma_helper_iw_cm_set_mapped(struct iw_cm_id *id, bool mapped)
{
	id->mapped = mapped;
}

bool rust_rdma_helper_iw_is_provider(const struct ib_device *device)
{
	return rdma_cap_iw_cm(device, rdma_start_port(device));
}

struct ib_qp *rust_rdma_helper_iw_get_qp(struct ib_device *device, int qpn)
{
	return device->ops.iw_get_qp(device, qpn);
}

/* From the start of its destruction to the end, the tracker only reserves a QP's number. */
bool rust_rdma_helper_iw_qp_is_going(struct ib_device *device, u32 qpn)
{
	XA_STATE(state, &device->res[RDMA_RESTRACK_QP].xa, qpn);

	guard(rcu)();
	return xa_is_zero(xas_load(&state));
}

void rust_rdma_helper_iw_add_ref(struct ib_device *device, struct ib_qp *qp)
{
	device->ops.iw_add_ref(qp);
}

void rust_rdma_helper_iw_rem_ref(struct ib_device *device, struct ib_qp *qp)
{
	device->ops.iw_rem_ref(qp);
}

int rust_rdma_helper_iw_connect(struct iw_cm_id *id, struct iw_cm_conn_param *param)
{
	return id->device->ops.iw_connect(id, param);
}

int rust_rdma_helper_iw_accept(struct iw_cm_id *id, struct iw_cm_conn_param *param)
{
	return id->device->ops.iw_accept(id, param);
}

int rust_rdma_helper_iw_reject(struct iw_cm_id *id, const void *data, u8 length)
{
	return id->device->ops.iw_reject(id, data, length);
}

int rust_rdma_helper_iw_create_listen(struct iw_cm_id *id, int backlog)
{
	return id->device->ops.iw_create_listen(id, backlog);
}

int rust_rdma_helper_iw_destroy_listen(struct iw_cm_id *id)
{
	return id->device->ops.iw_destroy_listen(id);
}

void rust_rdma_helper_iw_cm_id_set_socket_options(struct iw_cm_id *id, bool tos_set, u8 tos,
						  bool afonly)
{
	id->tos = tos;
	id->tos_set = tos_set;
	id->afonly = afonly;
}
