# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The scripts of the build, and what the tests need beyond them.

# shellcheck source=rust/scripts/all.sh
. "${BASH_SOURCE[0]%/*}/../../rust/scripts/all.sh"

# Sets KSELFTEST to the kernel's helpers for selftests. Sandboxes and guests have them in .build.
need_kselftest() {
	local helpers=source/tools/testing/selftests/kselftest

	need_root
	need_linux
	# shellcheck disable=SC2034 # For ktap.sh.
	KSELFTEST=$CACHE/$LINUX/$helpers
	mkdir -p "$PROJECT/.build"
	ln -sfn "/cache/$LINUX/$helpers" "$PROJECT/.build/kselftest"
}

# compile SOURCE [OPTION...]: makes a program for the guests in .build/programs, from SOURCE.c.
# The caller is at the top of the checkout.
compile() {
	local program=.build/programs/${1##*/}

	[ "$program" -nt "$1.c" ] && [ -z "$(find include/uapi "${1%/*}" -name '*.h' -newer "$program")" ] && return
	mkdir -p .build/programs
	# Another suite may be running it.
	sandbox cc -O1 -Wall -Wextra -Werror -Iinclude/uapi -o "$program.$$" "$1.c" "${@:2}"
	mv "$program.$$" "$program"
}

# For Caller32 of caller.py.
compile_relay32() {
	compile selftests/lib/relay32 -m32 -nostdlib -static -fno-pie -I/usr/include/x86_64-linux-gnu
}
