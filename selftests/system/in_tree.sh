#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The series of "make patches". Only a soak builds it, and boots the result.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

OURS='CONFIG_INFINIBAND_RUST=m CONFIG_INFINIBAND_CM_RUST=y CONFIG_INFINIBAND_USER_CM=m CONFIG_SAMPLE_RDMA_RUST=m'

patches() {
	printf '%s\n' .build/patches/*.patch | grep -v 0000-cover-letter
}

touched() {
	patches | xargs sed -n 's|^+++ b/||p' | sort -u
}

# pristine DIR: gives it the kernel's own version of each file that the series touches.
pristine() {
	local file

	for file in $(touched); do
		rm -f "$1/$file"
		[ ! -e "$SOURCE/$file" ] || install -D -p -m 644 "$SOURCE/$file" "$1/$file"
	done
}

test_series_applies() {
	local patch

	expect 0 '^.build/patches/0000-cover-letter.patch$' make --no-print-directory patches
	pristine "$SCRATCH/by-git"
	cp -r "$SCRATCH/by-git" "$SCRATCH/by-patch"
	for patch in $(patches); do
		sandbox patch -d "$SCRATCH/by-patch" -p1 --fuzz=0 -i "/src/$patch"
	done
	sandbox env -C "$SCRATCH/by-git" sh -ec 'git init -q; git config user.name test; git config user.email test@test
		git add .; git commit -qm Linux; git am --whitespace=error --empty=drop /src/.build/patches/*.patch; rm -rf .git'
	diff -r "$SCRATCH"/by-{git,patch}
	diff -r rust/drivers "$SCRATCH/by-git/drivers/infiniband/rust/drivers"
	diff -r rust/rdma "$SCRATCH/by-git/drivers/infiniband/rust/rdma"
	[ "$(cat .build/patches/*.patch | grep -c '^Signed-off-by:')" = 0 ]
}

# MAINTAINERS has an entry for all of drivers/infiniband, so a new file needs no change to it.
# Given a repository, checkpatch would take it for the kernel's.
test_checkpatch() {
	needs series_applies
	# shellcheck disable=SC2046 # A list of names.
	sandbox --setenv GIT_DIR /nowhere "/cache/$LINUX/source/scripts/checkpatch.pl" "--root=/cache/$LINUX/source" \
		--terse --show-types --no-signoff --ignore FILE_PATH_CHANGES $(patches)
}

# build OPTION...: builds the patched kernel with those of the options that it knows of so far.
build() {
	local option known=() CONFIGS=("${CONFIGS[@]}" "$SCRATCH/options")

	for option; do
		option=${option#CONFIG_}
		! grep -rqsE "^(menu)?config ${option%=*}$" "$PATCHED"/source/{drivers/infiniband,samples} --include=Kconfig ||
			known+=("CONFIG_$option")
	done
	printf '%s\n' "${known[@]}" >"$SCRATCH/options"
	make_kernel "$KERNEL_DIR" 2>&1 | tee "$SCRATCH/said"
	[ "$(grep -ci '^warning' "$SCRATCH/said")" = 0 ]
}

test_each_step_builds() {
	local patch

	needs series_applies
	# Also those that an earlier series had.
	rm -rf "$PATCHED"/{source,build}/{drivers/infiniband/rust,samples/rdma}
	pristine "$PATCHED/source"
	for patch in $(patches); do
		sandbox patch -d "/cache/$KERNEL_DIR/source" -p1 -i "/src/$patch"
		# shellcheck disable=SC2086 # A list.
		build $OURS
	done
}

boot() {
	VM_APPEND=ib_cm.peer_timeout=600 selftests/vm/run --kernel patched -- \
		env -C /src/selftests "BUILT=$1" python3 -m system.in_tree_guest | sed -u 's/^/# /'
}

test_as_modules() {
	needs each_step_builds
	boot m
}

test_built_in() {
	needs each_step_builds
	# shellcheck disable=SC2086 # A list.
	build $OURS CONFIG_INFINIBAND{,_RUST,_USER_ACCESS,_USER_CM}=y
	boot y
}

test_choice_leaves_the_c_ones() {
	needs each_step_builds
	build CONFIG_INFINIBAND_CM_C=y
	[ "$(find "$PATCHED/lib" -path '*/core/*cm.ko' | wc -l) $(find "$PATCHED/lib" -path '*/infiniband/rust/*' | wc -l)" = '4 0' ]
}

need_root
need_linux
SOURCE=$CACHE/$LINUX/source
[ -n "${SOAK:-}" ] || run_tests series_applies checkpatch
need_kernel patched
PATCHED=$CACHE/$KERNEL_DIR
run_tests series_applies checkpatch each_step_builds as_modules built_in choice_leaves_the_c_ones
