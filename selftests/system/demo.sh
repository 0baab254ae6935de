#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The README's first command.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

test_make_demo() {
	expect 0 '^All four worked' make demo
}

need_kernel release
run_tests make_demo
