/* SPDX-License-Identifier: GPL-2.0 */
/* The input of bindgen; the files in parameters/ pick what is kept of it. */

#include <linux/random.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_cm.h>
#include <rdma/ib_cm_ext.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_marshall.h>
#include <rdma/ib_sa.h>
#include <rdma/ib_sysfs.h>
#include <rdma/ib_verbs.h>
#include <rdma/iw_cm.h>
#include <rdma/iw_cm_ext.h>
#include <rdma/rdma_cm.h>
#include <rdma/rdma_cm_ext.h>
#include <rdma/rdma_cm_ib.h>
#include <rdma/rw.h>
#include <uapi/rdma/ib_user_sa.h>

#include "core_priv.h"

#include "constants.h"
#include "../helpers/diag_gen.h"
#include "../helpers/helpers.c"
#include "../drivers/ib_cm/abi/trace.c"
#include "../drivers/rdma_cm/abi/trace.c"
