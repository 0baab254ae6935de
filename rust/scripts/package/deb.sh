# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# What the making of both packages shares. They are made from the top of the checkout, for ARCH.

# shellcheck disable=SC2034 # Both scripts use it.
VERSION=$(sed -n 's/^version = "\(.*\)"/\1/p' rust/proto/Cargo.toml)
ARCHITECTURE=$(dpkg --print-architecture)
[ "${ARCH:-}" != arm64 ] || ARCHITECTURE=arm64

umask 022
TREE=$(mktemp -d)
trap 'rm -rf "$TREE"' EXIT
chmod 755 "$TREE"
mkdir "$TREE/DEBIAN"

# script NAME SETTINGS FILE...
script() {
	printf '%s\n' '#!/bin/sh' 'set -e' "script=$1 $2" | cat - "${@:3}" >"$TREE/DEBIAN/$1"
	chmod 755 "$TREE/DEBIAN/$1"
}

# pack NAME VERSION: takes the other fields from its input, and prints the file's name.
pack() {
	local package=.build/$1_$2_$ARCHITECTURE.deb fields

	fields=$(cat)
	install -D -m 644 COPYING "$TREE/usr/share/doc/$1/copyright"
	cat >"$TREE/DEBIAN/control" <<-END
		Package: $1
		Version: $2
		Architecture: $ARCHITECTURE
		Section: kernel
		Priority: optional
		Maintainer: rust-rdma-cm <root@localhost>
		Installed-Size: $(du -sk "$TREE" | cut -f1)
		$fields
	END
	dpkg-deb --root-owner-group -Zzstd -z3 --build "$TREE" "$package" >/dev/null
	echo "$package"
}
