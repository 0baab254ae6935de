// SPDX-License-Identifier: GPL-2.0
/*
 * Makes an rxe device pass for another RoCE adapter while the MAD layer handles a datagram: from
 * its offer to the driver until the next receive is posted. rxe drops what arrives meanwhile.
 */

#include "probe.h"

static typeof_member(struct ib_device, ops) rxe;

static int put_on(struct ib_device *device, int flags, u32 port, const struct ib_wc *wc,
		  const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
		  size_t *size, u16 *pkey_index)
{
	WRITE_ONCE(device->ops.driver_id, RDMA_DRIVER_UNKNOWN);
	return rxe.process_mad(device, flags, port, wc, grh, in, out, size, pkey_index);
}

static int take_off(struct ib_qp *qp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	WRITE_ONCE(qp->device->ops.driver_id, RDMA_DRIVER_RXE);
	return rxe.post_recv(qp, wr, bad);
}

/* It lasts until the device is removed, which must be before this module is. */
int probe_disguise(struct probe_call *call)
{
	struct ib_device *device = probe_device(call->args);

	if (!device || device->ops.driver_id != RDMA_DRIVER_RXE ||
	    device->ops.post_recv == take_off)
		return -ENODEV;
	rxe = device->ops;
	WRITE_ONCE(device->ops.post_recv, take_off);
	WRITE_ONCE(device->ops.process_mad, put_on);
	return 0;
}
