// SPDX-License-Identifier: GPL-2.0
/*
 * bindgen learns layouts from libclang, but the kernel may be built by another
 * compiler with other options. This file is compiled like kernel code, and what
 * it finds becomes assertions in the bindings crate.
 */

#include <rdma/ib_cm.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_sysfs.h>
#include <rdma/iw_cm.h>
#include <rdma/rdma_cm.h>
#include <rdma/rdma_netlink.h>

#include "cma_priv.h"

#define FACT(rust, value)	asm("\n.ascii \"->" rust " == %0\"" : : "i" (value))
#define SIZE(type)		FACT("size_of::<" #type ">()", sizeof(struct type))
#define FIELD(type, field) \
	FACT("offset_of!(" #type ", " #field ")", offsetof(struct type, field))

static void __used layout(void)
{
	SIZE(attribute_group);
	SIZE(ctl_table);
	SIZE(ib_client);
	SIZE(ib_cm_event);
	SIZE(ib_cm_id);
	SIZE(ib_cm_rep_param);
	SIZE(ib_cm_req_param);
	SIZE(ib_cm_sidr_rep_param);
	SIZE(ib_cm_sidr_req_param);
	SIZE(ib_device);
	SIZE(ib_gid_attr);
	SIZE(ib_mad_agent);
	SIZE(ib_mad_recv_wc);
	SIZE(ib_mad_reg_req);
	SIZE(ib_mad_send_buf);
	SIZE(ib_port_attr);
	SIZE(ib_port_attribute);
	SIZE(ib_port_immutable);
	SIZE(ib_qp_attr);
	SIZE(ib_sa_client);
	SIZE(ib_sa_multicast);
	SIZE(ib_wc);
	SIZE(iw_cm_event);
	SIZE(iw_cm_id);
	SIZE(notifier_block);
	SIZE(rdma_ah_attr);
	SIZE(rdma_cm_event);
	SIZE(rdma_cm_id);
	SIZE(rdma_id_private);
	SIZE(rdma_nl_cbs);
	SIZE(sa_path_rec);
	SIZE(sa_service_rec);
	FIELD(ib_cm_rep_event_param, ece);
	FIELD(ib_cm_req_event_param, ece);
	FIELD(ib_device, attrs);
	FIELD(ib_device, name);
	FIELD(ib_device, node_guid);
	FIELD(ib_device, node_type);
	FIELD(ib_port_attr, lid);
	FIELD(ib_qp, pd);
	FIELD(ib_qp, qp_num);
	FIELD(rdma_id_private, qp_num);
	FIELD(rdma_id_private, res);
	FIELD(rdma_id_private, state);
}
