#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# For a soak: the short form of some suites, on each further kernel and machine.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

suites() {
	SOAK='' selftests/run "$@" | tee "$SCRATCH/said"
	grep -E '^(ok |[0-9]+ passed)' "$SCRATCH/said" | sed 's/^/# /'
}

test_kernel_that_is_gone() {
	expect 2 'KERNEL_MIRROR=URL takes it from a mirror' make "KERNEL=$SERIES.999"
}

test_arm64_demo() {
	expect 0 '^Linux .*-arm64 is up' make demo ARCH=arm64
}

test_arm64() {
	ARCH=arm64 suites apps ucm notify ipoib_parity
}

test_arm64_package() {
	make --no-print-directory deb ARCH=arm64 | tee "$SCRATCH/said"
	sandbox dpkg-deb -x "$(sed -n 's/^Built: \(.*_arm64.deb\)/\1/p' "$SCRATCH/said")" "$SCRATCH/files"
	sandbox readelf -h "$SCRATCH"/files/usr/{bin/rdma-cm,lib/modules/*/updates/*/*.ko} >"$SCRATCH/headers"
	[ "$(grep -c 'Machine: *AArch64' "$SCRATCH/headers")" = 7 ]
}

# Debian's kernel cannot fail an allocation.
test_real_time() {
	KERNEL=rt TEST_KERNEL=release suites apps notify:race notify:establish_race
}

# The word before each export is the type that a call through a pointer expects. One that wraps a
# Rust function has it from the C compiler.
test_cfi_types_of_exports() {
	local module

	ARCH=arm64 KERNEL=rt selftests/vm/run --kernel cfi -- true
	for module in .build/cfi-rt-arm64/{ib,iw,rdma}_cm.ko; do
		sandbox llvm-objdump --syms --disassemble "$module" | awk '
			$NF ~ /^__ksymtab_/ && $NF !~ /_strings$/ { exported[substr($NF, 11)] = ++count }
			$NF ~ /^__kcfi_typeid_/ { expected[substr($NF, 15)] = "0x" substr($1, 9) }
			/\.word/ { word = $NF }
			/>:$/ { found[substr($2, 2, length($2) - 3)] = word }
			END {
				for (it in exported) if (!found["rust_" it] && found[it] "" != expected[it]) wrong = wrong " " it
				print count " exports, of which these have a wrong type:" wrong
				exit !count || wrong != ""
			}'
	done
}

# The C ib_cm, which other cases of apm use, cannot be called with interrupts off there.
test_real_time_with_lockdep() {
	ARCH=arm64 KERNEL=rt TEST_KERNEL=cfi suites notify apm:{rounds_through_rdma_cm,rounds_through_ucm}
}

# Between them these suites have each kind of call from C to Rust and back. The ULPs are the kernel's own.
test_cfi_and_modversions() {
	# As on Debian's kernel: the C rdma_cm shows a path that it has not filled in.
	export VM_APPEND=init_on_alloc=1
	TEST_KERNEL=cfi suites apps rust_api diagnosis iwarp ipoib_parity rdma_parity apm:lap_and_apr \
		ucm:{sample,random_commands} ucma:random_commands
}

run_tests kernel_that_is_gone arm64_demo arm64 arm64_package real_time real_time_with_lockdep \
	cfi_types_of_exports cfi_and_modversions
