# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# For the suites that run on the host.

# shellcheck source=selftests/vm/lib/all.sh
. "${BASH_SOURCE[0]%/*}/../vm/lib/all.sh"
cd "$PROJECT" || exit

# Within the checkout, so that the sandbox sees it too.
mkdir -p .build
SCRATCH=$(mktemp -d .build/test.XXXXXX)
trap 'rm -rf "$SCRATCH"' EXIT

# run_tests NAME...: runs each test_NAME under set -e, showing its output if it fails.
run_tests() {
	local name number=0 failed=0 status

	printf 'KTAP version 1\n1..%d\n' $#
	for name; do
		number=$((number + 1))
		# Not as the condition of an "if", which would switch set -e off.
		(set -euo pipefail && "test_$name") >"$SCRATCH/log" 2>&1
		status=$?
		if [ "$status" = 0 ]; then
			grep '^# ' "$SCRATCH/log"
			echo "ok $number $name"
		else
			sed 's/^/# /' "$SCRATCH/log"
			echo "not ok $number $name"
			failed=1
		fi
	done
	return "$failed"
}

# expect STATUS PATTERN COMMAND...: COMMAND must exit so, and print a matching line.
expect() {
	local wanted=$1 pattern=$2 status=0 output
	shift 2

	output=$("$@" 2>&1) || status=$?
	if [ "$status" != "$wanted" ] || ! grep -qE -- "$pattern" <<<"$output"; then
		printf '%s\nwanted status %s and /%s/, got status %s:\n%s\n' "$*" "$wanted" "$pattern" "$status" "$output"
		return 1
	fi
}
