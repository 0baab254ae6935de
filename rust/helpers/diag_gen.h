/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause) */
/* Do not edit directly, auto-generated from: */
/*	Documentation/netlink/specs/rdma-cm-diag.yaml */
/* YNL-GEN kernel header */
/* To regenerate run: tools/net/ynl/ynl-regen.sh */

#ifndef _LINUX_RDMA_CM_DIAG_GEN_H
#define _LINUX_RDMA_CM_DIAG_GEN_H

#include <net/netlink.h>
#include <net/genetlink.h>

#include <uapi/rdma/rdma_cm_diag.h>

/* Common nested types */
extern const struct nla_policy rdma_cm_diag_endpoint_nl_policy[RDMA_CM_DIAG_A_ENDPOINT_VIA + 1];

int rdma_cm_diag_nl_listener_get_dumpit(struct sk_buff *skb,
					struct netlink_callback *cb);
int rdma_cm_diag_nl_connection_get_dumpit(struct sk_buff *skb,
					  struct netlink_callback *cb);
int rdma_cm_diag_nl_peer_get_dumpit(struct sk_buff *skb,
				    struct netlink_callback *cb);
int rdma_cm_diag_nl_failure_get_dumpit(struct sk_buff *skb,
				       struct netlink_callback *cb);
int rdma_cm_diag_nl_port_get_dumpit(struct sk_buff *skb,
				    struct netlink_callback *cb);
int rdma_cm_diag_nl_stats_get_dumpit(struct sk_buff *skb,
				     struct netlink_callback *cb);
int rdma_cm_diag_nl_kill_doit(struct sk_buff *skb, struct genl_info *info);
int rdma_cm_diag_nl_watch_doit(struct sk_buff *skb, struct genl_info *info);
int rdma_cm_diag_nl_offered_get_doit(struct sk_buff *skb,
				     struct genl_info *info);

enum {
	RDMA_CM_DIAG_NLGRP_EVENTS,
};

extern struct genl_family rdma_cm_diag_nl_family;

#endif /* _LINUX_RDMA_CM_DIAG_GEN_H */
