# SPDX-License-Identifier: GPL-2.0
#
# Generates the bindings from the kernel being built for.

include $(src)/$(crates)bindings/flags.mk

rdma_bindings := $(obj)/$(crates)bindings
rdma_bindgen_parameters := $(sort $(wildcard $(src)/$(crates)bindings/parameters/*))

RUSTFLAGS_$(crates)bindings/lib.o := $(call library,rdma_bindings)
CFLAGS_$(crates)helpers/helpers.o := -Wno-missing-prototypes -Wno-missing-declarations -I$(src)/$(crates)helpers

quiet_cmd_rdma_bindgen = BINDGEN $@
      cmd_rdma_bindgen = $(BINDGEN) $< -o $@ \
	$(shell grep -Ehv '^$(pound)|^$$' $(rdma_bindgen_parameters)) \
	-- $(bindgen_c_flags); \
	sed -Ei 's/pub fn rust_rdma_helper_(\w+)/$(pound)[link_name = "rust_rdma_helper_\1"] pub fn \1/g' $@

$(rdma_bindings)/generated.rs: $(src)/$(crates)bindings/bindings_helper.h \
		$(rdma_bindgen_parameters) FORCE
	$(call if_changed_dep,rdma_bindgen)

quiet_cmd_rdma_layout = LAYOUT  $@
      cmd_rdma_layout = sed -n 's/.*"->\(.*\) == [$$$(pound)]*\([0-9]*\)".*/assert!(\1 == \2);/p' $< | \
	sed '1s/^/{/; $$s/$$/}/' >$@

$(rdma_bindings)/layout.rs: $(rdma_bindings)/layout.s FORCE
	$(call if_changed,rdma_layout)

targets += $(addprefix $(crates)bindings/,generated.rs layout.s layout.rs)
$(rdma_bindings)/lib.o: $(addprefix $(rdma_bindings)/,generated.rs layout.rs)
$(rdma_bindings)/lib.o: export RDMA_BINDINGS := $(out)/$(crates)bindings
