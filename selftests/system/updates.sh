#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# For a soak: rust-rdma-cm-auto in a copy of the root, where apt installs Debian's own kernels.
# The builds run in the sandbox, and a guest then boots with what they have left.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

# inside COMMAND: runs a line of shell on the machine.
inside() {
	sandbox_online --bind "$MACHINE" / --proc /proc --dev /dev --bind "$PWD/$SCRATCH" /mnt/share --chdir /mnt/share \
		--ro-bind-try /etc/resolv.conf{,} --ro-bind-try /etc/hosts{,} --ro-bind-try /etc/ssl/certs/ca-certificates.crt{,} \
		--setenv DEBIAN_FRONTEND noninteractive sh -ec "$1"
}

apt_get() {
	inside "apt-get -y -o APT::Sandbox::User=root --no-install-recommends -t $SUITE-backports $*"
}

# boots rust|c: the guest has the machine's modules, rules and tool.
boots() {
	rm -rf "$SCRATCH/booted"
	mkdir "$SCRATCH/booted"
	env -C "$MACHINE" cp -al --parents "usr/lib/modules/$RELEASE" usr/lib/modprobe.d usr/bin/rdma-cm var/lib/rust-rdma-cm \
		"$PWD/$SCRATCH/booted"
	selftests/vm/run --cm c --share "$SCRATCH/booted" -- env PYTHONPATH=/src/selftests "STACK=$1" \
		python3 -m system.package.updated | sed -u 's/^/# /'
}

test_kernel_without_headers_keeps_the_c_ones() {
	make --no-print-directory deb-auto | tee "$SCRATCH/said"
	mv "$(sed -n 's/^Built: //p' "$SCRATCH/said")" "$SCRATCH/auto.deb"
	cp -a "$CACHE/$ROOT/fs" "$MACHINE"
	awk -v suite="$SUITE" '$1 == "deb" { print "deb", $(NF - 2), suite "-backports main"; exit }' \
		"$MACHINE/etc/apt/sources.list" >"$MACHINE/etc/apt/sources.list.d/backports.list"
	inside 'apt-get -o APT::Sandbox::User=root update'
	apt_get install "linux-image-$FIRST" "linux-source-$SERIES=$(linux_version)" ./auto.deb
	expect 0 "^Linux ${FIRST/+/.} keeps its C .*: its headers are missing" inside rdma-cm
	[ -z "$(find "$MACHINE/usr/lib/modules" -path '*/updates/*')" ]
}

test_second_kernel_gets_ours() {
	needs kernel_without_headers_keeps_the_c_ones
	expect 0 'has the Rust connection managers' apt_get install "linux-image-$RELEASE" "linux-headers-$RELEASE"
	expect 0 'DKMS module signing key' inside "modinfo -k $RELEASE -F signer rdma_cm"
	expect 0 'updates/rust-rdma-cm/ib_cm.ko' inside "echo rdma_cm >>/etc/initramfs-tools/modules
		update-initramfs -u -k $RELEASE; lsinitramfs /boot/initrd.img-$RELEASE"
	[ -z "$(ls "$MACHINE/var/tmp")" ]
	boots rust
}

test_wrong_compiler_keeps_the_c_ones() {
	needs second_kernel_gets_ours
	inside 'mv /usr/bin/rustc /usr/bin/rustc.right; printf "#!/bin/sh\necho rustc 1.99.0\n" >/usr/bin/rustc; chmod +x /usr/bin/rustc'
	expect 0 'keeps its C .*: it was built with rustc 1.* this machine has rustc 1.99.0' apt_get reinstall "linux-image-$RELEASE"
	[ "$(inside "lsinitramfs /boot/initrd.img-$RELEASE" | grep -c updates/rust-rdma-cm)" = 0 ]
	boots c
}

test_right_compiler_mends_it_and_dracut_follows() {
	needs wrong_compiler_keeps_the_c_ones
	inside 'mkdir -p /etc/dracut.conf.d; echo "hostonly=no; add_drivers+=\" rdma_cm \"" >/etc/dracut.conf.d/rdma.conf'
	apt_get install dracut
	inside 'rm /usr/bin/rustc.right'
	expect 0 'has the Rust connection managers' inside 'apt-get -y -o APT::Sandbox::User=root reinstall rustc'
	expect 0 'updates/rust-rdma-cm/ib_cm.ko' inside "lsinitrd /boot/initrd.img-$RELEASE"
}

test_removal_leaves_nothing() {
	needs right_compiler_mends_it_and_dracut_follows
	apt_get purge rust-rdma-cm-auto
	[ -z "$(find "$MACHINE"/{etc,usr,var/lib} -name '*rust-rdma-cm*')" ]
	[ "$(inside "lsinitrd /boot/initrd.img-$RELEASE" | grep -c rust-rdma-cm)" = 0 ]
	expect 0 /kernel/drivers/ inside "modinfo -k $RELEASE -n rdma_cm"
}

need_kernel release
RELEASE=$(<"$CACHE/$LINUX/release")
FIRST=${RELEASE/-/-cloud-}
MACHINE=$PWD/$SCRATCH/machine
run_tests kernel_without_headers_keeps_the_c_ones second_kernel_gets_ours wrong_compiler_keeps_the_c_ones \
	right_compiler_mends_it_and_dracut_follows removal_leaves_nothing
