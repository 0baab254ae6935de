#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# ucma_parity.sh [TEST...]: builds the 32-bit program that the scenes need, and plays them in a guest.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"
set -e

need_root
compile_relay32
VM_APPEND="kmemleak=off ${VM_APPEND:-}" selftests/vm/run --kernel "${PAIR_KERNEL:-release}" --timeout 7200 -- \
	env -C /src/selftests "SOAK=${SOAK:-}" python3 -m parity.ucma_parity "$@"
