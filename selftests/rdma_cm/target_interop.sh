#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The sample NVMe-oF target, under a host that has the C stack.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"
# shellcheck source=selftests/lib/pair.sh
. selftests/lib/pair.sh

test_host_on_the_c_stack() {
	run_pair rdma_cm.target_interop
}

need_kernel "$PAIR_KERNEL"
need_modules
run_tests host_on_the_c_stack
