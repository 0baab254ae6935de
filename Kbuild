# SPDX-License-Identifier: GPL-2.0

obj-m := rust_rdma.o ib_cm.o
obj-$(RDMA_CM_SELFTESTS) += selftests/probe/

# core_priv.h declares what ib_core exports for the connection managers alone.
ccflags-y := -I$(srctree)/drivers/infiniband/core

# Kbuild knows nothing of crates that use each other. A library leaves its
# metadata here, and its users name its object as a prerequisite.
out := $(abspath $(obj))
library = --crate-name $(1) --emit=metadata=$(out)/lib$(1).rmeta
uses = -L $(out) $(addprefix --extern ,$(1))

# rust_rdma: bindings, protocol core and abstractions

rust_rdma-libs := rust/bindings/lib.o rust/proto/lib.o rust/rdma/lib.o rust/helpers/helpers.o
rust_rdma-y := $(rust_rdma-libs) rust/exports.o

RUSTFLAGS_rust/proto/lib.o := $(call library,rdma_proto)
RUSTFLAGS_rust/bindings/lib.o := $(call library,rdma_bindings)
RUSTFLAGS_rust/rdma/lib.o := $(call library,rdma) $(call uses,rdma_bindings rdma_proto)
CFLAGS_rust/helpers/helpers.o := -Wno-missing-prototypes -Wno-missing-declarations
CFLAGS_rust/exports.o := -I$(out)/rust

$(obj)/rust/rdma/lib.o: $(obj)/rust/bindings/lib.o $(obj)/rust/proto/lib.o

quiet_cmd_exports = EXPORTS $@
      cmd_exports = $(NM) -p --defined-only $(real-prereqs) | awk ' \
	$$2 ~ /^[TRDB]$$/ && $$3 ~ /^(_R|rust_rdma_helper_)/ && $$3 !~ /_(init|cleanup)_module$$/ \
	{ printf "EXPORT_SYMBOL_RUST_GPL(%s);\n", $$3 }' >$@

targets += rust/exports_generated.h
$(obj)/rust/exports.o: $(obj)/rust/exports_generated.h
$(obj)/rust/exports_generated.h: $(addprefix $(obj)/,$(rust_rdma-libs)) FORCE
	$(call if_changed,exports)

include $(src)/rust/bindings/Makefile

# ib_cm

ib_cm-y := rust/ib_cm/ib_cm.o rust/ib_cm/abi/exports.o

RUSTFLAGS_rust/ib_cm/ib_cm.o := $(call uses,rdma)
$(obj)/rust/ib_cm/ib_cm.o: $(obj)/rust/rdma/lib.o
