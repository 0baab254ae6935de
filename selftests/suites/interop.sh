#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Two guests on one cable: our modules in one, the C modules in the other.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

guest() {
	VM_CABLE=$1 VM_APPEND=kmemleak=off selftests/vm/run --cm "$2" --kernel debug --share "$SCRATCH" \
		--timeout 900 -- env -C /src/selftests python3 -m suites.interop_guest "$2"
}

test_connect_reject_and_disconnect_both_ways() {
	local status=0

	guest b c >"$SCRATCH/c.log" 2>&1 &
	guest a rust || status=$?
	wait $! || status=$?
	cat "$SCRATCH/c.log"
	return "$status"
}

check_capture() {
	sandbox env -C /src/selftests python3 -m suites.interop_capture "$1" "/src/$SCRATCH/cm.pcap"
}

test_both_sent_the_same_mads() {
	check_capture equal
}

test_tshark_decodes_them() {
	check_capture tshark
}

need_kernel debug
need_modules
run_tests connect_reject_and_disconnect_both_ways both_sent_the_same_mads tshark_decodes_them
