#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# liveness_c.sh [CASE...]: the cases of liveness/ that allow it, against a guest on the C stack.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"
# shellcheck source=selftests/lib/pair.sh
. selftests/lib/pair.sh
set -e

need_kernel "$PAIR_KERNEL"
need_modules
PAIR_TIMEOUT=1800
PAIR_SETTINGS=("SOAK=${SOAK:-}" "CASES=$*")
run_pair system.liveness.with_c
