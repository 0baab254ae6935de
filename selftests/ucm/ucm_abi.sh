#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The uapi headers against selftests/ucm/abi.txt.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

check() {
	sandbox "$@" -fsyntax-only -Wall -Wextra -Werror -Iinclude/uapi -idirafter "/usr/include/${CPU_NAME[$HOST]}-linux-gnu"
}

test_every_size_offset_and_number() {
	sandbox env -C selftests python3 -m lib.ucm_abi >"$SCRATCH/facts"
	check gcc -std=gnu23 -xc "$SCRATCH/facts"
	for target in {x86_64,i386,aarch64}-linux-gnu arm-linux-gnueabi; do
		check clang "--target=$target" -std=gnu23 -xc "$SCRATCH/facts"
		check clang++ "--target=$target" -std=c++11 -xc++ "$SCRATCH/facts"
	done
	echo "# $(grep -c static_assert "$SCRATCH/facts") facts hold in C and C++, on x86 and arm with 32 and 64 bits"
}

test_nothing_is_left_unpinned() {
	grep -ohP '\bIB_U(CM|SER_CM)_\w*[A-Z]\b|^struct \w+' include/uapi/rdma/ib_user_cm*.h |
		grep -vE '_H$|_MAGIC$' | sort -u | while read -r name; do
		grep -q "^$name " selftests/ucm/abi.txt || { echo "$name is not in abi.txt" && false; }
	done
}

test_each_header_stands_alone() {
	for header in include/uapi/rdma/*.h; do
		check gcc -std=c90 -xc "$header"
		check clang++ -std=c++98 -xc++ "$header"
	done
}

need_root
run_tests every_size_offset_and_number nothing_is_left_unpinned each_header_stands_alone
