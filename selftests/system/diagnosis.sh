#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# diagnosis.sh [TEST...]: builds the program that diagnosis/ needs, and runs it in a guest.
# A soak's 100,000 connections need the speed of Debian's kernel.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"
set -e

need_root
need_linux
compile selftests/bench/workload -O2 -lrdmacm
kernel=${PAIR_KERNEL:-debug}
[ -z "${SOAK:-}" ] || kernel=release
VM_APPEND=kmemleak=off selftests/vm/run --kernel "$kernel" -- \
	env -C /src/selftests "SOAK=${SOAK:-}" "LINUX_SOURCE=/cache/$LINUX/source" python3 -m system.diagnosis "$@"
