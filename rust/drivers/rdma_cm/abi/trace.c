// SPDX-License-Identifier: GPL-2.0
/* The tracepoints of the C module, from the kernel's own header. */

#include <rdma/ib_cm.h>
#include <rdma/rdma_cm.h>

#include "../../../helpers/trace_call.h"

#ifndef __BINDGEN__
#include "cma_priv.h"
#define CREATE_TRACE_POINTS
#include "cma_trace.h"
#endif

#define CMA(name, ...) TRACE_CALL(call_cm_##name, trace_cm_##name, __VA_ARGS__)
#define CMA_OF_ID(name) CMA(name, (const struct rdma_id_private *id), (id))

CMA_OF_ID(send_req);
CMA_OF_ID(send_rep);
CMA_OF_ID(send_rtu);
CMA_OF_ID(send_rej);
CMA_OF_ID(prepare_mra);
CMA_OF_ID(send_sidr_req);
CMA_OF_ID(send_sidr_rep);
CMA_OF_ID(disconnect);
CMA_OF_ID(sent_dreq);
CMA_OF_ID(sent_drep);
CMA_OF_ID(qp_destroy);
CMA_OF_ID(id_destroy);
CMA(id_attach, (const struct rdma_id_private *id, const struct ib_device *device), (id, device));
CMA(qp_create, (const struct rdma_id_private *id, const struct ib_pd *pd,
		const struct ib_qp_init_attr *attrs, int result), (id, pd, attrs, result));
CMA(req_handler, (const struct rdma_id_private *id, enum ib_cm_event_type event), (id, event));
CMA(event_handler, (const struct rdma_id_private *id, const struct rdma_cm_event *event),
	(id, event));
CMA(event_done, (const struct rdma_id_private *id, const struct rdma_cm_event *event, int result),
	(id, event, result));
CMA(add_one, (const struct ib_device *device), (device));
CMA(remove_one, (const struct ib_device *device), (device));
