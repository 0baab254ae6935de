# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The kernels. Each cache entry holds build/, vmlinuz and lib/modules/.

SCRIPTS=rust/scripts

fetch_linux() {
	sandbox_online env -C "/cache/$1" "/src/$SCRIPTS/fetch-linux" "$LINUX_NAME" "$TARGET"
}

# Sets LINUX.
need_linux() {
	LINUX=linux-$LINUX_NAME-$(digest <"$PROJECT/$SCRIPTS/fetch-linux")
	cached "$LINUX" "Debian's Linux $LINUX_NAME: image, modules and source (about 1 min)" fetch_linux
}

# The version of the Debian packages in LINUX.
linux_version() {
	sed -n 's/.* Debian \(.*\)"/\1/p' "$CACHE/$LINUX"/debian/usr/src/linux-headers-*/include/generated/package.h
}

# for_target [BWRAP_OPTION...] COMMAND...: as sandbox, with Kbuild's names for the target.
for_target() {
	sandbox --setenv ARCH "${KBUILD_NAME[$TARGET]}" --setenv CROSS_COMPILE "$CROSS" "$@"
}

make_kernel() {
	for_target env -C "/cache/$1" "/src/$RECIPE" "/cache/$LINUX" "${CONFIGS[@]/#//src/}"
}

# Not the root's key: a new guest program must not cost a kernel build.
compiler_versions() {
	awk '$1 == "Package:" { wanted = $2 ~ /^(rustc|bindgen|clang-[0-9]+|gcc-[0-9]+)$/ }
	     wanted && $1 == "Version:"' "$CACHE/$ROOT/fs/var/lib/dpkg/status"
}

# need_kernel release|debug|cfi|patched: sets FLAVOUR and KERNEL_DIR.
need_kernel() {
	local what part

	FLAVOUR=$1 RECIPE=$SCRIPTS/build-test-kernel CONFIGS=(guest "$TARGET" "$1")
	# Ours are real-time, or have large pages, if Debian's is or has.
	for part in rt 16k; do
		[[ $LINUX_NAME- != *-$part-* ]] || CONFIGS+=("$part")
	done
	CONFIGS=("${CONFIGS[@]/#/selftests/vm/config/}")
	case $FLAVOUR in
	release)
		what="Rust metadata for Debian's kernel (about 3 min)"
		RECIPE=$SCRIPTS/build-release-kernel CONFIGS=()
		;;
	debug) what="debug kernel with KASAN and lockdep (about 20 min on 2 cores)" ;;
	cfi) what="kernel with CFI, MODVERSIONS and lockdep (about 10 min on 2 cores)" ;;
	patched) what="kernel to apply the patches to (about 10 min on 2 cores)" ;;
	*) die "the kernel is 'release' or 'debug', or else 'cfi' or 'patched', not '$FLAVOUR'" ;;
	esac
	need_root
	need_linux
	KERNEL_DIR=$FLAVOUR-$({
		echo "$LINUX"
		compiler_versions
		cd "$PROJECT" && cat "$CACHE/$LINUX/release" "$RECIPE" "${CONFIGS[@]}"
	} | digest)
	cached "$KERNEL_DIR" "$what" make_kernel
}
