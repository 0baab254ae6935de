#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The make targets, and the cache's set-up.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

exported() {
	awk -v module="$2" '$3 ~ "(^|/)" module "$" { print $2, $4 }' "$1" | sort
}

test_default_target() {
	expect 0 'ib_cm.ko .*ib_ucm.ko .*iw_cm.ko .*rdma_cm.ko .*rdma_ucm.ko .*rust_rdma.ko' make --no-print-directory
}

# Our additions are the GPL-only ones, and each is in a header of ours.
test_exports_are_the_stock_ones() {
	local module name

	for module in ib_cm:16 iw_cm:9 rdma_cm:36; do
		exported ".build/release$VARIANT/Module.symvers" "${module%:*}" >"$SCRATCH/ours"
		exported "$CACHE/$KERNEL_DIR/build/Module.symvers" "${module%:*}" >"$SCRATCH/stock"
		[ "$(wc -l <"$SCRATCH/stock")" = "${module#*:}" ]
		grep -v '_GPL$' "$SCRATCH/ours" | diff "$SCRATCH/stock" -
		awk '/_GPL$/ { print $1 }' "$SCRATCH/ours" | while read -r name; do
			grep -q "^ \* $name() - " "include/rdma/${module%:*}_ext.h"
		done
	done
}

test_large_frames() {
	local size

	for size in 1016 1024; do
		printf 'f%s: push %%rbx; sub $%s, %%rsp; ret\n' "$size" "$size"
	done | sandbox as -o "$SCRATCH/large.o"
	sandbox objdump -d --no-show-raw-insn "$SCRATCH/large.o" |
		sandbox awk -v limit=1024 -f rust/scripts/frames.awk >"$SCRATCH/found"
	[ "$(cut -d ' ' -f 2- "$SCRATCH/found")" = 'warning: the frame of f1024 is 1032 bytes, above 1024' ]
}

test_kdir() {
	expect 0 '^Built:.*ib_cm.ko' sandbox make "-j$(nproc)" "KDIR=/cache/$KERNEL_DIR/build"
}

test_install_and_uninstall() {
	local root=$SCRATCH/root make=(sandbox make "KDIR=/cache/$KERNEL_DIR/build" "DESTDIR=/src/$SCRATCH/root")

	expect 2 'KDIR must name a built kernel' make install
	"${make[@]}" install
	[ "$(find "$root"/lib/modules/*/updates -name '*.ko' | wc -l)" = 6 ]
	cp -r "$root/lib" "$SCRATCH/before"
	expect 2 nowhere "${make[@]}" install SIGN_KEY=nowhere
	diff -r "$root/lib" "$SCRATCH/before"
	expect 0 '^usage: rdma-cm' sandbox "$root/usr/bin/rdma-cm" --help
	# The tool stays for as long as any kernel has our modules.
	mkdir "$root/usr/lib/rust-rdma-cm/another"
	"${make[@]}" uninstall
	[ -x "$root/usr/bin/rdma-cm" ] && [ -z "$(find "$root" -name '*.ko')" ]
	rmdir "$root/usr/lib/rust-rdma-cm/another"
	"${make[@]}" uninstall
	[ -z "$(find "$root" -type f)" ]
}

test_kdir_says_what_it_lacks() {
	local kdir=$SCRATCH/kernel

	mkdir "$kdir"
	expect 2 'not a configured kernel' make "KDIR=$kdir"
	printf 'kernelversion:\n\t@echo 7.30.1\n' >"$kdir/Makefile"
	echo CONFIG_INFINIBAND=y >"$kdir/.config"
	for lack in 'Linux 7.3: this is version 7.30.1' CONFIG_RUST=y 'built-in ib_cm' ADDR_TRANS core_priv.h; do
		expect 2 "^  - .*$lack" make "KDIR=$kdir"
	done
	printf '%s\n' CONFIG_RUST=y CONFIG_INFINIBAND=m >"$kdir/.config"
	for lack in 'Rust metadata' Module.symvers; do
		expect 2 "^  - .*$lack" make "KDIR=$kdir"
	done
}

test_help() {
	for target in install deb deb-auto patches doc demo check test rust-project.json test-package soak format clean; do
		expect 0 "^make $target " make help
	done
	expect 2 "no suite 'nonsense'" make test T=nonsense
}

test_one_case() {
	expect 0 '^1 passed, 0 failed' make test T=ucm_abi:each_header_stands_alone
	expect 2 "no case 'nonsense'; there are: every_size" make test T=ucm_abi:nonsense
}

# As an editor outside the sandbox would find it.
test_rust_project() {
	local path

	make rust-project.json
	for path in rust/drivers/ib_cm/ib_cm.rs rust/rdma/lib.rs rust/kernel/lib.rs core/src/lib.rs; do
		grep -q "\"root_module\": \".*/$path\"" rust-project.json
	done
	sed -nE 's/.*"(root_module|proc_macro_dylib_path|sysroot|(RDMA|HCA)_BINDINGS)": "(.*)".*/\3/p' rust-project.json |
		xargs -d '\n' ls -d
	expect 0 '^rustc 1' .build/sysroot/bin/rustc --version
}

# Stands for a set-up step that hangs the first time.
slow_recipe() {
	echo "$BASHPID" >>"$CACHE/$1/attempts"
	[ "$(wc -l <"$CACHE/$1/attempts")" != 1 ] || sleep 600
}

test_interrupted_setup_resumes() {
	CACHE=$PWD/$SCRATCH/cache
	(cached step 'a step' slow_recipe) &
	until [ -s "$CACHE/step/attempts" ] && sleep 1; do sleep 0.1; done
	kill $!
	wait || true
	[ ! -e "$CACHE/step/.complete" ]
	cached step 'a step' slow_recipe
	cached step 'a step' slow_recipe
	[ "$(wc -l <"$CACHE/step/attempts")" = 2 ]
}

need_kernel release
run_tests default_target exports_are_the_stock_ones large_frames kdir install_and_uninstall kdir_says_what_it_lacks help \
	one_case rust_project interrupted_setup_resumes
