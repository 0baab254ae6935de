// SPDX-License-Identifier: GPL-2.0
/* Documentation/tuning.rst describes these. */

#include "../../../helpers/parameter.h"

RANGED_PARAMETER(rdma_cm, response_timeout, 20, 0, 31,
		 "The wait for each answer on InfiniBand and RoCE: 4.096 us * 2^response_timeout");
RANGED_PARAMETER(rdma_cm, max_retries, 15, 0, 15,
		 "How many more such waits a silent peer gets");
