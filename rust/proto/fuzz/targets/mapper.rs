// SPDX-License-Identifier: GPL-2.0

//! Fuzzes the messages of the port mapper.

#![no_main]

use rdma_fuzz::MAPPER;

libfuzzer_sys::fuzz_target!(init: MAPPER.save_seeds(), |input: &[u8]| MAPPER.check(input));
