# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154 # dracut sets srcmods.
#
# For dracut: adds what modprobe needs to fall back on the kernel's own managers.

check() {
	[ -d "$srcmods/updates/rust-rdma-cm" ]
}

install() {
	inst_multiple insmod uname
}

installkernel() {
	inst_multiple -o "$srcmods"/kernel/drivers/infiniband/core/{ib_cm,iw_cm,rdma_cm,rdma_ucm}.ko*
}
