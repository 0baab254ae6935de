# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# For the suites that run on the host. A suite's arguments name the cases to run.

# shellcheck source=selftests/lib/all.sh
. "${BASH_SOURCE[0]%/*}/all.sh"
cd "$PROJECT" || exit
need_kselftest
# shellcheck source=/dev/null
. "$KSELFTEST/ktap_helpers.sh"

CASES=("$@")
# Within the checkout, so that the sandbox sees it too.
SCRATCH=$(mktemp -d .build/test.XXXXXX)
trap 'rm -rf "$SCRATCH"' EXIT

# needs NAME: runs test_NAME, whose results the caller uses, unless it has passed already.
needs() {
	[ ! -e "$SCRATCH/$1.passed" ] || return 0
	"test_$1"
	touch "$SCRATCH/$1.passed"
}

# run_tests NAME...: runs each test_NAME under set -e, showing its output if it fails, and exits.
run_tests() {
	local name status

	for name in "${CASES[@]}"; do
		[[ " $* " = *" $name "* ]] || die "there is no case '$name'; there are: $*"
	done
	[ ${#CASES[@]} = 0 ] || set -- "${CASES[@]}"
	ktap_print_header
	ktap_set_plan $#
	for name; do
		# Not as the condition of an "if", which would switch set -e off.
		(set -euo pipefail && needs "$name") >"$SCRATCH/log" 2>&1
		status=$?
		if [ "$status" = 0 ]; then
			grep '^# ' "$SCRATCH/log"
			ktap_test_pass "$name"
		else
			sed 's/^/# /' "$SCRATCH/log"
			ktap_test_fail "$name"
		fi
	done
	ktap_finished
}

# with_rc_end MODULE [CASE...]: runs a Python suite that uses rc_end.py, in a guest with kmemleak.
with_rc_end() {
	compile selftests/lib/rc_end -shared -fPIC -lrdmacm -libverbs &&
		selftests/vm/run --kernel "${PAIR_KERNEL:-debug}" ${SOAK:+--timeout 7200} -- \
			env -C /src/selftests "SOAK=${SOAK:-}" "SEED=${SEED:-}" python3 -m "$@"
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
