# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The scripts of the build, and what the tests need beyond them.

# shellcheck source=rust/scripts/all.sh
. "${BASH_SOURCE[0]%/*}/../../rust/scripts/all.sh"

# Where the guests' programs are built.
PROGRAMS=.build/programs${CROSS:+-$TARGET}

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

# compile SOURCE [OPTION...]: makes a program for the guests in PROGRAMS, from SOURCE.c.
# The caller is at the top of the checkout.
compile() {
	local program=$PROGRAMS/${1##*/} compiler=(cc)

	[ "$program" -nt "$1.c" ] && [ -z "$(find include/uapi "${1%/*}" -name '*.h' -newer "$program")" ] && return
	mkdir -p "$PROGRAMS"
	[ -z "$CROSS" ] || compiler=("${CROSS}gcc" "--sysroot=/cache/$GUEST/fs")
	[[ ${2:-} != --target=* ]] || compiler=(clang)
	# Another suite may be running it.
	sandbox "${compiler[@]}" -O1 -Wall -Wextra -Werror -Iinclude/uapi -o "$program.$$" "$1.c" "${@:2}"
	mv "$program.$$" "$program"
}

# For Caller32 of caller.py.
compile_relay32() {
	local -A targets=([amd64]=i386-linux-gnu [arm64]=armv7a-linux-gnueabi)

	compile selftests/lib/relay32 "--target=${targets[$TARGET]}" -fuse-ld=lld -nostdlib -static -fno-pie
}
