// SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause)
/* Do not edit directly, auto-generated from: */
/*	Documentation/netlink/specs/rdma-cm-diag.yaml */
/* YNL-GEN kernel source */
/* To regenerate run: tools/net/ynl/ynl-regen.sh */

#include <net/netlink.h>
#include <net/genetlink.h>

#include "diag_gen.h"

#include <uapi/rdma/rdma_cm_diag.h>

/* Common nested types */
const struct nla_policy rdma_cm_diag_endpoint_nl_policy[RDMA_CM_DIAG_A_ENDPOINT_VIA + 1] = {
	[RDMA_CM_DIAG_A_ENDPOINT_IP4] = { .type = NLA_BE32, },
	[RDMA_CM_DIAG_A_ENDPOINT_IP6] = NLA_POLICY_EXACT_LEN(16),
	[RDMA_CM_DIAG_A_ENDPOINT_LID] = { .type = NLA_U32, },
	[RDMA_CM_DIAG_A_ENDPOINT_PORT] = { .type = NLA_U16, },
	[RDMA_CM_DIAG_A_ENDPOINT_SERVICE] = { .type = NLA_UINT, },
	[RDMA_CM_DIAG_A_ENDPOINT_PREFIX_LEN] = NLA_POLICY_MAX(NLA_U32, 128),
	[RDMA_CM_DIAG_A_ENDPOINT_VIA] = { .type = NLA_U32, },
};

/* RDMA_CM_DIAG_CMD_LISTENER_GET - dump */
static const struct nla_policy rdma_cm_diag_listener_get_nl_policy[RDMA_CM_DIAG_A_BRIEF + 1] = {
	[RDMA_CM_DIAG_A_NETNS] = { .type = NLA_UINT, },
	[RDMA_CM_DIAG_A_PID] = { .type = NLA_UINT, },
	[RDMA_CM_DIAG_A_LOCAL] = NLA_POLICY_NESTED(rdma_cm_diag_endpoint_nl_policy),
	[RDMA_CM_DIAG_A_REMOTE] = NLA_POLICY_NESTED(rdma_cm_diag_endpoint_nl_policy),
	[RDMA_CM_DIAG_A_DEVICE] = { .type = NLA_NUL_STRING, .len = 63, },
	[RDMA_CM_DIAG_A_EITHER] = NLA_POLICY_NESTED(rdma_cm_diag_endpoint_nl_policy),
	[RDMA_CM_DIAG_A_EITHER_PORT] = { .type = NLA_U16, },
	[RDMA_CM_DIAG_A_STATES] = { .type = NLA_UINT, },
	[RDMA_CM_DIAG_A_IFINDEX] = { .type = NLA_U32, },
	[RDMA_CM_DIAG_A_OWNER] = { .type = NLA_NUL_STRING, .len = 63, },
	[RDMA_CM_DIAG_A_BRIEF] = { .type = NLA_FLAG, },
};

/* RDMA_CM_DIAG_CMD_CONNECTION_GET - dump */
static const struct nla_policy rdma_cm_diag_connection_get_nl_policy[RDMA_CM_DIAG_A_BRIEF + 1] = {
	[RDMA_CM_DIAG_A_NETNS] = { .type = NLA_UINT, },
	[RDMA_CM_DIAG_A_PID] = { .type = NLA_UINT, },
	[RDMA_CM_DIAG_A_LOCAL] = NLA_POLICY_NESTED(rdma_cm_diag_endpoint_nl_policy),
	[RDMA_CM_DIAG_A_REMOTE] = NLA_POLICY_NESTED(rdma_cm_diag_endpoint_nl_policy),
	[RDMA_CM_DIAG_A_DEVICE] = { .type = NLA_NUL_STRING, .len = 63, },
	[RDMA_CM_DIAG_A_EITHER] = NLA_POLICY_NESTED(rdma_cm_diag_endpoint_nl_policy),
	[RDMA_CM_DIAG_A_EITHER_PORT] = { .type = NLA_U16, },
	[RDMA_CM_DIAG_A_STATES] = { .type = NLA_UINT, },
	[RDMA_CM_DIAG_A_IFINDEX] = { .type = NLA_U32, },
	[RDMA_CM_DIAG_A_OWNER] = { .type = NLA_NUL_STRING, .len = 63, },
	[RDMA_CM_DIAG_A_BRIEF] = { .type = NLA_FLAG, },
};

