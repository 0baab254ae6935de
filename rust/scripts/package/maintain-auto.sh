# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
#
# The scripts of rust-rdma-cm-auto. Each sets script.

follow=/usr/src/rust-rdma-cm/rust/scripts/package/follow

case "$script $1" in
'postinst configure' | 'postinst triggered' | 'postinst abort-'*)
	getent group rdma >/dev/null || groupadd --system rdma
	# A trigger must not fail the installation of a kernel that has set it off.
	$follow add || echo "rust-rdma-cm: $follow add has failed" >&2
	;;
'prerm remove')
	$follow remove
	rmdir /var/lib/rust-rdma-cm /usr/lib/rust-rdma-cm 2>/dev/null || true
	;;
esac
