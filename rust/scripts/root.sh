# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The Debian root: toolchain, QEMU and the guest's programs.

SUITE=trixie
KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

root_packages() {
	grep -v '^#' "$PROJECT/rust/scripts/root-packages" | xargs | tr ' ' ,
}

check_prerequisites() {
	local missing=()

	[ "$(uname -m)" = x86_64 ] || die "the test machine needs an x86-64 host"
	command -v mmdebstrap >/dev/null || missing+=(mmdebstrap)
	command -v bwrap >/dev/null || missing+=(bubblewrap)
	[ "$EUID" = 0 ] || command -v newuidmap >/dev/null || missing+=(uidmap)
	[ -e "$KEYRING" ] || missing+=(debian-archive-keyring)
	[ ${#missing[@]} = 0 ] ||
		die "missing packages; run: sudo apt-get install ${missing[*]}"
	bwrap --unshare-all --ro-bind / / true ||
		die "this user may not create namespaces; run as root, or see Documentation/building.rst"
}

# Prints nothing on a host that is not Debian; mmdebstrap then uses its default.
debian_mirror() {
	if [ -n "${MIRROR:-}" ]; then
		echo "$MIRROR"
	else
		# shellcheck disable=SC2016 # apt expands it.
		apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' |
			sed -n '/^http/{p;q}'
	fi
}

make_root() {
	local fs=$CACHE/$1/fs mirror

	mirror=$(debian_mirror)
	[ ! -e "$fs" ] || chmod -R u+rwX "$fs"
	rm -rf "$fs"
	mkdir "$fs"
	# Through tar, so that every file belongs to the caller.
	mmdebstrap --verbose --variant=apt --format=tar --keyring="$KEYRING" \
		--include="$(root_packages)" "$SUITE" - ${mirror:+"$mirror"} |
		tar -x -C "$fs" --no-same-owner --exclude='./dev/*'
	mkdir -p "$fs"/{cache,src,mnt/share,usr/lib/modules}
	touch "$fs"/etc/{hosts,resolv.conf}
}

# Sets ROOT.
need_root() {
	ROOT=root-$({ root_packages; declare -f make_root; } | digest)
	[ -e "$CACHE/$ROOT/.complete" ] || check_prerequisites
	cached "$ROOT" "Debian 13 root with the toolchain and QEMU (about 4 min)" make_root
}

# lend_to_host PROGRAM FILE: makes FILE run the root's PROGRAM outside the sandbox, on the root's libraries.
lend_to_host() {
	local fs=$CACHE/$ROOT/fs libraries=$CACHE/$ROOT/fs/usr/lib/x86_64-linux-gnu

	mkdir -p "${2%/*}"
	printf '#!/bin/bash\nexec %q --library-path %q %q "$@"\n' \
		"$libraries/ld-linux-x86-64.so.2" "$libraries:$fs/usr/lib" "$fs$1" >"$2"
	chmod +x "$2"
}