/* RDMA_CM_DIAG_CMD_PEER_GET - dump */
static const struct nla_policy rdma_cm_diag_peer_get_nl_policy[RDMA_CM_DIAG_A_BRIEF + 1] = {
	[RDMA_CM_DIAG_A_NETNS] = { .type = NLA_UINT, },
	[RDMA_CM_DIAG_A_PID] = { .type = NLA_UINT, },
	[RDMA_CM_DIAG_A_LOCAL] = NLA_POLICY_NESTED(rdma_cm_diag_endpoint_nl_policy),
	[RDMA_CM_DIAG_A_REMOTE] = NLA_POLICY_NESTED(rdma_cm_diag_endpoint_nl_policy),
	[RDMA_CM_DIAG_A_DEVICE] = { .type = NLA_NUL_STRING, .len = 63, },
	[RDMA_CM_DIAG_A_EITHER] = NLA_POLICY_NESTED(rdma_cm_diag_endpoint_nl_policy),
	[RDMA_CM_DIAG_A_EITHER_PORT] = { .type = NLA_U16, },
	[RDMA_CM_DIAG_A_STATES] = { .type = NLA_UINT, },
	[RDMA_CM_DIAG_A_IFINDEX] = { .type = NLA_U32, },
	[RDMA_CM_DIAG_A_OWNER] = { .type = NLA_NUL_STRING, .len = 63, },
	[RDMA_CM_DIAG_A_BRIEF] = { .type = NLA_FLAG, },
};

/* RDMA_CM_DIAG_CMD_FAILURE_GET - dump */
static const struct nla_policy rdma_cm_diag_failure_get_nl_policy[RDMA_CM_DIAG_A_BRIEF + 1] = {
	[RDMA_CM_DIAG_A_NETNS] = { .type = NLA_UINT, },
	[RDMA_CM_DIAG_A_PID] = { .type = NLA_UINT, },
	[RDMA_CM_DIAG_A_LOCAL] = NLA_POLICY_NESTED(rdma_cm_diag_endpoint_nl_policy),
	[RDMA_CM_DIAG_A_REMOTE] = NLA_POLICY_NESTED(rdma_cm_diag_endpoint_nl_policy),
	[RDMA_CM_DIAG_A_DEVICE] = { .type = NLA_NUL_STRING, .len = 63, },
	[RDMA_CM_DIAG_A_EITHER] = NLA_POLICY_NESTED(rdma_cm_diag_endpoint_nl_policy),
	[RDMA_CM_DIAG_A_EITHER_PORT] = { .type = NLA_U16, },
	[RDMA_CM_DIAG_A_STATES] = { .type = NLA_UINT, },
	[RDMA_CM_DIAG_A_IFINDEX] = { .type = NLA_U32, },
	[RDMA_CM_DIAG_A_OWNER] = { .type = NLA_NUL_STRING, .len = 63, },
	[RDMA_CM_DIAG_A_BRIEF] = { .type = NLA_FLAG, },
};

/* RDMA_CM_DIAG_CMD_KILL - do */
static const struct nla_policy rdma_cm_diag_kill_nl_policy[RDMA_CM_DIAG_A_COOKIE + 1] = {
	[RDMA_CM_DIAG_A_LAYER] = NLA_POLICY_MAX(NLA_U32, 1),
	[RDMA_CM_DIAG_A_COOKIE] = { .type = NLA_UINT, },
};

/* RDMA_CM_DIAG_CMD_WATCH - do */
static const struct nla_policy rdma_cm_diag_watch_nl_policy[RDMA_CM_DIAG_A_BRIEF + 1] = {
	[RDMA_CM_DIAG_A_NETNS] = { .type = NLA_UINT, },
	[RDMA_CM_DIAG_A_PID] = { .type = NLA_UINT, },
	[RDMA_CM_DIAG_A_LOCAL] = NLA_POLICY_NESTED(rdma_cm_diag_endpoint_nl_policy),
	[RDMA_CM_DIAG_A_REMOTE] = NLA_POLICY_NESTED(rdma_cm_diag_endpoint_nl_policy),
	[RDMA_CM_DIAG_A_DEVICE] = { .type = NLA_NUL_STRING, .len = 63, },
	[RDMA_CM_DIAG_A_EITHER] = NLA_POLICY_NESTED(rdma_cm_diag_endpoint_nl_policy),
	[RDMA_CM_DIAG_A_EITHER_PORT] = { .type = NLA_U16, },
	[RDMA_CM_DIAG_A_STATES] = { .type = NLA_UINT, },
	[RDMA_CM_DIAG_A_IFINDEX] = { .type = NLA_U32, },
	[RDMA_CM_DIAG_A_OWNER] = { .type = NLA_NUL_STRING, .len = 63, },
	[RDMA_CM_DIAG_A_BRIEF] = { .type = NLA_FLAG, },
};

