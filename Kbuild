# SPDX-License-Identifier: GPL-2.0

# A driver is a crate in rust/ that has a C boundary.
drivers := $(patsubst $(src)/rust/%/abi/mod.rs,%,$(wildcard $(src)/rust/*/abi/mod.rs))

obj-m := rust_rdma.o $(addsuffix .o,$(drivers))
obj-$(RDMA_CM_SELFTESTS) += $(patsubst $(src)/%Kbuild,%,$(wildcard $(src)/selftests/*/Kbuild))

subdir-ccflags-y := -I$(src)/include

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

# The drivers

define driver
$(1)-y := rust/$(1)/$(1).o $(patsubst $(src)/%.c,%.o,$(wildcard $(src)/rust/$(1)/abi/*.c))
RUSTFLAGS_rust/$(1)/$(1).o := $(call uses,rdma)
$(obj)/rust/$(1)/$(1).o: $(obj)/rust/rdma/lib.o
endef
$(foreach name,$(drivers),$(eval $(call driver,$(name))))
