# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Third-party crates. Only tools on the host use them, never a module.

# need_crates DIR: fetches what DIR/Cargo.lock names. Sets CRATES, to serve as CARGO_HOME.
need_crates() {
	CRATES_FOR=$1
	need_root
	CRATES=crates-$(digest <"$PROJECT/$1/Cargo.lock")
	cached "$CRATES" "the crates of $1" fetch_crates
}

fetch_crates() {
	sandbox_online --setenv CARGO_HOME "/cache/$1" cargo fetch --locked --manifest-path "$CRATES_FOR/Cargo.toml"
}
