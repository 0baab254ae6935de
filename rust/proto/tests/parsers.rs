// SPDX-License-Identifier: GPL-2.0

//! The properties that the fuzz targets check, on seeded inputs that are shown to go deep.

#[path = "../fuzz/properties/mod.rs"]
pub mod properties;

use properties::{
    UCMA,
    *, //
};
use std::collections::BTreeMap;

/// Returns how often each sort of input was refused, and how often accepted.
fn run(parser: &Parser) -> BTreeMap<String, [u32; 2]> {
    let mut counts = BTreeMap::<_, [u32; 2]>::new();
    for input in parser.seeds().take(50_000) {
        (parser.property)(&input, &mut |sort, accepted| {
            counts.entry(sort.to_string()).or_default()[usize::from(accepted)] += 1;
        });
    }
    counts
}

fn assert_mixed(sort: &str, [refused, accepted]: [u32; 2]) {
    let least = refused.min(accepted);
    assert!(
        least >= 100 && least >= (refused + accepted) / 10,
        "{sort}: {refused} refused, {accepted} accepted"
    );
}

fn assert_all_mixed(parser: &Parser, sorts: usize) {
    let counts = run(parser);
    assert_eq!(counts.len(), sorts);
    for (sort, counts) in counts {
        assert_mixed(&sort, counts);
    }
}

#[test]
fn any_message_in_any_state() {
    let mut counts = run(&MAD);
    for sort in ["datagram", "message"] {
        assert_mixed(sort, counts.remove(sort).unwrap());
    }
    // Each kind, in each state of the id and of its alternate path.
    assert_eq!(counts.len(), 11 * (16 + 6));
}

#[test]
fn any_request_header() {
    assert_all_mixed(&CMA, 5);
}

#[test]
fn any_port_mapper_message() {
    assert_all_mixed(&MAPPER, 8 + 1);
}

#[test]
fn any_ucm_command() {
    assert_all_mixed(&UCM, 19 + 18);
}

#[test]
fn any_ucma_command() {
    // `GET_OPTION` is always refused.
    assert_all_mixed(&UCMA, 25 - 1);
}
