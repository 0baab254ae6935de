# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Building this project's modules for the kernel of need_kernel, and its programs.

# kbuild DIR [MAKE_ARGUMENT...]: builds into DIR, relative to the checkout.
kbuild() {
	local out=$1 llvm=()
	shift

	[ "$FLAVOUR" != debug ] || llvm=(LLVM=1)
	mkdir -p "$PROJECT/$out"
	sandbox flock "/src/$out.lock" make -s "-j$(nproc)" -C "/cache/$KERNEL/build" "${llvm[@]}" \
		M=/src "MO=/src/$out" RDMA_CM_SELFTESTS=m CONFIG_DEBUG_INFO_BTF_MODULES= "$@" \
		modules </dev/null >&2
}

# Sets MODULES, relative to the checkout.
need_modules() {
	MODULES=.build/$FLAVOUR
	[ -e "$PROJECT/$MODULES/ib_cm.ko" ] || echo "[setup] the modules, for the $FLAVOUR kernel" >&2
	kbuild "$MODULES" || die "the modules did not build"
}

# compile SOURCE [OPTION...]: makes a program for the guests in .build/programs, from SOURCE.c.
# The caller is at the top of the checkout.
compile() {
	local program=.build/programs/${1##*/}

	[ "$program" -nt "$1.c" ] && [ -z "$(find include/uapi -newer "$program")" ] && return
	mkdir -p .build/programs
	# Another suite may be running it.
	sandbox cc -O1 -Wall -Wextra -Werror -Iinclude/uapi -o "$program.$$" "$1.c" "${@:2}"
	mv "$program.$$" "$program"
}
