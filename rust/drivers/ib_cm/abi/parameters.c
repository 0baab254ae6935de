// SPDX-License-Identifier: GPL-2.0
/* Documentation/tuning.rst describes these. */

#include <linux/module.h>

#include "../../../helpers/parameter.h"

/* In functions.rs. */
void ib_cm_review_probing(void);

static void review_probing(void)
{
	/* The manager must not be in use while it is being taken down. */
	if (try_module_get(THIS_MODULE)) {
		ib_cm_review_probing();
		module_put(THIS_MODULE);
	}
}

RANGED_PARAMETER(ib_cm, early_resend, 1, 0, 1,
		 "Resend by the peer's round trip; 0 keeps to the specification's fixed timing");
RANGED_PARAMETER(ib_cm, mra_limit_ms, 1050000, 0, UINT_MAX,
		 "How long after a message its peer's MRAs can put off giving up");
RANGED_PARAMETER(ib_cm, max_pending_requests, 16384, 1, UINT_MAX,
		 "How many requests of one listener may be neither established nor over");
RANGED_PARAMETER(ib_cm, check_sender, 1, 0, 1,
		 "Take a connection's messages only from its peer's address");
WATCHED_PARAMETER(ib_cm, probe_peers, 1, 0, 1, review_probing(),
		  "Find out when the peer of a connection has forgotten it, or is silent");
WATCHED_PARAMETER(ib_cm, peer_timeout, 0, 0, 43200, review_probing(),
		  "End a connection whose peer has been silent for so many seconds; 0 for never");
