#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# fuzz.sh [TARGET...]: libFuzzer on the parsers, starting from the inputs of the seeded tests.
# Each target makes the same few runs every time, or with SOAK=1 has ten minutes under cargo-fuzz.
# shellcheck source=selftests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

# The last whose lock file suits rustc 1.85.
CARGO_FUZZ_VERSION=0.13.1
FUZZ=rust/proto/fuzz
# The corpus of each target's last run stays here, and any input that failed.
OUT=.build/fuzz
RUNS=50000
PLATFORM=${CPU_NAME[$HOST]}-unknown-linux-gnu
# What cargo-fuzz passes, but for the tracing of comparisons: addresses would make runs differ.
COVERAGE='-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3'
COVERAGE+=' -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table'

install_cargo_fuzz() {
	sandbox_online cargo install --debug --locked --force --root "/cache/$1" "cargo-fuzz@$CARGO_FUZZ_VERSION"
}

with_crates() {
	sandbox --setenv CARGO_HOME "/cache/$CRATES" --setenv CARGO_NET_OFFLINE true "$@"
}

# There is no sanitizer, since the parsers have no unsafe code.
soak() {
	with_crates --setenv SEEDS "$2" --chdir /src/rust/proto "/cache/cargo-fuzz-$CARGO_FUZZ_VERSION/bin/cargo-fuzz" \
		run --sanitizer none --target-dir "/src/$OUT/soak" "$@" -max_total_time=600
}

sample() {
	with_crates --setenv SEEDS "$2" --setenv RUSTFLAGS "$COVERAGE" cargo run --locked --release --target "$PLATFORM" \
		--manifest-path "$FUZZ/Cargo.toml" --target-dir "$OUT/sample" --bin "$1" -- "$2" "${@:4}" \
		-seed=1 -reload=0 -runs="$RUNS"
}

fuzz() {
	local corpus=$OUT/corpus/$1 log=$OUT/$1.log run=sample

	[ -z "${SOAK:-}" ] || run=soak
	rm -rf "$corpus"
	mkdir -p "$corpus"
	"$run" "$1" "/src/$corpus" -- -artifact_prefix="/src/$OUT/$1-" >"$log" 2>&1 || {
		tail -n 60 "$log"
		return 1
	}
	grep -q "seed corpus: files: [1-9]" "$log"
	sed -nE "s/^#([0-9]+)\sDONE +cov: ([0-9]+) .*/# $1: \1 runs reached \2 edges/p" "$log" | grep .
}

test_mad() { fuzz mad; }
test_cma() { fuzz cma; }
test_mapper() { fuzz mapper; }
test_ucm() { fuzz ucm; }
test_ucma() { fuzz ucma; }

need_crates "$FUZZ"
[ -z "${SOAK:-}" ] || cached "cargo-fuzz-$CARGO_FUZZ_VERSION" "cargo-fuzz, which Debian does not package" install_cargo_fuzz
run_tests mad cma mapper ucm ucma
