# SPDX-License-Identifier: GPL-2.0

# libclang does not know GCC's code generation options, so keep only those that
# bear on what the headers declare. layout.c checks the outcome.
bindgen_c_flags = $(filter -D% -U% -I% -std=% -nostdinc -Wp$(comma)% -m32 -m64 -mabi=ilp32 \
	-m%-endian -fms-% -fshort-wchar -funsigned-char -fsanitize=kernel-%,$(c_flags)) \
	$(addprefix -include ,$(filter %.h,$(c_flags))) \
	--target=$(shell $(CC) $(CLANG_FLAGS) -dumpmachine) -w -fno-builtin -D__BINDGEN__ -DMODULE
