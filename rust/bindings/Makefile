# SPDX-License-Identifier: GPL-2.0
#
# Included by Kbuild: generates the bindings from the kernel being built for.

include $(src)/rust/bindings/flags.mk

rdma_bindgen_parameters := $(sort $(wildcard $(src)/rust/bindings/parameters/*))

quiet_cmd_rdma_bindgen = BINDGEN $@
      cmd_rdma_bindgen = $(BINDGEN) $< -o $@ \
	$(shell grep -Ehv '^$(pound)|^$$' $(rdma_bindgen_parameters)) \
	-- $(bindgen_c_flags); \
	sed -Ei 's/pub fn rust_rdma_helper_(\w+)/$(pound)[link_name = "rust_rdma_helper_\1"] pub fn \1/g' $@

$(obj)/rust/bindings/generated.rs: $(src)/rust/bindings/bindings_helper.h \
		$(rdma_bindgen_parameters) FORCE
	$(call if_changed_dep,rdma_bindgen)

quiet_cmd_rdma_layout = LAYOUT  $@
      cmd_rdma_layout = sed -n 's/.*"->\(.*\) == [$$$(pound)]*\([0-9]*\)".*/assert!(\1 == \2);/p' $< | \
	sed '1s/^/{/; $$s/$$/}/' >$@

$(obj)/rust/bindings/layout.rs: $(obj)/rust/bindings/layout.s FORCE
	$(call if_changed,rdma_layout)

targets += $(addprefix rust/bindings/,generated.rs layout.s layout.rs)
$(obj)/rust/bindings/lib.o: $(addprefix $(obj)/rust/bindings/,generated.rs layout.rs)
$(obj)/rust/bindings/lib.o: export RDMA_BINDINGS := $(out)/rust/bindings
