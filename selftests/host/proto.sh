#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The protocol core's tests, under cargo.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

need_root
need_linux
sandbox --setenv LINUX_SOURCE "/cache/$LINUX/source" \
	cargo test --offline --locked --no-fail-fast --manifest-path rust/proto/Cargo.toml \
	--target-dir .build/cargo -- --exact "$@" >"$SCRATCH/log" 2>&1
status=$?
[ "$status" = 0 ] || sed 's/^/# /' "$SCRATCH/log"
mapfile -t results < <(awk '$1 == "test" && $3 == "..." { print $2, $4 }' "$SCRATCH/log")
for name; do
	[[ " ${results[*]}" = *" $name "* ]] || die "there is no case '$name'"
done
ktap_print_header
ktap_set_plan ${#results[@]}
for result in "${results[@]}"; do
	ktap_test_result "${result% *}" test "${result#* }" = ok
done
ktap_print_totals
exit "$status"
