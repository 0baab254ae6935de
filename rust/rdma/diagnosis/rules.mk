# SPDX-License-Identifier: GPL-2.0
#
# The tables that ynl has made of the netlink specification.

rust_rdma-y += $(crates)helpers/diag_gen.o
