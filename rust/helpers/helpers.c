// SPDX-License-Identifier: GPL-2.0
/*
 * Wrappers of the inlines and macros that bindgen cannot reach, a file for each
 * header. The bindings drop the prefix.
 */

#include "cdev.c"
#include "dst.c"
#include "genetlink.c"
#include "ib_addr.c"
#include "ib_cm.c"
#include "ib_mad.c"
#include "ib_sa.c"
#include "ib_verbs.c"
#include "iw_cm.c"
#include "memcg.c"
#include "net.c"
#include "netlink.c"
#include "rdma_cm.c"
#include "scatterlist.c"
#include "sysctl.c"
#include "sysfs.c"
#include "task.c"
#include "trace.c"
#include "wait_bit.c"
#include "workqueue.c"
