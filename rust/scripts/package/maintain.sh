# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
#
# The package's four scripts. Each sets script, release and kernel_version, and has index.sh.

# Prints the releases whose index names our modules.
indexing_ours() {
	for tree in /lib/modules/*; do
		! indexes_ours "${tree##*/}" || echo "${tree##*/}"
	done
}

case "$script $1" in
'preinst install' | 'preinst upgrade')
	withdraw "$release"
	# Version 0.1.0 does not withdraw its modules, and runs depmod before they go.
	for other in $(indexing_ours); do
		! dpkg-query -L rust-rdma-cm 2>/dev/null | grep -qF "/modules/$other/$OURS" || withdraw "$other"
	done
	;;
'prerm remove' | 'prerm upgrade')
	withdraw "$release"
	;;
'postinst configure' | 'postinst abort-'*)
	getent group rdma >/dev/null || groupadd --system rdma
	refresh "$release"
	# An upgrade of 0.1.0 to itself, for another kernel, has left such an index.
	for other in $(indexing_ours); do
		[ -d "/lib/modules/$other/$OURS" ] || refresh "$other"
	done
	;;
'postrm upgrade')
	# After an upgrade to a build for another kernel, this one goes back to its own modules.
	[ "${2#*+linux}" = "$kernel_version" ] || refresh_initramfs "$release"
	end_hold
	;;
'postrm remove')
	refresh "$release"
	;;
'postrm abort-'*)
	end_hold
	;;
esac
