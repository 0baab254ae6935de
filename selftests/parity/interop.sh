#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Two guests on one cable: our modules in one, the C modules in the other.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"
# shellcheck source=selftests/lib/pair.sh
. selftests/lib/pair.sh

test_connect_reject_and_disconnect_both_ways() {
	run_pair parity.interop.guest
}

check_capture() {
	needs connect_reject_and_disconnect_both_ways
	sandbox env -C /src/selftests python3 -m parity.interop.capture "$1" "/src/$SCRATCH/cm.pcap"
}

test_both_sent_the_same_mads() {
	check_capture equal
}

test_tshark_decodes_them() {
	check_capture tshark
}

need_kernel "$PAIR_KERNEL"
need_modules
run_tests connect_reject_and_disconnect_both_ways both_sent_the_same_mads tshark_decodes_them
