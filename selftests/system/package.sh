#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# package.sh [TEST...]: the package, and a module built against it, where there is no checkout.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

# With what they depend on. depmod would take minutes over all of Debian's under emulation.
GUEST_MODULES='rdma_rxe rdma_ucm ib_isert ib_iser nvme_rdma sd_mod veth iw_cxgb4'

fetch_headers() {
	sandbox_online env -C "/cache/$1" "/src/$SCRIPTS/fetch-packages" \
		{"linux-headers-${RELEASE%%-*}-common","linux-kbuild-${RELEASE%%-*}"}"=$(linux_version)"
}

# with_dependencies MODULE...: prints their files, relative to the kernel's tree.
with_dependencies() {
	local module file

	for module; do
		file=$(cd "$STOCK" && find kernel -name "${module//[-_]/[-_]}.ko*")
		echo "$file"
		# shellcheck disable=SC2046 # A list of names.
		with_dependencies $(sandbox modinfo -F depends "/cache/${STOCK#"$CACHE"/}/$file" | tr , ' ')
	done
}

# make_kernel_package FILE RELEASE MODULE...: stands for Debian's linux-modules package, with fewer files.
make_kernel_package() {
	local tree=$SCRATCH/kernel release=$2

	rm -rf "$tree"
	mkdir -p "$tree/DEBIAN" "$tree/usr/lib/modules/$release"
	printf '%s\n' "Package: linux-modules-$release" "Version: $(linux_version)" "Architecture: $TARGET" \
		'Maintainer: test' 'Description: test' >"$tree/DEBIAN/control"
	with_dependencies "${@:3}" | sort -u | env -C "$STOCK" xargs cp --parents -t "$PWD/$tree/usr/lib/modules/$release"
	touch "$tree/usr/lib/modules/$release"/modules.{order,builtin,builtin.modinfo}
	sandbox dpkg-deb --root-owner-group -Znone --build "$tree" "$1"
}

test_signed_package_builds() {
	sandbox openssl req -new -x509 -newkey rsa:2048 -nodes -subj /CN=test-key/ -days 36500 -outform DER \
		-keyout "$SCRATCH/key" -out "$SCRATCH/certificate"
	make --no-print-directory deb "SIGN_KEY=$PWD/$SCRATCH/key" "SIGN_CERT=$PWD/$SCRATCH/certificate" | tee "$SCRATCH/said"
	mv "$(sed -n 's/^Built: //p' "$SCRATCH/said")" "$SCRATCH/share/ours.deb"
	sandbox dpkg-deb -x "$SCRATCH/share/ours.deb" "$SCRATCH/files"
	expect 0 '^test-key$' sandbox modinfo -F signer "$SCRATCH/files/usr/lib/modules/$RELEASE/updates/rust-rdma-cm/ib_cm.ko"
	echo '#include <rdma/ib_user_cm_ioctl.h>' | sandbox cc -fsyntax-only "-I$SCRATCH/files/usr/include" -xc -
}

# In a root that has Debian's header packages and ours, and neither the checkout nor the cache.
test_samples_build_outside() {
	local files=$PWD/$SCRATCH/files base=$CACHE/$ROOT/fs debian=$CACHE/$LINUX/debian entry binds=()

	needs signed_package_builds
	cp -r "$files/usr/share/doc/rust-rdma-cm/samples" "$SCRATCH/share"
	for entry in "$base"/usr/lib/* "$CACHE/$HEADERS"/usr/{lib,src}/* "$debian"/usr/{lib,src}/* "$files"/usr/lib/rust-rdma-cm; do
		if [ -L "$entry" ]; then
			binds+=(--symlink "$(readlink "$entry")" "/usr/${entry##*/usr/}")
		else
			binds+=(--ro-bind "$entry" "/usr/${entry##*/usr/}")
		fi
	done
	sandbox --tmpfs /usr/lib --tmpfs /usr/src "${binds[@]}" --tmpfs /src --tmpfs /cache \
		--bind "$PWD/$SCRATCH/share/samples" /tmp/mine --chdir /tmp/mine sh -ec "
			make -j2 -C /usr/lib/rust-rdma-cm/$RELEASE M=\$PWD
			cc -o echo_peer echo_peer.c -lrdmacm -libverbs"
}

test_in_a_guest() {
	needs samples_build_outside
	# shellcheck disable=SC2086 # A list of names.
	make_kernel_package "$SCRATCH/share/kernel.deb" "$RELEASE" $GUEST_MODULES
	cp -r selftests/lib selftests/system/package/guest.py Documentation/installing.rst "$SCRATCH/share"
	selftests/vm/run --cm c --share "$SCRATCH/share" -- env "SOAK=${SOAK:-}" python3 guest.py | sed -u 's/^/# /'
}

test_upgrades() {
	local next=7.3.99+next

	need_modules
	make_kernel_package "$UPGRADES/kernel.deb" "$RELEASE" rdma_ucm
	make_kernel_package "$UPGRADES/next-kernel.deb" "$next" rdma_ucm
	sandbox selftests/system/package/build "$UPGRADES" "$MODULES" "$RELEASE" "$next"
	# The capabilities hold only in the sandbox's namespaces, where it mounts overlays.
	sandbox --unshare-user --cap-add ALL env -C "$UPGRADES" "RUNNING=$RELEASE" "NEXT=$next" \
		PYTHONPATH=/src/selftests python3 -m system.package.upgrades | sed -u 's/^/# /'
}

test_their_states_load_in_a_guest() {
	needs upgrades
	selftests/vm/run --cm c --share "$UPGRADES" -- env PYTHONPATH=/src/selftests python3 -m system.package.states |
		sed -u 's/^/# /'
}

need_kernel release
RELEASE=$(<"$CACHE/$LINUX/release")
STOCK=$CACHE/$LINUX/debian/usr/lib/modules/$RELEASE
HEADERS=headers-$({ linux_version && cat "$SCRIPTS/fetch-packages"; } | digest)
cached "$HEADERS" "the rest of Debian's header packages" fetch_headers
UPGRADES=$SCRATCH/upgrades
mkdir "$SCRATCH/share" "$UPGRADES"
run_tests signed_package_builds samples_build_outside in_a_guest upgrades their_states_load_in_a_guest
