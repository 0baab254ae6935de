/* SPDX-License-Identifier: GPL-2.0 */
/* The device's header, and what it leaves to <rdma/rdma_cma.h>, which cannot be included beside it. */

#include <rdma/rdma_user_cm.h>

#define CMD(name)	RDMA_USER_CM_CMD_##name

/* Debian's header is older than these. */
enum { CMD(RESOLVE_IB_SERVICE) = 23, CMD(WRITE_CM_EVENT), COMMANDS };

enum {
	ADDR_RESOLVED = 0,
	ADDR_ERROR = 1,
	ROUTE_RESOLVED = 2,
	CONNECT_REQUEST = 4,
	CONNECT_RESPONSE = 5,
	ESTABLISHED = 9,
	DISCONNECTED = 10,
	USER = 18,
};
