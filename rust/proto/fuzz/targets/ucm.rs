// SPDX-License-Identifier: GPL-2.0

//! Fuzzes the commands of the ucm device.

#![no_main]

use rdma_fuzz::UCM;

libfuzzer_sys::fuzz_target!(init: UCM.save_seeds(), |input: &[u8]| UCM.check(input));
