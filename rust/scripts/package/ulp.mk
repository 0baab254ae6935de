# SPDX-License-Identifier: GPL-2.0
#
# Builds the modules of the Kbuild file in a folder, against the installed rust-rdma-cm:
#
#	make -C /usr/lib/rust-rdma-cm/$(uname -r) M=$PWD [KDIR=...] [clean]

KDIR ?= /lib/modules/$(notdir $(CURDIR))/build

$(if $(filter /%,$(M)),,$(error M must be the absolute path of the module's folder))

rustflags := -L $(CURDIR) --extern rdma
settings := KBUILD_EXTRA_SYMBOLS=$(CURDIR)/Module.symvers KCPPFLAGS=-I$(CURDIR)/include

# Debian's header package has none of what Rust needs.
ifeq ($(wildcard $(KDIR)/rust/libkernel.rmeta),)
rustflags += -L $(CURDIR)/kernel --target=$(CURDIR)/kernel/target.json
settings += 'rustflags-remove-y=--target=%/scripts/target.json'
endif

.PHONY: modules clean
modules clean:
	+$(MAKE) -C $(KDIR) M=$(M) $(settings) KRUSTFLAGS='$(rustflags) $(KRUSTFLAGS)' $@
