# SPDX-License-Identifier: GPL-2.0
#
# rust_rdma: the bindings, the protocols and the abstractions, in one module.

rust_rdma-libs := $(addprefix $(crates),bindings/lib.o proto/lib.o rdma/lib.o helpers/helpers.o)
rust_rdma-y := $(rust_rdma-libs) $(crates)exports.o

RUSTFLAGS_$(crates)rdma/lib.o := $(call library,rdma) $(call uses,rdma_bindings rdma_proto)
CFLAGS_$(crates)exports.o := -I$(out)/$(crates)

$(obj)/$(crates)rdma/lib.o: $(addprefix $(obj)/$(crates),bindings/lib.o proto/lib.o)

# What module! defines is for the loader alone, and some of it is not loaded.
quiet_cmd_exports = EXPORTS $@
      cmd_exports = $(NM) -p --defined-only $(real-prereqs) | awk ' \
	$$2 ~ /^[TRDB]$$/ && $$3 ~ /^(_R|rust_rdma_helper_)/ && $$3 !~ /__module_init/ \
	{ printf "EXPORT_SYMBOL_RUST_GPL(%s);\n", $$3 }' >$@

targets += $(crates)exports_generated.h
$(obj)/$(crates)exports.o: $(obj)/$(crates)exports_generated.h
$(obj)/$(crates)exports_generated.h: $(addprefix $(obj)/,$(rust_rdma-libs)) FORCE
	$(call if_changed,exports)
