#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# target_faults.sh [TEST...]: runs target_faults/ in a guest.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

with_rc_end rdma_cm.target_faults "$@"
