# SPDX-License-Identifier: GPL-2.0
#
# What the crates share. Whoever includes a rules.mk sets "crates" to the way from $(src) to this
# folder: nothing, or a path that ends in a slash.

# The RDMA core declares there what it has for the connection managers alone.
ccflags-y += -I$(srctree)/drivers/infiniband/core

# Kbuild knows nothing of crates that use each other. A library leaves its
# metadata here, and its users name its object as a prerequisite.
out := $(abspath $(obj))
library = --crate-name $(1) --emit=metadata=$(out)/lib$(1).rmeta
uses = -L $(out) $(addprefix --extern ,$(1))

RUSTFLAGS_$(crates)proto/lib.o := $(call library,rdma_proto)
