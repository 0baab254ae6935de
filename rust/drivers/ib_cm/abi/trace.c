// SPDX-License-Identifier: GPL-2.0
/* The tracepoints of the C module, from the kernel's own header. */

#include <rdma/ib_cm.h>
#include <rdma/rdma_cm.h>

#include "../../../helpers/trace_call.h"

#ifndef __BINDGEN__
#define CREATE_TRACE_POINTS
#include "cm_trace.h"
#endif

#define ICM(name, ...) TRACE_CALL(call_icm_##name, trace_icm_##name, __VA_ARGS__)
#define ICM_OF_ID(name) ICM(name, (const struct ib_cm_id *id), (id))
#define ICM_OF_PAIR(name) ICM(name, (u32 local_id, u32 remote_id), (local_id, remote_id))

ICM_OF_ID(send_req);
ICM_OF_ID(send_rep);
ICM_OF_ID(send_dup_req);
ICM_OF_ID(send_dup_rep);
ICM_OF_ID(send_rtu);
ICM_OF_ID(send_mra);
ICM_OF_ID(send_sidr_req);
ICM_OF_ID(send_sidr_rep);
ICM_OF_ID(send_dreq);
ICM_OF_ID(send_drep);
ICM(send_rej, (const struct ib_cm_id *id, enum ib_cm_rej_reason reason), (id, reason));

ICM_OF_ID(send_cm_rtu_err);
ICM_OF_ID(establish_err);
ICM_OF_ID(send_drep_err);
ICM_OF_ID(dreq_unknown_err);
ICM_OF_ID(send_unknown_rej_err);
ICM_OF_ID(rej_unknown_err);
ICM_OF_ID(prepare_mra_unknown_err);
ICM_OF_ID(mra_unknown_err);
ICM_OF_ID(dreq_skipped);
ICM_OF_ID(qp_init_err);
ICM_OF_ID(qp_rtr_err);
ICM_OF_ID(qp_rts_err);
ICM(send_rep_err, (const struct ib_cm_id *id), (id->local_id, id->state));
ICM(rep_unknown_err, (const struct ib_cm_id *id, u32 sender),
	(sender, be32_to_cpu(id->local_id), id->state));
ICM(mad_send_err, (enum ib_cm_state state, enum ib_wc_status status), (state, status));

ICM_OF_PAIR(issue_rej);
ICM_OF_PAIR(issue_drep);
ICM_OF_PAIR(staleconn_err);
ICM_OF_PAIR(no_priv_err);
ICM(remote_no_priv_err, (u32 remote_id), (remote_id));
