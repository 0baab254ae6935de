#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The package, and a module built against it, where there is no checkout.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

# With what they depend on. depmod would take minutes over all of Debian's under emulation.
GUEST_MODULES='rdma_rxe rdma_ucm ib_isert ib_iser sd_mod veth'

fetch_headers() {
	sandbox_online env -C "/cache/$1" "/src/$LIB/fetch-headers" "$RELEASE" "$(linux_version)"
}

# Stands for Debian's linux-modules package, with fewer files.
make_kernel_package() {
	local tree=$SCRATCH/kernel module

	mkdir -p "$tree/DEBIAN" "$tree/usr/lib/modules/$RELEASE"
	printf '%s\n' "Package: linux-modules-$RELEASE" "Version: $(linux_version)" 'Architecture: amd64' \
		'Maintainer: test' 'Description: test' >"$tree/DEBIAN/control"
	selftests/vm/run --cm c -- sh -c "modprobe -a --show-depends $GUEST_MODULES" |
		awk '$1 == "insmod" { sub(".*/'"${RELEASE//+/[+]}"'/", "", $2); print $2 }' | sort -u | while read -r module; do
		install -D -m 644 "$CACHE/$LINUX/debian/usr/lib/modules/$RELEASE/$module" "$tree/usr/lib/modules/$RELEASE/$module"
	done
	touch "$tree/usr/lib/modules/$RELEASE"/modules.{order,builtin,builtin.modinfo}
	sandbox dpkg-deb --root-owner-group -Znone --build "$tree" "$SCRATCH/share/kernel.deb"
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
	make_kernel_package
	cp -r selftests/lib selftests/suites/package_guest.py "$SCRATCH/share"
	selftests/vm/run --cm c --share "$SCRATCH/share" -- env "SOAK=${SOAK:-}" python3 package_guest.py | sed -u 's/^/# /'
}

need_kernel release
RELEASE=$(<"$CACHE/$LINUX/release")
HEADERS=headers-$({ linux_version && cat "$LIB/fetch-headers"; } | digest)
cached "$HEADERS" "the rest of Debian's header packages" fetch_headers
mkdir "$SCRATCH/share"
run_tests signed_package_builds samples_build_outside in_a_guest
