#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# rust_api.sh [TEST...]: builds the program that rust_api.py needs, and runs it in a guest.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"
set -e

need_root
compile samples/echo_peer -lrdmacm -libverbs
[ -n "${SOAK:-}$*" ] || export VM_APPEND=kmemleak=off
selftests/vm/run --kernel "${PAIR_KERNEL:-debug}" -- env -C /src/selftests "SOAK=${SOAK:-}" python3 -m rdma_cm.rust_api "$@"
