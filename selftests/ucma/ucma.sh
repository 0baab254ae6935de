#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# ucma.sh [TEST...]: builds the programs that the suite needs, and runs it in a guest.
# SEED seeds the random commands.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"
set -e

need_root
compile samples/rdmacm_timeout -lrdmacm
compile selftests/ucma/programs/hoard
compile selftests/ucma/programs/scramble -pthread
selftests/vm/run --kernel "${PAIR_KERNEL:-debug}" --timeout 7200 -- \
	env -C /src/selftests "SOAK=${SOAK:-}" "SEED=${SEED:-1}" python3 -m ucma "$@"
