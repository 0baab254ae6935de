// SPDX-License-Identifier: GPL-2.0

//! Fuzzes the header of an `rdma_cm` request, and socket addresses.

#![no_main]

use rdma_fuzz::CMA;

libfuzzer_sys::fuzz_target!(init: CMA.save_seeds(), |input: &[u8]| CMA.check(input));
