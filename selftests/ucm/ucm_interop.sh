#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Two guests on one cable: a ucm client in one, an in-kernel listener on the C modules in the other.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"
# shellcheck source=selftests/lib/pair.sh
. selftests/lib/pair.sh

test_ucm_client_and_c_listener() {
	run_pair ucm.interop
}

need_kernel "$PAIR_KERNEL"
need_modules
run_tests ucm_client_and_c_listener
