# SPDX-License-Identifier: GPL-2.0

drivers := ib_cm ib_ucm iw_cm rdma_cm rdma_ucm

obj-m := rust_rdma.o $(addsuffix .o,$(drivers))
obj-$(RDMA_CM_SELFTESTS) += samples/ $(patsubst $(src)/%Kbuild,%,$(wildcard $(src)/selftests/modules/*/Kbuild))

hostprogs-always-y := rust/tool/rdma-cm
rust/tool/rdma-cm-rust := y
HOSTRUSTFLAGS_rust/tool/rdma-cm := -Cstrip=symbols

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

# Rust has no stable ABI. With this in each symbol's name, a module loads only on the library that it
# was built against.
digest := $(firstword $(shell cd $(src) && find include $(addprefix rust/,bindings helpers macros proto rdma) \
	\( -name tests -o -name fuzz -o -name model -o -name sim -o -name target \) -prune -o -type f -print | \
	LC_ALL=C sort | xargs cat | sha1sum))

RUSTFLAGS_rust/proto/lib.o := $(call library,rdma_proto)
RUSTFLAGS_rust/bindings/lib.o := $(call library,rdma_bindings)
RUSTFLAGS_rust/rdma/lib.o := $(call library,rdma) $(call uses,rdma_bindings rdma_proto) -Cmetadata=$(digest)
CFLAGS_rust/helpers/helpers.o := -Wno-missing-prototypes -Wno-missing-declarations -I$(src)/rust/helpers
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

quiet_cmd_rdma_rustdoc = RUSTDOC $<
      cmd_rdma_rustdoc = OBJTREE=$(abspath $(objtree)) RUST_MODFILE=rust_rdma $(RUSTDOC) \
	$(filter-out --remap-path-% -Zbinary_dep_depinfo=%,$(rust_flags)) -Dwarnings -Zunstable-options \
	-Zcrate-attr=no_std -Zcrate-attr='feature($(rust_allowed_features))' --sysroot=/dev/null \
	-L $(objtree)/rust $(call uses,kernel pin_init zerocopy zerocopy_derive $(filter-out $(@:rustdoc-%=%),rdma_bindings rdma_proto)) \
	--crate-name $(@:rustdoc-%=%) --output $(RDMA_CM_RUSTDOC) $<

always-y += $(if $(RDMA_CM_RUSTDOC),rustdoc-rdma)
$(obj)/rustdoc-rdma_proto: $(src)/rust/proto/lib.rs $(obj)/rust/rdma/lib.o FORCE
	$(call cmd,rdma_rustdoc)
$(obj)/rustdoc-rdma: $(src)/rust/rdma/lib.rs $(obj)/rustdoc-rdma_proto FORCE
	$(call cmd,rdma_rustdoc)

# The drivers

define driver
$(1)-y := rust/drivers/$(1)/$(1).o $(patsubst $(src)/%.c,%.o,$(wildcard $(src)/rust/drivers/$(1)/abi/*.c))
RUSTFLAGS_rust/drivers/$(1)/$(1).o := $(call uses,rdma)
$(obj)/rust/drivers/$(1)/$(1).o: $(obj)/rust/rdma/lib.o
endef
$(foreach name,$(drivers),$(eval $(call driver,$(name))))

# Stack frames. rustc has no -Wframe-larger-than, so the machine code is read. Instrumentation
# inflates frames, and so does Clippy, which optimises less.

inflated := $(CONFIG_KASAN)$(CONFIG_KCSAN)$(CONFIG_KMSAN)$(CONFIG_KCOV)$(CONFIG_GCOV_PROFILE_ALL)
inflated += $(CONFIG_RUST_DEBUG_ASSERTIONS)$(KBUILD_CLIPPY)
frames := $(addsuffix .frames,rust_rdma $(drivers) $(if $(RDMA_CM_SELFTESTS),samples))
large_frames = $(OBJDUMP) -dC --no-show-raw-insn $(1) | awk -v limit=1024 -f $(src)/rust/scripts/frames.awk

quiet_cmd_frames = FRAMES  $<
      cmd_frames = $(call large_frames,$<) >$@

targets += $(frames)
$(obj)/%.frames: $(obj)/%.o $(src)/rust/scripts/frames.awk FORCE
	$(call if_changed,frames)
$(obj)/samples.frames: $(obj)/samples
	@$(call large_frames,$$(cat $</modules.order)) >$@

always-$(CONFIG_X86_64) += $(if $(strip $(inflated)),,check-frames)
$(obj)/check-frames: $(addprefix $(obj)/,$(frames)) FORCE
	@! grep -h . $(real-prereqs) >&2 || [ -z '$(RDMA_CM_WERROR)' ]

# The samples and the tests use the library as a module outside this tree would.

ulps := $(obj)/samples $(obj)/selftests/modules/ulp
$(ulps): $(obj)/rust/rdma/lib.o
$(ulps): private export KBUILD_RUSTFLAGS += $(call uses,rdma)
