# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Building this project's modules for the kernel of need_kernel.

# kbuild DIR [MAKE_ARGUMENT...]: builds into DIR, relative to the checkout.
kbuild() {
	local out=$1 options=()
	shift

	[ "$FLAVOUR" = release ] || options+=(LLVM=1)
	mkdir -p "$PROJECT/$out"
	for_target flock "/src/$out.lock" make -s "-j$(nproc)" -C "/cache/$KERNEL_DIR/build" "${options[@]}" \
		M=/src "MO=/src/$out" RDMA_CM_SELFTESTS=m CONFIG_DEBUG_INFO_BTF_MODULES= \
		"RDMA_CM_WERROR=${RDMA_CM_WERROR:-}" "$@" modules </dev/null >&2
}

# build_tool DIR
build_tool() {
	local options=() sysroot=/cache/$GUEST/fs

	[ -z "$CROSS" ] || options=(--setenv CARGO_BUILD_TARGET "${TRIPLE/-/-unknown-}"
		--setenv RUSTFLAGS "--sysroot=$sysroot/usr -Clinker=${CROSS}gcc -Clink-arg=--sysroot=$sysroot")
	sandbox "${options[@]}" rust/scripts/build-tool "$1" </dev/null >&2
}

# Sets MODULES, relative to the checkout.
need_modules() {
	MODULES=.build/$FLAVOUR$VARIANT
	[ -e "$PROJECT/$MODULES/ib_cm.ko" ] || echo "[setup] the modules, for the $FLAVOUR kernel" >&2
	kbuild "$MODULES" || die "the modules did not build"
	build_tool "$MODULES" || die "the rdma-cm tool did not build"
}
