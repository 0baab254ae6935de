#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Scenes in which hosts die, stall or move; see Documentation/weather.rst.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"
# shellcheck source=selftests/lib/pair.sh
. selftests/lib/pair.sh
set -e

need_kernel "$PAIR_KERNEL"
need_modules
compile selftests/system/weather/actor -lrdmacm -libverbs

program=$(sandbox env -C /src/selftests "SOAK=${SOAK:-}" "SEED=${SEED:-}" "SCENES=${*:-${SCENES:-}}" \
	python3 -m system.weather.program)
read -r guests names <<<"$program"
PAIR_TIMEOUT=$([ -n "${SOAK:-}" ] && echo 3600 || echo 900)
if [ "$PAIR_KERNEL" = debug ]; then
	# There one large scene keeps the CPUs busy, and the bystanders of others would be overdue.
	AT_ONCE=${AT_ONCE:-1}
	PAIR_TIMEOUT=$((8 * PAIR_TIMEOUT))
fi
PAIR_TIMEOUT=${TIMEOUT:-$PAIR_TIMEOUT}
PAIR_SETTINGS=("SOAK=${SOAK:-}" "SCENES=$names" "OURS_ONLY=${OURS_ONLY:-}" "TRACE=${TRACE:-}" "AT_ONCE=${AT_ONCE:-}")
if [ "$guests" = 2 ]; then
	run_pair system.weather
else
	VM_APPEND="kmemleak=off ${VM_APPEND:-}" selftests/vm/run --kernel "$PAIR_KERNEL" --timeout "$PAIR_TIMEOUT" -- \
		env -C /src/selftests "${PAIR_SETTINGS[@]}" python3 -m system.weather alone
fi
