#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Explores the protocol core's states, shows that faults in it are found, and checks the diagrams.
# With --draw, rewrites the diagrams instead.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

BUILDS=.build/model
DIAGRAMS=(connection sidr lap iwarp rdma_cm)

# build CORE PROGRAM [CARGO_OPTION...]: builds the model of the core in the directory CORE.
build() {
	sandbox --setenv CARGO_HOME "/cache/$CRATES" cargo build --quiet --release --offline --locked \
		--manifest-path "$1/model/Cargo.toml" --target-dir "$BUILDS" "${@:3}"
	cp "$BUILDS/release/model" "$SCRATCH/$2"
}

draw() {
	echo '<!-- SPDX-License-Identifier: GPL-2.0 -->'
	echo '<!-- Made by selftests/host/model.sh. -->'
	sandbox "$SCRATCH/model" draw "$1" | sandbox dot -Tsvg | sed -n '/^<svg/,$p'
}

# Where things are drawn depends on graphviz and its fonts, so only the words are compared.
words() {
	sed 's/<[^>]*>//g' | grep .
}

test_build() {
	build rust/proto model
}

test_infiniband() {
	needs build
	sandbox --setenv SOAK "${SOAK:-}" "$SCRATCH/model" ib
}

test_iwarp() {
	needs build
	sandbox --setenv SOAK "${SOAK:-}" "$SCRATCH/model" iw
}

test_diagrams() {
	local name

	needs build
	for name in "${DIAGRAMS[@]}"; do
		draw "$name" | words >"$SCRATCH/words"
		if ! words <"Documentation/states/$name.svg" | diff - "$SCRATCH/words"; then
			echo "$name.svg is out of date; run selftests/host/model.sh --draw"
			return 1
		fi
	done
}

# All faults go into one copy, since compiling takes longer than finding them.
test_build_with_faults() {
	local copy=$BUILDS/faulty

	rm -rf "$copy"
	mkdir -p "$copy"
	tar -c -C rust/proto --exclude=target . | tar -x -C "$copy"
	cat >>"$copy/lib.rs" <<-'EOF'
		extern crate std;
		static FAULT: std::sync::LazyLock<std::string::String> =
		    std::sync::LazyLock::new(|| std::env::var("FAULT").unwrap());
	EOF
	# shellcheck disable=SC2317 # The list calls it.
	fault() {
		local text new=${7//FAULT/"(*crate::FAULT == \"$1\")"}

		expect 0 '^1$' grep -cF -- "$6" "rust/proto/$5"
		text=$(<"$copy/$5")
		printf '%s\n' "${text/"$6"/"$new"}" >"$copy/$5"
	}
	. rust/proto/model/faults.sh
	build "$copy" faulty --config=profile.release.package.rdma_{model,proto,sim}.opt-level=0
}

# finds NAME MACHINE SEARCH PROMISE
finds() {
	needs build_with_faults
	expect 1 "^$3 breaks $4:" sandbox --setenv FAULT "$1" "$SCRATCH/faulty" "$2" "$3"
}

need_crates rust/proto/model
if [ "${1:-}" = --draw ]; then
	set -eo pipefail
	test_build
	for name in "${DIAGRAMS[@]}"; do
		draw "$name" >"Documentation/states/$name.svg"
	done
	exit
fi

tests=(build infiniband iwarp diagrams build_with_faults)
fault() {
	tests+=("finds_$1")
	eval "test_finds_$1() { finds $1 $2 $3 $4; }"
}
. rust/proto/model/faults.sh
run_tests "${tests[@]}"
