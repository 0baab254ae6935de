#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The interface of selftests/vm/run, on Debian's kernel.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

run() {
	selftests/vm/run --timeout 300 "$@"
}

test_command_output_status_and_mounts() {
	local status=0

	echo hello >"$SCRATCH/in"
	# shellcheck disable=SC2016 # For the guest's shell.
	run --cm ib_cm --share "$SCRATCH" -- bash -ec '
		test "$1" = "two  words" -a "$EUID" = 0
		touch /tmp/file /run/file
		for type in proc sysfs configfs debugfs; do grep -q " $type " /proc/mounts; done
		test "$(ls /sys/class/net)" = lo
		cp /mnt/share/in /mnt/share/out
		modprobe ib_cm
		ls /sys/module/rust_rdma/holders
		echo complaint >/dev/stderr
		sleep 1000 &
		exit 42' bash 'two  words' >"$SCRATCH/stdout" 2>"$SCRATCH/stderr" || status=$?
	cat "$SCRATCH"/std{out,err}
	[ "$status" = 42 ]
	[ "$(<"$SCRATCH/stdout")" = ib_cm ]
	grep -qx complaint "$SCRATCH/stderr"
	cmp "$SCRATCH"/{in,out}
}

test_shell_on_the_c_stack() {
	expect 0 '^/lib/modules/.*/kernel/drivers/infiniband/core/ib_cm.ko' \
		run --cm c <<<'modprobe ib_cm && modinfo -n ib_cm'
}

test_kernel_warning_fails() {
	expect 125 'reported a fault' run -- sh -c 'echo "<4>WARNING: made up" >/dev/kmsg'
}

test_timeout_fails() {
	expect 124 'timed out' run --timeout 2 -- sleep 1000
}

test_bad_options() {
	expect 125 'unknown option' run --nonsense
	expect 125 "no Rust module 'ib_core'" run --cm ib_cm,ib_core -- true
	expect 125 "'release' or 'debug'" run --kernel fast -- true
	expect 125 'not a directory' run --share /nonexistent -- true
	expect 125 'number of seconds' run --timeout soon -- true
	expect 125 'needs a value' run --cm
	ARCH=mips expect 125 'ARCH is x86_64 or arm64' run -- true
	KERNEL=fastest expect 125 'no kernel of Debian' run -- true
	KERNEL=6.12 expect 125 "for Linux $SERIES only" run -- true
	ARCH=amd64 KERNEL=rt-arm64 expect 125 'is not for ARCH=amd64' run -- true
}

need_kernel release
run_tests command_output_status_and_mounts shell_on_the_c_stack kernel_warning_fails timeout_fails bad_options
