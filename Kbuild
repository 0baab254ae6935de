# SPDX-License-Identifier: GPL-2.0
#
# The build outside the kernel's tree. The files that it includes serve within the tree too.

crates := rust/
include $(addprefix $(src)/rust/,rules.mk bindings/rules.mk rdma/rules.mk rdma/diagnosis/rules.mk drivers/rules.mk)

obj-m := rust_rdma.o $(addsuffix .o,$(drivers))
obj-$(RDMA_CM_SELFTESTS) += samples/ $(patsubst $(src)/%Kbuild,%,$(wildcard $(src)/selftests/modules/*/Kbuild))

subdir-ccflags-y := -I$(src)/include

# Rust has no stable ABI. With this in each symbol's name, a module loads only on the library that it
# was built against.
digest := $(firstword $(shell cd $(src) && find include $(addprefix rust/,bindings helpers macros proto rdma) \
	\( -name tests -o -name fuzz -o -name model -o -name sim -o -name target \) -prune -o -type f -print | \
	LC_ALL=C sort | xargs cat | sha1sum))
RUSTFLAGS_rust/rdma/lib.o += -Cmetadata=$(digest)

# The stock users of a manager hold the checksums of its C exports. Ours would differ, since the names
# of parameters and the C module's private types go into them. But c_functions! has checked each
# signature against this kernel's headers, so we may give the same.
$(obj)/rust/drivers/%/abi/exports.o: private cmd_gensymtypes_c += | \
	$(AWK) 'NR == FNR { stock[$$2] = $$1; next } $$2 in stock { $$3 = stock[$$2] } 1' $(objtree)/Module.symvers -

# The rustdoc

crate = $(lastword $(subst -, ,$(notdir $@)))
rdma_rustdoc = OBJTREE=$(abspath $(objtree)) RUST_MODFILE=rust_rdma $(RUSTDOC) \
	$(filter-out --remap-path-% -Zbinary_dep_depinfo=%,$(rust_flags)) -Dwarnings -Zunstable-options \
	-Zcrate-attr=no_std -Zcrate-attr='feature($(rust_allowed_features))' --sysroot=/dev/null \
	-L $(objtree)/rust $(call uses,kernel pin_init zerocopy zerocopy_derive $(filter-out $(crate),rdma_bindings rdma_proto)) \
	--crate-name $(crate)

quiet_cmd_rdma_rustdoc = RUSTDOC $<
      cmd_rdma_rustdoc = $(rdma_rustdoc) --output $(RDMA_CM_RUSTDOC) $<

always-y += $(if $(RDMA_CM_RUSTDOC),rustdoc-rdma)
$(obj)/rustdoc-rdma_proto: $(src)/rust/proto/lib.rs $(obj)/rust/rdma/lib.o FORCE
	$(call cmd,rdma_rustdoc)
$(obj)/rustdoc-rdma: $(src)/rust/rdma/lib.rs $(obj)/rustdoc-rdma_proto FORCE
	$(call cmd,rdma_rustdoc)

# Its examples are compiled and not run. Those of rdma_proto are run by its tests on the host.
quiet_cmd_rdma_examples = RUSTDOC T $<
      cmd_rdma_examples = $(rdma_rustdoc) $(call uses,rdma) --test --no-run -Zcrate-attr=no_main $< >&2

always-y += $(if $(RDMA_CM_EXAMPLES),examples-rdma)
$(obj)/examples-rdma: $(src)/rust/rdma/lib.rs $(obj)/rust/rdma/lib.o FORCE
	$(call cmd,rdma_examples)

# Stack frames. rustc has no -Wframe-larger-than, so the machine code is read. Instrumentation
# inflates frames, and so does Clippy, which optimises less.

inflated := $(CONFIG_KASAN)$(CONFIG_KCSAN)$(CONFIG_KMSAN)$(CONFIG_KCOV)$(CONFIG_GCOV_PROFILE_ALL)
inflated += $(CONFIG_LOCKDEP)$(CONFIG_RUST_DEBUG_ASSERTIONS)$(KBUILD_CLIPPY)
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