/* Ops table for rdma_cm_diag */
static const struct genl_split_ops rdma_cm_diag_nl_ops[] = {
	{
		.cmd		= RDMA_CM_DIAG_CMD_LISTENER_GET,
		.dumpit		= rdma_cm_diag_nl_listener_get_dumpit,
		.policy		= rdma_cm_diag_listener_get_nl_policy,
		.maxattr	= RDMA_CM_DIAG_A_BRIEF,
		.flags		= GENL_CMD_CAP_DUMP,
	},
	{
		.cmd		= RDMA_CM_DIAG_CMD_CONNECTION_GET,
		.dumpit		= rdma_cm_diag_nl_connection_get_dumpit,
		.policy		= rdma_cm_diag_connection_get_nl_policy,
		.maxattr	= RDMA_CM_DIAG_A_BRIEF,
		.flags		= GENL_CMD_CAP_DUMP,
	},
	{
		.cmd		= RDMA_CM_DIAG_CMD_PEER_GET,
		.dumpit		= rdma_cm_diag_nl_peer_get_dumpit,
		.policy		= rdma_cm_diag_peer_get_nl_policy,
		.maxattr	= RDMA_CM_DIAG_A_BRIEF,
		.flags		= GENL_CMD_CAP_DUMP,
	},
	{
		.cmd		= RDMA_CM_DIAG_CMD_FAILURE_GET,
		.dumpit		= rdma_cm_diag_nl_failure_get_dumpit,
		.policy		= rdma_cm_diag_failure_get_nl_policy,
		.maxattr	= RDMA_CM_DIAG_A_BRIEF,
		.flags		= GENL_CMD_CAP_DUMP,
	},
	{
		.cmd	= RDMA_CM_DIAG_CMD_PORT_GET,
		.dumpit	= rdma_cm_diag_nl_port_get_dumpit,
		.flags	= GENL_CMD_CAP_DUMP,
	},
	{
		.cmd	= RDMA_CM_DIAG_CMD_STATS_GET,
		.dumpit	= rdma_cm_diag_nl_stats_get_dumpit,
		.flags	= GENL_CMD_CAP_DUMP,
	},
	{
		.cmd		= RDMA_CM_DIAG_CMD_KILL,
		.doit		= rdma_cm_diag_nl_kill_doit,
		.policy		= rdma_cm_diag_kill_nl_policy,
		.maxattr	= RDMA_CM_DIAG_A_COOKIE,
		.flags		= GENL_UNS_ADMIN_PERM | GENL_CMD_CAP_DO,
	},
	{
		.cmd		= RDMA_CM_DIAG_CMD_WATCH,
		.doit		= rdma_cm_diag_nl_watch_doit,
		.policy		= rdma_cm_diag_watch_nl_policy,
		.maxattr	= RDMA_CM_DIAG_A_BRIEF,
		.flags		= GENL_CMD_CAP_DO,
	},
	{
		.cmd	= RDMA_CM_DIAG_CMD_OFFERED_GET,
		.doit	= rdma_cm_diag_nl_offered_get_doit,
		.flags	= GENL_CMD_CAP_DO,
	},
};

static const struct genl_multicast_group rdma_cm_diag_nl_mcgrps[] = {
	[RDMA_CM_DIAG_NLGRP_EVENTS] = { "events", },
};

struct genl_family rdma_cm_diag_nl_family __ro_after_init = {
	.name		= RDMA_CM_DIAG_FAMILY_NAME,
	.version	= RDMA_CM_DIAG_FAMILY_VERSION,
	.netnsok	= true,
	.parallel_ops	= true,
	.module		= THIS_MODULE,
	.split_ops	= rdma_cm_diag_nl_ops,
	.n_split_ops	= ARRAY_SIZE(rdma_cm_diag_nl_ops),
	.mcgrps		= rdma_cm_diag_nl_mcgrps,
	.n_mcgrps	= ARRAY_SIZE(rdma_cm_diag_nl_mcgrps),
};
