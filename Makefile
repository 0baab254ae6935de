# SPDX-License-Identifier: GPL-2.0

include rust/scripts/versions.conf

KDIR ?=
T ?=
DESTDIR ?=

.PHONY: modules install uninstall deb deb-auto patches doc rust-project.json demo check test test-package soak bench format clean help

ifeq ($(KDIR),)
modules:
	@rust/scripts/build
else
modules:
	@rust/scripts/check-kdir '$(KDIR)'
	@mkdir -p .build/kdir
	+$(MAKE) -C '$(KDIR)' M='$(CURDIR)' MO='$(CURDIR)/.build/kdir' \
		$(shell grep -qs ^CONFIG_CC_IS_CLANG=y '$(KDIR)/.config' && echo LLVM=$(or $(LLVM),1)) modules
	@$(if $(filter no,$(TOOL)),,rust/scripts/build-tool .build/kdir)
	@echo 'Built:' .build/kdir/*.ko
endif

install: $(if $(KDIR),modules)
install uninstall:
	@rust/scripts/package/install --$@ '$(KDIR)' .build/kdir '$(DESTDIR)'

deb deb-auto patches doc:
	@rust/scripts/build --$@

rust-project.json: $(if $(KDIR),modules)
	@$(if $(KDIR),rust/scripts/rust-project.py '$(KDIR)' .build/kdir,rust/scripts/build --rust-project)

demo:
	@echo "Booting Debian's kernel under QEMU, after any set-up that is missing."
	@selftests/vm/run --kernel release --timeout 600 -- \
		env PYTHONPATH=/src/selftests python3 /src/samples/demo.py

check:
	@selftests/run lint model proto fuzz ucm_abi

test:
	@selftests/run $(T)

test-package:
	@selftests/run package

soak:
	@SOAK=1 selftests/run $(T)

bench:
	@selftests/bench/run $(T)

format:
	@selftests/host/lint.sh --format

clean:
	rm -rf .build rust-project.json

help:
	@echo "make              build the modules for Debian's Linux $(SERIES), in .build/release"
	@echo 'make KDIR=DIR     build them for the kernel built in DIR, in .build/kdir. TOOL=no leaves out the tool'
	@echo 'make install      install them; needs KDIR, and takes DESTDIR. So does make uninstall'
	@echo "make deb          build a package for Debian's Linux $(SERIES), in .build"
	@echo 'make deb-auto     build a package that builds the modules whenever a kernel is installed'
	@echo "make patches      write this tree as a series for the kernel's own, in .build/patches"
	@echo 'make doc          build the manual and the rustdoc, in .build/doc'
	@echo 'make demo         run iSER, a lost RTU, a path failover and a restart, under QEMU'
	@echo 'make check        run the linters and the host tests, with no guest'
	@echo 'make test         run lint, the host tests and the guest tests'
	@echo 'make test T=NAME  run one suite, or with T=NAME:CASE one case, of:'
	@selftests/run --list | fmt -w 60 | sed 's/^/                    /'
	@echo 'make test-package install and remove the package, under QEMU'
	@echo 'make soak         as make test, with the long counts; takes T too'
	@echo 'make bench        compare speed with the C stack; takes T too'
	@echo 'make bench T=count  count instructions and slab for a connection, and say where they go'
	@echo 'make bench T=scale  count them among many connections, listeners and peers'
	@echo 'make bench T=stack  measure stack frames, and the stack in use under NVMe-oF'
	@echo 'make bench T=target count instructions for an I/O to the sample NVMe-oF target, and to nvmet'
	@echo 'make format       format the Rust and Python sources'
	@echo 'make rust-project.json  describe the crates to rust-analyzer; takes KDIR'
	@echo 'make clean        remove .build; the cache of roots and kernels stays'
	@echo 'ARCH=arm64        builds, packages and tests for that machine, under emulation if need be'
	@echo "KERNEL=NAME       takes another of Debian's kernels: rt, $(SERIES).8, $(SERIES).8+deb13-rt-amd64"
