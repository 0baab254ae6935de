// SPDX-License-Identifier: GPL-2.0
/* Documentation/tuning.rst describes these. */

#include "../../../helpers/parameter.h"

RANGED_PARAMETER(ib_cm, early_resend, 1, 0, 1,
		 "Resend by the peer's round trip; 0 keeps to the specification's fixed timing");
RANGED_PARAMETER(ib_cm, mra_limit_ms, 1050000, 0, UINT_MAX,
		 "How long after a message its peer's MRAs can put off giving up");
RANGED_PARAMETER(ib_cm, max_pending_requests, 16384, 1, UINT_MAX,
		 "How many requests of one listener may be neither established nor over");
RANGED_PARAMETER(ib_cm, check_sender, 1, 0, 1,
		 "Take a connection's messages only from its peer's address");
