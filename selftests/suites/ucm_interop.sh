#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Two guests on one cable: a ucm client in one, an in-kernel listener on the C modules in the other.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

guest() {
	VM_CABLE=$1 VM_APPEND=kmemleak=off selftests/vm/run --cm "$2" --kernel debug --share "$SCRATCH" \
		--timeout 900 -- env -C /src/selftests python3 -m suites.ucm_interop_guest "$2"
}

test_ucm_client_and_c_listener() {
	local status=0

	guest b c >"$SCRATCH/c.log" 2>&1 &
	guest a rust || status=$?
	wait $! || status=$?
	cat "$SCRATCH/c.log"
	return "$status"
}

need_kernel debug
need_modules
run_tests ucm_client_and_c_listener
