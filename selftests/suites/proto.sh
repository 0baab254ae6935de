#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The protocol core's tests, under cargo.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

need_root
sandbox cargo test --offline --no-fail-fast --manifest-path rust/proto/Cargo.toml \
	--target-dir .build/cargo >"$SCRATCH/log" 2>&1
status=$?
[ "$status" = 0 ] || sed 's/^/# /' "$SCRATCH/log"
echo 'KTAP version 1'
awk '$1 == "test" && $3 == "..." { lines = lines ($4 == "ok" ? "ok " : "not ok ") ++count " " $2 "\n" }
     END { printf "1..%d\n%s", count, lines }' "$SCRATCH/log"
exit "$status"
