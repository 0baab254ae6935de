// SPDX-License-Identifier: GPL-2.0

//! Fuzzes the codec of connection messages, and an id that receives them.

#![no_main]

use rdma_fuzz::MAD;

libfuzzer_sys::fuzz_target!(init: MAD.save_seeds(), |input: &[u8]| MAD.check(input));
