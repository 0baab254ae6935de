#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# verbs.sh [TEST...]: runs verbs.py in a guest.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

with_rc_end rdma_cm.verbs "$@"
