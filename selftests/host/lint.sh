#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The linters, with the kernel's settings where it has any. No warning is allowed.
# With --format, rewrites the sources instead.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

RUFF_VERSION=0.17.8

files() {
	find . \( -name .git -o -name .build -o -name target \) -prune -o -type f "$@" -printf '%P\n'
}

rustfmt() {
	local sources

	mapfile -t sources < <(files -name '*.rs')
	sandbox rustfmt --config-path "/cache/$LINUX/source/.rustfmt.toml" "$@" "${sources[@]}"
}

ruff() {
	sandbox --setenv RUFF_NO_CACHE true "/cache/ruff-$RUFF_VERSION/bin/ruff" "$@"
}

test_rustfmt() {
	rustfmt --check
}

test_clippy_modules() {
	kbuild .build/clippy CLIPPY=1 KRUSTFLAGS=-Dwarnings KCFLAGS=-Werror W=1
}

# clippy DIR [OPTION...]: lints a cargo crate.
clippy() {
	local source=$CACHE/$LINUX/source lints options=() locked=()

	mapfile -t lints < <(sed -n '/^export rust_common_flags/,/^$/p' "$source/Makefile" | grep -oE ' -[ADW][a-z_:0-9]+')
	# The tool has Debian's crates.
	if [ "$1" != rust/tool ]; then
		need_crates "$1"
		options=(--setenv CARGO_HOME "/cache/$CRATES") locked=(--locked)
	fi
	sandbox --setenv CLIPPY_CONF_DIR "/cache/$LINUX/source" "${options[@]}" env -C "$1" \
		cargo clippy --quiet --offline "${locked[@]}" --all-targets "${@:2}" \
		--target-dir /src/.build/cargo -- "${lints[@]# }" -Aunknown_lints -Dwarnings
}

test_clippy_host() {
	clippy rust/proto
	clippy rust/proto/fuzz --no-default-features
	clippy rust/proto/model
	clippy rust/tool
}

test_checkpatch() {
	local sources

	mapfile -t sources < <(files \( -name '*.[ch]' -o -name '*.rs' \) | xargs grep -L '^/\* YNL-GEN')
	sandbox "/cache/$LINUX/source/scripts/checkpatch.pl" --no-tree --terse --show-types --file "${sources[@]}"
}

test_shellcheck() {
	local scripts

	mapfile -t scripts < <(files \( -name '*.sh' -o -perm -u+x \) ! -name '*.py')
	sandbox shellcheck --external-sources "${scripts[@]}"
}

test_ruff() {
	ruff check
	ruff format --diff
}

test_mypy() {
	sandbox --setenv MYPYPATH selftests mypy --strict --cache-dir .build/mypy selftests/lib selftests/bench samples rust/scripts
}

test_documentation() {
	expect 0 '^Built: .*rustdoc' make --no-print-directory doc
	[ -s .build/doc/troubleshooting.html ] && [ -s .build/doc/rustdoc/rdma/cm/struct.Notifier.html ]
}

# Those that show a misuse must fail, with the error that they name.
test_examples_compile() {
	expect 0 '^test result: ok. [1-9]' kbuild .build/release RDMA_CM_EXAMPLES=1
}

test_each_type_has_an_example() {
	needs documentation
	! grep -L '<a class="doc-anchor" href="#examples">' .build/doc/rustdoc/rdma/{cm,verbs}/{struct,enum,trait}.*.html 2>/dev/null | grep .
}

test_tutorial_quotes_the_samples() {
	local quoted

	quoted=$(sed -n '/^\.\. code-block:: rust/,/^[^ ]/s/^  *//p' Documentation/rust_api.rst)
	[ -n "$quoted" ]
	! grep -vxFf <(sed 's/^ *//' samples/*.rs) <<<"$quoted"
}

test_manual_page() {
	sandbox mandoc -T lint -W warning rust/tool/rdma-cm.8
}

test_generated_files_follow_the_specification() {
	local file

	sandbox rust/scripts/generate-netlink "/cache/$LINUX/source" "$SCRATCH/generated"
	for file in include/uapi/rdma/rdma_cm_diag.h rust/helpers/diag_gen.{c,h}; do
		diff "$file" "$SCRATCH/generated/$file"
	done
}

test_licence_lines() {
	local unmarked

	unmarked=$(files ! -name COPYING ! -name Cargo.lock ! -name rust-project.json ! -name '*.txt' | xargs grep -LE 'SPDX-License-Identifier: \(*GPL-2.0') || true
	echo "$unmarked"
	[ -z "$unmarked" ]
}

# A reason that stands elsewhere is not checked when the code beside it changes.
test_safety_comments_give_reasons() {
	local pointers='([Aa]s (above|below|before|in|for)\b|[Ll]ikewise|[Dd]itto|[Ss]ee |caller.{1,3}promise|[Cc]ontract)'

	! files -name '*.rs' | xargs grep -nE "SAFETY: (.* )?$pointers"
}

install_ruff() {
	sandbox_online pip install --quiet --upgrade --target "/cache/$1" "ruff==$RUFF_VERSION"
}

need_kernel release
cached "ruff-$RUFF_VERSION" "ruff, which Debian does not package" install_ruff
if [ "${1:-}" = --format ]; then
	rustfmt && ruff format
	exit
fi
run_tests rustfmt clippy_modules clippy_host checkpatch shellcheck ruff mypy documentation examples_compile \
	each_type_has_an_example tutorial_quotes_the_samples manual_page generated_files_follow_the_specification \
	licence_lines safety_comments_give_reasons
