# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Two guests on one cable; lib/pair.py is the inside of each. Needs lib/ktap.sh.

# guest END CM MODULE
guest() {
	VM_CABLE=$1 VM_APPEND="kmemleak=off ${VM_APPEND:-}" selftests/vm/run --cm "$2" --kernel "$PAIR_KERNEL" \
		--share "$SCRATCH" --timeout "${PAIR_TIMEOUT:-900}" -- \
		env -C /src/selftests "${PAIR_SETTINGS[@]}" python3 -m "$3" "$2"
}

# run_pair MODULE: runs a Python module on our stack and on the C one.
run_pair() {
	local status=0

	guest b c "$1" >"$SCRATCH/c.log" 2>&1 &
	guest a rust "$1" || status=$?
	wait $! || status=$?
	cat "$SCRATCH/c.log"
	return "$status"
}

# selftests/run chooses it.
PAIR_KERNEL=${PAIR_KERNEL:-release}
PAIR_SETTINGS=()
