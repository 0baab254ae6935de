#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# ucm.sh [TEST...]: builds the programs that ucm.py needs, and runs it in a guest.
# UCM_KERNEL names its kernel, and SEED seeds the random commands.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"
set -e

need_root
compile samples/ucm_echo -libverbs
compile selftests/ucm/programs/fill
compile selftests/ucm/programs/fuzz -pthread
compile selftests/ucm/programs/rdmacm_path -lrdmacm -libverbs
compile_relay32
selftests/vm/run --kernel "${UCM_KERNEL:-${PAIR_KERNEL:-debug}}" --timeout 3000 -- \
	env -C /src/selftests "SOAK=${SOAK:-}" "SEED=${SEED:-1}" python3 -m ucm "$@"
