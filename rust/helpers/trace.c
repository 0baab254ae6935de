// SPDX-License-Identifier: GPL-2.0

#include <rdma/ib_cm.h>

#include "trace_call.h"

#ifndef __BINDGEN__
#define CREATE_TRACE_POINTS
#include "rdma_tracepoints.h"
#undef CREATE_TRACE_POINTS
#endif

#define CALL(name, ...) TRACE_CALL(rust_rdma_helper_trace_##name, trace_##name, __VA_ARGS__)

#define MESSAGE(name) \
	CALL(name, (const struct ib_device *device, u32 port, const void *mad), (device, port, mad))

MESSAGE(ib_send);
MESSAGE(ib_resend);
MESSAGE(ib_receive);
CALL(ib_drop, (const struct ib_device *device, u32 port, const char *why), (device, port, why));
CALL(ib_event, (u32 id, enum ib_cm_event_type event), (id, event));
CALL(iw_event, (u32 id, const char *event), (id, event));
CALL(ib_transition, (u32 id, const char *from, const char *to), (id, from, to));
CALL(iw_transition, (u32 id, const char *from, const char *to), (id, from, to));
CALL(rdma_transition, (u32 id, const char *from, const char *to), (id, from, to));
