#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Storage traffic between our stack and the C one, while everything else comes and goes.
# MINUTES is for how long, and SEED seeds the choices.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"
# shellcheck source=selftests/lib/pair.sh
. selftests/lib/pair.sh

minutes=${MINUTES:-$([ -n "${SOAK:-}" ] && echo 30 || echo 2)}
PAIR_TIMEOUT=$((60 * minutes + 1200))
PAIR_SETTINGS=("MINUTES=$minutes" "SEED=${SEED:-1}")

# Under the sanitizers and emulation, logins time out for want of CPU.
test_storage_amid_churn() {
	run_pair system.endurance
}

need_kernel release
need_modules
run_tests storage_amid_churn
