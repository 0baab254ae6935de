# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The two kernels. Each cache entry holds build/, vmlinuz and lib/modules/.

SERIES=7.3
SCRIPTS=rust/scripts

fetch_linux() {
	sandbox_online env -C "/cache/$1" "/src/$SCRIPTS/fetch-linux" "$SERIES"
}

# Sets LINUX.
need_linux() {
	LINUX=linux-$SERIES-$(digest <"$PROJECT/$SCRIPTS/fetch-linux")
	cached "$LINUX" "Debian's Linux $SERIES: image, modules and source (about 1 min)" fetch_linux
}

# The version of the Debian packages in LINUX.
linux_version() {
	sed -n 's/.* Debian \(.*\)"/\1/p' "$CACHE/$LINUX"/debian/usr/src/linux-headers-*/include/generated/package.h
}

make_kernel() {
	sandbox env -C "/cache/$1" "/src/$SCRIPTS/build-$FLAVOUR-kernel" "/cache/$LINUX"
}

# Not the root's key: a new guest program must not cost a kernel build.
compiler_versions() {
	awk '$1 == "Package:" { wanted = $2 ~ /^(rustc|bindgen|clang-[0-9]+|gcc-[0-9]+)$/ }
	     wanted && $1 == "Version:"' "$CACHE/$ROOT/fs/var/lib/dpkg/status"
}

# need_kernel release|debug: sets FLAVOUR and KERNEL.
need_kernel() {
	local what inputs

	FLAVOUR=$1
	inputs=("$PROJECT/$SCRIPTS/build-$FLAVOUR-kernel")
	case $FLAVOUR in
	release)
		what="Rust metadata for Debian's kernel (about 3 min)"
		;;
	debug)
		what="debug kernel with KASAN and lockdep (about 20 min on 2 cores)"
		inputs+=("$PROJECT/selftests/vm/debug.config")
		;;
	*)
		die "the kernel is 'release' or 'debug', not '$FLAVOUR'"
		;;
	esac
	need_root
	need_linux
	KERNEL=$FLAVOUR-$({
		echo "$LINUX"
		compiler_versions
		cat "$CACHE/$LINUX/release" "${inputs[@]}"
	} | digest)
	cached "$KERNEL" "$what" make_kernel
}
