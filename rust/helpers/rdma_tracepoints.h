/* SPDX-License-Identifier: GPL-2.0 */
/* The tracepoints that the C modules lack; see Documentation/tool.rst. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rust_rdma

#if !defined(RUST_RDMA_TRACEPOINTS_H) || defined(TRACE_HEADER_MULTI_READ)
#define RUST_RDMA_TRACEPOINTS_H

#include <linux/tracepoint.h>
#include <linux/unaligned.h>
#include <rdma/ib_cm.h>
#include <rdma/rdma_cm.h>
#include <trace/misc/rdma.h>

#define show_message(attribute)							\
	__print_symbolic(attribute,						\
			 { 0x10, "REQ" }, { 0x11, "MRA" }, { 0x12, "REJ" },	\
			 { 0x13, "REP" }, { 0x14, "RTU" }, { 0x15, "DREQ" },	\
			 { 0x16, "DREP" }, { 0x17, "SIDR_REQ" },		\
			 { 0x18, "SIDR_REP" }, { 0x19, "LAP" }, { 0x1a, "APR" })

DECLARE_EVENT_CLASS(ib_message,
	TP_PROTO(const struct ib_device *device, u32 port, const struct ib_mad *mad),
	TP_ARGS(device, port, mad),
	TP_STRUCT__entry(__string(device, device->name)
			 __field(u32, port)
			 __field(u16, message)
			 __field(u64, tid)
			 __field(u32, sender_id)),
	TP_fast_assign(__assign_str(device);
		       __entry->port = port;
		       __entry->message = get_unaligned_be16(&mad->mad_hdr.attr_id);
		       __entry->tid = get_unaligned_be64(&mad->mad_hdr.tid);
		       __entry->sender_id = get_unaligned_be32(mad->data);),
	TP_printk("device=%s port=%u message=%s tid=%llx sender_id=%u", __get_str(device),
		  __entry->port, show_message(__entry->message), __entry->tid, __entry->sender_id)
);

#define DEFINE_MESSAGE_EVENT(name)								\
	DEFINE_EVENT(ib_message, name,								\
		     TP_PROTO(const struct ib_device *device, u32 port, const struct ib_mad *mad), \
		     TP_ARGS(device, port, mad))

DEFINE_MESSAGE_EVENT(ib_send);
DEFINE_MESSAGE_EVENT(ib_resend);
DEFINE_MESSAGE_EVENT(ib_receive);

TRACE_EVENT(ib_drop,
	TP_PROTO(const struct ib_device *device, u32 port, const char *reason),
	TP_ARGS(device, port, reason),
	TP_STRUCT__entry(__string(device, device->name)
			 __field(u32, port)
			 __string(reason, reason)),
	TP_fast_assign(__assign_str(device);
		       __entry->port = port;
		       __assign_str(reason);),
	TP_printk("device=%s port=%u reason=%s", __get_str(device), __entry->port,
		  __get_str(reason))
);

TRACE_EVENT(ib_event,
	TP_PROTO(u32 id, enum ib_cm_event_type event),
	TP_ARGS(id, event),
	TP_STRUCT__entry(__field(u32, id)
			 __field(u32, event)),
	TP_fast_assign(__entry->id = id;
		       __entry->event = event;),
	TP_printk("id=%u event=%s", __entry->id, rdma_show_ib_cm_event(__entry->event))
);

TRACE_EVENT(iw_event,
	TP_PROTO(u32 id, const char *event),
	TP_ARGS(id, event),
	TP_STRUCT__entry(__field(u32, id)
			 __string(event, event)),
	TP_fast_assign(__entry->id = id;
		       __assign_str(event);),
	TP_printk("id=%u event=%s", __entry->id, __get_str(event))
);

DECLARE_EVENT_CLASS(transition,
	TP_PROTO(u32 id, const char *from, const char *to),
	TP_ARGS(id, from, to),
	TP_STRUCT__entry(__field(u32, id)
			 __string(from, from)
			 __string(to, to)),
	TP_fast_assign(__entry->id = id;
		       __assign_str(from);
		       __assign_str(to);),
	TP_printk("id=%u from=%s to=%s", __entry->id, __get_str(from), __get_str(to))
);

#define DEFINE_TRANSITION_EVENT(name)							\
	DEFINE_EVENT(transition, name, TP_PROTO(u32 id, const char *from, const char *to), \
		     TP_ARGS(id, from, to))

DEFINE_TRANSITION_EVENT(ib_transition);
DEFINE_TRANSITION_EVENT(iw_transition);
DEFINE_TRANSITION_EVENT(rdma_transition);

#endif /* RUST_RDMA_TRACEPOINTS_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE rdma_tracepoints
#include <trace/define_trace.h>
