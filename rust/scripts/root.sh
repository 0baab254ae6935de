# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The Debian roots: toolchain, QEMU and the guest's programs.

KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

# root_packages KIND...
root_packages() {
	local IFS='|'

	sed -nE "s/^($*): //p" "$PROJECT/rust/scripts/root-packages" | xargs | tr ' ' ,
}

check_prerequisites() {
	local missing=()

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

# bootstrap DIR OPTION...
bootstrap() {
	local fs=$1 mirror

	mirror=$(debian_mirror)
	[ ! -e "$fs" ] || chmod -R u+rwX "$fs"
	rm -rf "$fs"
	mkdir "$fs"
	# Through tar, so that every file belongs to the caller.
	mmdebstrap --verbose --format=tar --keyring="$KEYRING" "${@:2}" "$SUITE" - ${mirror:+"$mirror"} |
		tar -x -C "$fs" --no-same-owner --exclude='./dev/*'
	mkdir -p "$fs"/{cache,src,mnt/{guest,share},usr/lib/modules}
	touch "$fs"/etc/{hosts,resolv.conf}
}

make_root() {
	bootstrap "$CACHE/$1/fs" --variant=apt --include="$PACKAGES"
}

# The host cannot run this root's programs, so its packages are only unpacked.
make_foreign_root() {
	local fs=$CACHE/$1/fs

	bootstrap "$fs" --variant=extract --architectures="$TARGET" --skip=check/qemu --include='?essential' --include="$PACKAGES"
	cp "$CACHE/$ROOT"/fs/etc/{passwd,group,nsswitch.conf} "$fs/etc"
	ln -s mawk "$fs/usr/bin/awk"
	ln -s /proc/mounts "$fs/etc/mtab"
	# With its compiled files, Python starts in a tenth of the time.
	sandbox python3 -m compileall -q -s "/cache/$1/fs" -p / "/cache/$1/fs/usr/lib/python3"{,.*}
}

# Sets ROOT, and GUEST to the root that guests get.
need_root() {
	local kind=guest

	[ -z "$CROSS" ] || kind=cross
	PACKAGES=$(root_packages tools "for-$TARGET" "$kind")
	ROOT=root-$({ echo "$PACKAGES"; declare -f bootstrap make_root; } | digest)
	[ -e "$CACHE/$ROOT/.complete" ] || check_prerequisites
	cached "$ROOT" "Debian 13 root with the toolchain and QEMU (about 4 min)" make_root
	GUEST=$ROOT
	[ -n "$CROSS" ] || return 0
	PACKAGES=$(root_packages guest foreign)
	GUEST=root-$TARGET-$({ echo "$PACKAGES"; declare -f bootstrap make_foreign_root; } | digest)
	cached "$GUEST" "Debian 13 root for $TARGET guests (about 2 min)" make_foreign_root
}

# lend_to_host PROGRAM FILE: makes FILE run the root's PROGRAM outside the sandbox, on the root's libraries.
lend_to_host() {
	local fs=$CACHE/$ROOT/fs libraries=$CACHE/$ROOT/fs/usr/lib/${CPU_NAME[$HOST]}-linux-gnu

	mkdir -p "${2%/*}"
	printf '#!/bin/bash\nexec %q --library-path %q %q "$@"\n' \
		"$libraries"/ld-linux-*.so.? "$libraries:$fs/usr/lib" "$fs$1" >"$2"
	chmod +x "$2"
}
