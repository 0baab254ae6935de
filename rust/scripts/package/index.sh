# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
#
# Keeps a kernel's index of modules true at every moment: ours are withdrawn from it before their
# files change, and entered again once they are complete. Meanwhile the stock ones load.

OURS=updates/rust-rdma-cm
# It outlasts a reboot, since dpkg resumes a removal without running prerm again.
HOLD=/etc/depmod.d/rust-rdma-cm-unfinished.conf

# The kernel may have been removed along with ours.
has_kernel() {
	[ -d "/lib/modules/$1/kernel" ]
}

indexes_ours() {
	grep -qs "$OURS/" "/lib/modules/$1/modules.dep" "/lib/modules/$1/modules.dep.bin"
}

# Whoever runs depmod before end_hold passes ours over.
hold() {
	mkdir -p "${HOLD%/*}"
	echo "exclude ${OURS##*/}" >"$HOLD"
	sync "$HOLD"
}

end_hold() {
	rm -f "$HOLD"
}

# withdraw RELEASE: has that kernel load its stock modules, and leaves a hold.
withdraw() {
	hold
	if has_kernel "$1" && indexes_ours "$1"; then
		depmod "$1"
		sync -f "/lib/modules/$1"
	fi
}

# An initramfs has all that it needs, so an old one loads until the new one replaces it.
refresh_initramfs() {
	has_kernel "$1" && [ -e "/boot/initrd.img-$1" ] || return 0
	if command -v update-initramfs >/dev/null; then
		update-initramfs -u -k "$1"
	elif command -v dracut >/dev/null; then
		dracut --quiet --force "/boot/initrd.img-$1" "$1"
	fi
}

enforces_signatures() {
	grep -qs Y /sys/module/module/parameters/sig_enforce ||
		grep -qsE '\[(integrity|confidentiality)]' /sys/kernel/security/lockdown
}

# refresh RELEASE: has that kernel load whichever managers are installed now.
refresh() {
	end_hold
	has_kernel "$1" || return 0
	if [ -d "/lib/modules/$1/$OURS" ] || indexes_ours "$1"; then
		sync -f "/lib/modules/$1"
		depmod "$1"
	fi
	refresh_initramfs "$1"
	[ "$1" = "$(uname -r)" ] || return 0
	if [ -d /sys/module/ib_cm ]; then
		echo "The RDMA connection managers that are loaded stay in use until they are reloaded."
	fi
	if indexes_ours "$1" && enforces_signatures; then
		echo "This kernel enforces module signatures. Unless it trusts the key that rust-rdma-cm"
		echo "was signed with, it goes on loading its own RDMA connection managers."
	fi
}
