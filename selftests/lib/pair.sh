# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Two guests on one cable; lib/pair.py is the inside of each. Needs lib/ktap.sh.

# guest END CM KERNEL MODULE
guest() {
	VM_CABLE=$1 VM_APPEND="kmemleak=off ${VM_APPEND:-}" selftests/vm/run --cm "$2" --kernel "$3" \
		--share "$SCRATCH" --timeout "${PAIR_TIMEOUT:-900}" -- \
		env -C /src/selftests "${PAIR_SETTINGS[@]}" python3 -m "$4" "$2"
}

# run_pair MODULE [KERNEL]: runs a Python module on our stack and on the C one.
run_pair() {
	local status=0

	guest b c "${2:-$PAIR_KERNEL}" "$1" >"$SCRATCH/c.log" 2>&1 &
	guest a rust "${2:-$PAIR_KERNEL}" "$1" || status=$?
	wait $! || status=$?
	cat "$SCRATCH/c.log"
	return "$status"
}

PAIR_KERNEL=release
[ -z "${SOAK:-}" ] || PAIR_KERNEL=debug
PAIR_SETTINGS=()
