# SPDX-License-Identifier: GPL-2.0
#
# A module for each folder: its crate, and the C files of its abi.

drivers := $(patsubst $(src)/$(crates)drivers/%/,%,$(sort $(dir $(wildcard $(src)/$(crates)drivers/*/*.rs))))

define driver
$(1)-y := $(2)/$(1).o $(patsubst $(src)/%.c,%.o,$(sort $(wildcard $(src)/$(2)/abi/*.c)))
RUSTFLAGS_$(2)/$(1).o := $(call uses,rdma)
$(obj)/$(2)/$(1).o: $(obj)/$(crates)rdma/lib.o
endef
$(foreach name,$(drivers),$(eval $(call driver,$(name),$(crates)drivers/$(name))))
